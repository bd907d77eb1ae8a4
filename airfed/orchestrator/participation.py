"""Which devices take part in a round."""

from typing import NamedTuple

from pydantic import Field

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

    def draw(self, candidates: list[int], seed: int, round_: int) -> Drawn:
        chosen = candidates
        if self.fraction < 1:
            shuffled = sorted(candidates, key=lambda device: rng.key(seed, "chosen", round_, device))
            count = max(1, round(self.fraction * len(candidates)))
            chosen = sorted(shuffled[:count])
        drawn = Drawn([], [])
        for device in chosen:
            if self.stragglers and abs(rng.uniform(seed, "straggler", round_, device)) < self.stragglers:
                drawn.stragglers.append(device)
            else:
                drawn.punctual.append(device)
        return drawn
