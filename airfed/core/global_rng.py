"""The global generators of PyTorch, NumPy and Python, from which users' models draw their weights and dropout."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

LOCK = threading.RLock()
"""Held from seeding them until the last draw, since a run in another thread seeds them too."""


class Snapshot:
    """The generators' states at the time when it is made."""

    def __init__(self) -> None:
        with LOCK:
            self.python = random.getstate()
            self.numpy = np.random.get_state()
            self.torch = torch.get_rng_state()
            self.cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []

    def has_moved(self) -> bool:
        """Whether anything has been drawn since."""
        now = Snapshot()
        return not (
            self.python == now.python
            and all(map(np.array_equal, self.numpy, now.numpy))
            and torch.equal(self.torch, now.torch)
            and all(map(torch.equal, self.cuda, now.cuda))
        )

    def restore(self) -> None:
        with LOCK:
            random.setstate(self.python)
            np.random.set_state(self.numpy)
            torch.set_rng_state(self.torch)
            torch.cuda.set_rng_state_all(self.cuda)


@contextmanager
def preserved() -> Iterator[None]:
    """Have the generators to oneself, and leave them as they were."""
    with LOCK:
        snapshot = Snapshot()
        try:
            yield
        finally:
            snapshot.restore()


@contextmanager
def seeded(key: int) -> Iterator[None]:
    """Make all draws on the CPU repeatable, and leave the generators as they were."""
    with preserved():
        random.seed(key)
        np.random.seed(key)
        torch.default_generator.manual_seed(key)
        yield
