"""Noticing plain Python that would run once for a whole batch, and so be wrong in silence."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from airfed.phy.schemes.base import Scheme


class DiffersInBatchError(Exception):
    """No one line is to blame, so it points to the scheme's `encode`."""

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(
            "the scheme or attack gives other results in a batch than alone; take randomness only from the view's "
            "generators, keep nothing on self, and catch no errors"
        )
        self.code = type(scheme).encode.__code__


@contextmanager
def without_global_draws(scheme: Scheme) -> Iterator[None]:
    """Raise if the block draws from Python's or NumPy's own generator, since all of a batch would share the draw."""
    before = _generators()
    yield
    if _generators() != before:
        raise DiffersInBatchError(scheme)


def _generators() -> tuple[object, ...]:
    _, words, *position = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), *position
