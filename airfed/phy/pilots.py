"""The symbols that all nodes know, and where a payload has them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from airfed.core import rng


@lru_cache(maxsize=4)
def known_symbol(subcarriers: int, which: int = 0) -> Tensor:
    """Unit-power symbols that all nodes know, ``[subcarriers]``. The first is the uplink pilot."""
    return rng.phasors(subcarriers, rng.generator(0, "known symbol", which))


@dataclass
class PilotPattern:
    """Groups of pilot symbols that open a slot, close it, and come between its data symbols.

    With 5 data symbols, a spacing of 3 and groups of 2, a slot is ``P P d d d P P d d P P``.
    """

    data_symbols: int
    spacing: int
    """Data symbols between two groups."""
    group_size: int
    """One pilot if all devices send it at once, or one for each device."""

    @property
    def groups(self) -> int:
        return math.ceil(self.data_symbols / self.spacing) + 1

    @property
    def symbols(self) -> int:
        return self.groups * self.group_size

    @cached_property
    def positions(self) -> Tensor:
        """The pilots' symbols within the slot, ``[groups, group_size]``."""
        group = torch.arange(self.groups)
        data_before = (group * self.spacing).clamp(max=self.data_symbols)
        pilots_before = group * self.group_size
        return (data_before + pilots_before)[:, None] + torch.arange(self.group_size)
