"""Telling the user how far a long job has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Is told what is being done, and how much of how much is finished."""


def quiet(*_: object) -> None:
    """Show nothing."""
