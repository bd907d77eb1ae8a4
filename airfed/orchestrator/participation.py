"""Which devices take part in a round."""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.options import Options


class Drawn(NamedTuple):
    """The devices that were drawn for a round."""

    punctual: list[int]
    stragglers: list[int]


class Participation(Options):
    """Which devices take part in a round. The weights are normalised over those that do."""

    fraction: float = Field(1.0, gt=0, le=1)
    """The share of devices that is drawn for each round."""
    stragglers: float = Field(0.0, ge=0, lt=1)
    """The chance that a drawn device misses the round."""
    deadline: float | None = Field(None, gt=0)
    """Seconds of real time that each device gets to compute; a pause does not count. By default it is waited for."""
    silence: float = Field(5.0, ge=2)
    """Seconds for which a device may be frozen or cut off before the run goes on without it."""

    @property
    def is_partial(self) -> bool:
        return self.fraction < 1 or self.stragglers > 0

    def _drawn_of(self, candidates: int) -> int:
        return max(1, round(self.fraction * candidates))

    def draw_for_trials(self, candidates: int, trials: int, random: torch.Generator) -> Tensor:
        """Whether each candidate takes part in each trial, ``[trials, candidates]``."""
        drawn = torch.rand(trials, candidates, generator=random).argsort(1) < self._drawn_of(candidates)
        return drawn & (torch.rand(trials, candidates, generator=random) >= self.stragglers)

    def draw(self, candidates: list[int], seed: int, round_: int) -> Drawn:
        chosen = candidates
        if self.fraction < 1:
            shuffled = sorted(candidates, key=lambda device: rng.key(seed, "chosen", round_, device))
            chosen = sorted(shuffled[: self._drawn_of(len(candidates))])
        drawn = Drawn([], [])
        for device in chosen:
            if self.stragglers and abs(rng.uniform(seed, "straggler", round_, device)) < self.stragglers:
                drawn.stragglers.append(device)
            else:
                drawn.punctual.append(device)
        return drawn
