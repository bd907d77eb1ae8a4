"""Compiling loops with Numba, which takes a while to load. Import this only once it is needed."""

from collections.abc import Callable
from typing import Any

import numba


def cached(signature: str, **options: Any) -> Callable[[Callable], Callable]:
    """A decorator that compiles at once, or loads from Numba's cache. The code lets other threads run."""
    options |= {"error_model": "numpy", "nogil": True}

    def compiled(function: Callable) -> Callable:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # No folder can be written, so each process compiles for itself.
            return numba.njit(signature, **options)(function)

    return compiled
