"""Compiling loops with Numba, which takes a while to load. Import this only once it is needed."""

from collections.abc import Callable
from functools import partial

import numba

# Full fastmath would reorder sums, and not alike in fresh and in cached code, so a run would not repeat.
compiled = partial(numba.njit, fastmath={"nnan", "ninf", "nsz"}, error_model="numpy", nogil=True)
"""A decorator for what only compiled code calls."""


def cached(signature: str) -> Callable[[Callable], Callable]:
    """A decorator that compiles at once, or loads from Numba's cache. The code lets other threads run."""

    def decorate(function: Callable) -> Callable:
        try:
            return compiled(signature, cache=True)(function)
        except (RuntimeError, OSError):  # No folder can be written, so each process compiles for itself.
            return compiled(signature)(function)

    return decorate
