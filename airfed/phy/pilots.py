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

    def between(self, symbols: Tensor) -> tuple[Tensor, Tensor]:
        """For ``[n]`` symbols of the slot: the group before each, ``[n]``, and how far it is from that group's pilots
        to the next's, from 0 to 1: ``[group_size, n]``."""
        positions = self.positions.T
        group = (torch.searchsorted(positions[0].contiguous(), symbols, right=True) - 1).clamp(max=self.groups - 2)
        return group, (symbols - positions[:, group]) / (positions[:, group + 1] - positions[:, group])

    @cached_property
    def is_data(self) -> Tensor:
        """Of each of the slot's symbols."""
        is_data = torch.ones(self.data_symbols + self.symbols, dtype=torch.bool)
        is_data[self.positions.flatten()] = False
        return is_data

    @cached_property
    def positions(self) -> Tensor:
        """The pilots' symbols within the slot, ``[groups, group_size]``."""
        group = torch.arange(self.groups)
        data_before = (group * self.spacing).clamp(max=self.data_symbols)
        pilots_before = group * self.group_size
        return (data_before + pilots_before)[:, None] + torch.arange(self.group_size)
