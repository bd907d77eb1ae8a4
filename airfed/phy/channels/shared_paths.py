"""Working out a tap channel's gains once for several runs, since Sionna takes far longer over them than a round."""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any

from torch import Tensor

MOST_BYTES = 2**28
"""Of the gains that are kept."""

_known_paths: ContextVar[dict[Hashable, Any] | None] = ContextVar("known_paths", default=None)


@contextlib.contextmanager
def sharing_paths() -> Iterator[None]:
    """Within the block, a channel that is opened again has the paths and gains that were found before."""
    token = _known_paths.set({})
    try:
        yield
    finally:
        _known_paths.reset(token)


def shared(identity: Hashable, find: Callable[[], Any]) -> Any:
    """The `Paths` that ``find`` gives, or has given for this ``identity`` within `sharing_paths`."""
    known = _known_paths.get()
    if known is None:
        return find()
    if identity not in known:
        paths = find()
        known[identity] = dataclasses.replace(paths, gains=_RememberedGains(paths.gains))
    return known[identity]


class _RememberedGains:
    def __init__(self, gains: Callable[[Tensor], Tensor]) -> None:
        self.gains = gains
        self.by_times: dict[tuple[float, ...], Tensor] = {}
        self.bytes = 0

    def __call__(self, seconds: Tensor) -> Tensor:
        times = tuple(seconds.tolist())
        if times in self.by_times:
            return self.by_times[times]
        gains = self.gains(seconds)
        self.bytes += gains.nbytes
        if self.bytes <= MOST_BYTES:
            self.by_times[times] = gains
        return gains
