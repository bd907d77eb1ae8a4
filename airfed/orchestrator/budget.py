"""Ending a run once it has spent what it may."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from airfed.core.errors import InputError, RunError
from airfed.core.options import Options
from airfed.results import costs

ROUNDING = 1e-9
MOST_FREE_ROUNDS = 100


class Budget(Options):
    """What a run may spend. It holds the rounds that fit: the first that does not is discarded, and ends it."""

    airtime: float | None = Field(None, gt=0)
    """Seconds on the air, with pilots and prefixes."""
    energy: float | None = Field(None, gt=0)
    """Payload energy, averaged over all devices."""
    joules: float | None = Field(None, gt=0)
    """What all devices radiate, with pilots and prefixes. It needs `link_budget`."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not self.limits:
            raise InputError("it limits nothing; give airtime, energy or joules")
        return self

    @property
    def limits(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class Spending:
    """What a run has spent of any budget."""

    def __init__(self, budget: Budget | None, devices: int, most_rounds: int) -> None:
        self.limits = budget.limits if budget else {}
        self.devices = devices
        self.most_rounds = most_rounds
        self.spent = dict.fromkeys(self.limits, 0.0)
        self.rounds = 0
        self.free_rounds = 0
        """How many of the latest have cost nothing."""

    def add(self, metrics: Mapping[str, Any]) -> None:
        """Count one round's metrics, or the columns of several."""
        if not self.limits:
            return
        before = self.share
        totals = costs.totals({name: np.atleast_1d(values) for name, values in metrics.items()}, self.devices)
        for name in self.limits:
            self.spent[name] += totals[name]
        self.rounds += int(totals["rounds"])
        self.free_rounds = self.free_rounds + 1 if self.share == before else 0
        if self.most_rounds == costs.NO_ROUND_LIMIT and self.free_rounds >= MOST_FREE_ROUNDS:
            raise RunError(f"{MOST_FREE_ROUNDS} rounds in a row have cost nothing, so the budget cannot end the run")

    @property
    def share(self) -> float:
        """Of the limit that is nearest."""
        return max((self.spent[name] / limit for name, limit in self.limits.items()), default=0.0)

    @property
    def is_over(self) -> bool:
        return self.share > 1 + ROUNDING

    def expected_rounds(self) -> int:
        """How many the run will have, if they go on costing as much."""
        if not self.share:
            return self.most_rounds
        return int(min(self.most_rounds, (1 + ROUNDING) * self.rounds / self.share))

    def __str__(self) -> str:
        return " and ".join(f"{name} {spent:.4g}" for name, spent in self.spent.items())
