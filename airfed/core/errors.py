"""The two ways in which a command fails, and help with their messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A key, value or file cannot be used. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """A run started and could not finish."""


class BadKeyError(InputError):
    """A fault in one key of a section. The loader puts the section's path before it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}")


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the known ones."""
    known = list(known)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
