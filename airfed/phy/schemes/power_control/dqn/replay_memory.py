"""The steps that the agent has played, to learn from."""

from typing import NamedTuple

import torch
from torch import Tensor


class Transition(NamedTuple):
    """A batch of steps, with one row in each field for each."""

    state: Tensor
    """``[rows, devices, features]``."""
    levels: Tensor
    """The power levels chosen, ``[rows, devices]``."""
    eta_level: Tensor
    """``[rows]``."""
    rewards: Tensor
    """``[rows, devices]``."""
    noise_cost: Tensor
    """``[rows]``."""
    next_state: Tensor
    continues: Tensor
    """1 where the episode goes on and 0 where it ends, ``[rows]``."""


class ReplayMemory:
    """A ring of ``capacity`` rows. Batches must have one size that divides it, so that none wraps around."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.columns: list[Tensor] = []
        """One for each field of `Transition`, shaped after the first batch."""
        self.added = 0

    def add(self, batch: Transition) -> None:
        if not self.columns:
            self.columns = [values.new_empty(self.capacity, *values.shape[1:]) for values in batch]
        start = self.added % self.capacity
        rows = len(batch.state)
        for column, values in zip(self.columns, batch, strict=True):
            column[start : start + rows] = values
        self.added += rows

    def sample(self, rows: int, random: torch.Generator) -> Transition:
        """Drawn with replacement."""
        drawn = torch.randint(min(self.added, self.capacity), (rows,), generator=random)
        return Transition(*(column[drawn] for column in self.columns))
