"""Sionna, imported only when needed and without its effects on global state."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

import torch

from airfed.core import global_rng

_drawing = threading.Lock()
"""Sionna's models all draw from one generator."""


@cache
def sionna() -> ModuleType:
    """``sionna.phy``. The import takes seconds, and would reseed the caller's global generators."""
    with global_rng.preserved():
        import sionna.phy

    return sionna.phy


@contextmanager
def seeded(key: int) -> Iterator[None]:
    """Make Sionna's draws on the CPU repeatable, and leave its generator as it was."""
    random = sionna().config.torch_rng("cpu")
    with _drawing:
        before = random.get_state()
        random.manual_seed(key)
        try:
            yield
        finally:
            random.set_state(before)


def frequencies_for(seconds: torch.Tensor) -> torch.Tensor:
    """The ``sampling_frequency`` that makes a Sionna model return time 0 and then ``seconds``.

    Its models take no start time. They sample at ``step / sampling_frequency``, and each step may have its own.
    """
    steps = torch.arange(1, len(seconds) + 1, dtype=torch.float64)
    return torch.cat((torch.ones(1, dtype=torch.float64), steps / seconds))
