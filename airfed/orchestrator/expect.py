"""What a run must show, and whether it does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from airfed.core.errors import InputError
from airfed.core.options import Options
from airfed.core.sources import File
from airfed.results import summary
from airfed.results.csv_files import read_columns

ROUNDING = 1e-4
"""The relative difference that another processor's arithmetic may make."""
WIDEST = 0.5
"""A comparison whose relative tolerance is wider than this shows nothing, and fails."""


@dataclass(frozen=True)
class Verdict:
    metric: str
    expected: str
    measured: str
    passed: bool


class Expectation(Options):
    """Bounds on one metric, or a comparison of it with theory or with an earlier run."""

    min: float | None = None
    """The least value allowed."""
    max: float | None = None
    """The greatest value allowed."""
    rounds: tuple[int, int] | Literal["all"] | None = None
    """First and last round, or `all`. By default bounds apply to the final round, and comparisons to all."""
    every: bool = False
    """Bound each of those rounds, and not their mean."""
    theory: bool = False
    """For `mse`: it must agree with the scheme's closed form."""
    baseline: File | None = None
    """A result folder or `metrics.csv` to agree with, round by round."""
    sigmas: float = Field(4.0, gt=0, le=8)
    """A comparison's tolerance in standard errors, widened as Student's t requires when rounds are few."""
    tolerance: float = Field(0.0, ge=0)
    """A relative tolerance on top of that."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.min is None and self.max is None and not self.theory and self.baseline is None:
            raise InputError("it expects nothing; give min, max, theory or baseline")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(f"min, {self.min:g}, is above max, {self.max:g}")
        if isinstance(self.rounds, tuple) and not 1 <= self.rounds[0] <= self.rounds[1]:
            raise InputError(f"rounds: {list(self.rounds)} must be the first and the last round, counted from 1")
        return self

    @property
    def baseline_file(self) -> Path:
        assert self.baseline
        return self.baseline / "metrics.csv" if self.baseline.is_dir() else self.baseline

    def check(self, metric: str, rounds: int) -> None:
        """Refuse, before the run, what could not be judged after it."""
        if self.theory and metric != "mse":
            raise InputError(f"expect.{metric}.theory: only mse has a closed form")
        if isinstance(self.rounds, tuple) and self.rounds[1] > rounds:
            raise InputError(f"expect.{metric}.rounds: the run ends at round {rounds}, before {self.rounds[1]}")
        if self.baseline and not self.baseline_file.is_file():
            raise InputError(
                f"expect.{metric}.baseline: {self.baseline} does not exist; make it with airfed check --record"
            )
        if self.baseline and len(read_columns(self.baseline_file).get(metric, ())) < rounds:
            raise InputError(f"expect.{metric}.baseline: {self.baseline} does not hold {rounds} rounds of {metric}")

    def judge(self, metric: str, columns: Mapping[str, np.ndarray]) -> Iterator[Verdict]:
        values = columns[metric]
        first, last = self.rounds if isinstance(self.rounds, tuple) else (1, len(values))
        chosen = slice(first - 1, last)
        if self.min is not None or self.max is not None:
            whole = self.rounds is not None or self.every
            label = (
                f"{metric} in {'each of' if self.every else 'the mean of'} rounds {first} to {last}"
                if whole
                else f"final {metric}"
            )
            if self.every:
                yield self._bounded(label, values[chosen])
            elif whole:
                mean = summary.mean(metric, [{name: column[chosen] for name, column in columns.items()}])
                yield self._bounded(label, np.array([mean]))
            else:
                yield self._bounded(label, values[-1:])
        if self.theory:
            # The error may fall by decades in a run, so each round counts by its ratio to the theory.
            law = columns["theory_mse"][chosen]
            ratios = values[chosen] / np.where(law > 0, law, np.nan)
            yield self._compared(f"{metric} over its theory", ratios, np.ones_like(ratios))
        if self.baseline:
            recorded = read_columns(self.baseline_file)[metric][chosen]
            yield self._compared(f"{metric} against the baseline", values[chosen], recorded)

    def _bounded(self, label: str, values: np.ndarray) -> Verdict:
        low, high = -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max
        expected = " and ".join(
            f"{sign} {bound:g}" for sign, bound in (("≥", low), ("≤", high)) if math.isfinite(bound)
        )
        if not len(values := values[~np.isnan(values)]):
            return Verdict(label, expected, "no value", False)
        least, most = values.min(), values.max()
        return Verdict(
            label,
            expected,
            f"{least:.5g}" if least == most else f"{least:.5g} to {most:.5g}",
            bool(low <= least and most <= high),
        )

    def _compared(self, label: str, values: np.ndarray, reference: np.ndarray) -> Verdict:
        from scipy import special

        both = ~np.isnan(values) & ~np.isnan(reference)
        if both.sum() < 2:
            return Verdict(
                label,
                "two rounds or more to compare",
                f"{both.sum()}: no reference applies, or the run is too short",
                False,
            )
        differences, target = (values - reference)[both], reference[both].mean()
        error = differences.std(ddof=1) / math.sqrt(len(differences))
        allowed = special.stdtrit(len(differences) - 1, special.ndtr(self.sigmas)) * error
        if allowed > WIDEST * abs(target) > 0:
            return Verdict(
                label,
                f"{target:.5g} ± {allowed:.2g}",
                f"{values[both].mean():.5g}; too noisy to tell, so add rounds",
                False,
            )
        allowed += (self.tolerance + ROUNDING) * abs(target)
        return Verdict(
            label,
            f"{target:.5g} ± {allowed:.2g}",
            f"{values[both].mean():.5g}",
            bool(abs(differences.mean()) <= allowed),
        )
