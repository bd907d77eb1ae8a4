"""What a run must show, and whether it does."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from airfed.core.errors import InputError
from airfed.core.options import Options
from airfed.core.paths import File
from airfed.results import summary
from airfed.results.csv_files import read_columns
from airfed.results.records import Verdict

ROUNDING = 1e-4
"""The relative difference that another processor's arithmetic may make."""
WIDEST = 0.5
"""A comparison whose relative tolerance is wider than this shows nothing, and fails."""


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

    def check(self, metric: str, rounds: int | None) -> None:
        """Refuse, before the run, what could not be judged after it."""
        if self.theory and metric != "mse":
            raise InputError(f"expect.{metric}.theory: only mse has a closed form")
        if rounds and isinstance(self.rounds, tuple) and self.rounds[1] > rounds:
            raise InputError(f"expect.{metric}.rounds: the run ends at round {rounds}, before {self.rounds[1]}")
        if self.baseline and not self.baseline_file.is_file():
            raise InputError(
                f"expect.{metric}.baseline: {self.baseline} does not exist; make it with airfed check --record"
            )
        if rounds and self.baseline and len(read_columns(self.baseline_file).get(metric, ())) < rounds:
            raise InputError(f"expect.{metric}.baseline: {self.baseline} does not hold {rounds} rounds of {metric}")

    def judge(self, metric: str, columns: Mapping[str, np.ndarray]) -> Iterator[Verdict]:
        first, last = self.rounds if isinstance(self.rounds, tuple) else (1, len(columns[metric]))
        span = slice(first - 1, last)
        chosen = {name: column[span] for name, column in columns.items()}
        if self.min is not None or self.max is not None:
            yield self._within_bounds(metric, chosen, f"rounds {first} to {last}")
        if self.theory:
            yield self._against_theory(chosen)
        if self.baseline:
            recorded = {name: column[span] for name, column in read_columns(self.baseline_file).items()}
            error = math.hypot(summary.standard_error(metric, chosen), summary.standard_error(metric, recorded))
            yield self._compared(f"{metric} against the baseline", chosen[metric], recorded[metric], error)

    def _against_theory(self, chosen: Mapping[str, np.ndarray]) -> Verdict:
        law = np.where(chosen["theory_mse"] > 0, chosen["theory_mse"], np.nan)
        error = summary.standard_error("theory_gap", chosen)
        # The error may fall by decades in one trial, so each round counts by its ratio to the theory.
        unit = law if math.isnan(error) else summary.mean("theory_mse", [chosen])
        return self._compared("mse over its theory", chosen["mse"] / unit, law / unit, error / np.max(unit))

    def _within_bounds(self, metric: str, chosen: Mapping[str, np.ndarray], rounds: str) -> Verdict:
        if self.every:
            return self._bounded(f"{metric} in each of {rounds}", chosen[metric])
        if self.rounds is None:
            return self._bounded(f"final {metric}", chosen[metric][-1:])
        return self._bounded(f"{metric} in the mean of {rounds}", np.array([summary.mean(metric, [chosen])]))

    def _bounded(self, label: str, values: np.ndarray) -> Verdict:
        values = values[~np.isnan(values)]
        conditions = []
        passed = True
        if self.min is not None:
            conditions.append(f"≥ {self.min:g}")
            passed &= bool((values >= self.min).all())
        if self.max is not None:
            conditions.append(f"≤ {self.max:g}")
            passed &= bool((values <= self.max).all())
        expected = " and ".join(conditions)
        if not len(values):
            return Verdict(label, expected, "no value", False)
        measured = f"{values.min():.5g}"
        if values.max() != values.min():
            measured += f" to {values.max():.5g}"
        return Verdict(label, expected, measured, passed)

    def _compared(self, label: str, values: np.ndarray, reference: np.ndarray, error: float) -> Verdict:
        """A paired t-test of the rounds that have both, unless trials give the mean difference's standard ``error``."""
        from scipy import special

        both = ~np.isnan(values) & ~np.isnan(reference)
        pairs = both.sum()
        if pairs < (2 if math.isnan(error) else 1):
            measured = f"{pairs}: no reference applies, or the run is too short"
            return Verdict(label, "two rounds or more to compare", measured, False)
        differences = (values - reference)[both]
        target = reference[both].mean()
        measured = f"{values[both].mean():.5g}"
        if math.isnan(error):
            standard_error = differences.std(ddof=1) / math.sqrt(pairs)
            allowed = special.stdtrit(pairs - 1, special.ndtr(self.sigmas)) * standard_error
        else:
            allowed = self.sigmas * error
        if target != 0 and allowed > WIDEST * abs(target):
            measured += "; too noisy to tell, so add rounds or trials"
            return Verdict(label, f"{target:.5g} ± {allowed:.2g}", measured, False)
        allowed += (self.tolerance + ROUNDING) * abs(target)
        return Verdict(label, f"{target:.5g} ± {allowed:.2g}", measured, bool(abs(differences.mean()) <= allowed))
