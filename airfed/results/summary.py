"""How a metric is taken over many rounds, or over several runs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

Columns = Mapping[str, np.ndarray]
STANDARD_ERROR = "_sem"
"""After a metric's name, it names the column of its standard error over a run's trials."""
RUNNING_STANDARD_ERROR = "_running_sem"
"""The same for its mean over the rounds so far. A trial's rounds need not be independent."""


def mean(name: str, runs: Sequence[Columns]) -> float:
    """A metric's mean over all rounds that have it.

    For ``nmse`` it is the total error over the total signal. A mean of each round's ratio would be ruled by the rounds
    whose aggregate happens to be near zero. For a standard error it is that of the metric's mean.
    """
    if name == "nmse":
        signal = mean("mean_square", runs)
        return mean("mse", runs) / signal if signal else math.nan
    if name.endswith(STANDARD_ERROR):
        errors = [standard_error(name.removesuffix(STANDARD_ERROR), columns) for columns in runs]
        return math.hypot(*errors) / len(errors)
    values = np.concatenate([_counted(name, columns) for columns in runs] or [np.empty(0)])
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else math.nan


def standard_error(name: str, columns: Columns) -> float:
    """Of a metric's mean over consecutive rounds of a run with trials; NaN if the run gives none.

    For rounds that do not begin with the first it is an upper bound, which dependent rounds would reach.
    """
    if name == "nmse":
        return standard_error("mse", columns) / (mean("mean_square", [columns]) or math.nan)
    if name + STANDARD_ERROR not in columns:
        return math.nan
    if columns["round"][0] == 1:
        return float(columns[name + RUNNING_STANDARD_ERROR][-1])
    errors = columns[name + STANDARD_ERROR]
    return float(errors[np.isfinite(errors)].mean()) if np.isfinite(errors).any() else math.nan


def _counted(name: str, columns: Columns) -> np.ndarray:
    """``energy`` is that of a device that takes part, so a round without any says nothing of it."""
    values = columns.get(name, np.empty(0))
    if name == "energy" and "participants" in columns:
        return values[columns["participants"] > 0]
    return values


def summarise(columns: Columns, final: Sequence[str]) -> dict[str, float]:
    """The count of rounds, the last value of each ``final`` metric, and the `mean` of every other."""
    summary: dict[str, float] = {"rounds": len(columns.get("round", ()))}
    for name, values in columns.items():
        values = values[np.isfinite(values)]
        if len(values) and name not in ("round", "time") and not name.endswith(RUNNING_STANDARD_ERROR):
            summary[name] = float(values[-1]) if name in final else mean(name, [columns])
    return summary
