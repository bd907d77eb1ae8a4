"""Noticing plain Python that would run once for a whole batch, and so be wrong in silence."""

from collections.abc import Iterator
from contextlib import contextmanager

from airfed.core import global_rng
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
    """Raise if the block draws from a global generator, since all of a batch may share that draw."""
    before = global_rng.Snapshot()
    yield
    if before.has_moved():
        raise DiffersInBatchError(scheme)
