"""A possible cause of a run's error, as the owner of its keys states it for ``airfed explain``."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Cause:
    """Two of one name are the same."""

    name: str
    """In words."""
    without: dict[str, Any] = field(compare=False)
    """The values, by key path, that remove it. They must leave the random draws of all else as they are."""
    remedy: str = field(compare=False)
    """What a user can do about it, with the keys."""
    holds_channel: bool = False
    """Whether removing it takes a channel that stands still within each round, which no key gives."""
    after: tuple["Cause", ...] = ()
    """Those that are removed first, if removing this one beside them would not show its own share."""
