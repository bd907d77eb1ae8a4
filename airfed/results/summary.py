"""How a metric is taken over many rounds, or over several runs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

Columns = Mapping[str, np.ndarray]
STANDARD_ERROR = "_sem"
"""After a metric's name, it names the column of its standard error over a run's trials."""


def mean(name: str, runs: Sequence[Columns]) -> float:
    """A metric's mean over all rounds that have it.

    For ``nmse`` it is the total error over the total signal. A mean of each round's ratio would be ruled by the rounds
    whose aggregate happens to be near zero. For a standard error it is that of the metric's mean.
    """
    if name == "nmse":
        signal = mean("mean_square", runs)
        return mean("mse", runs) / signal if signal else math.nan
    if name.endswith(STANDARD_ERROR):
        return of_mean(np.concatenate([columns[name] for columns in runs if name in columns] or [np.empty(0)]))
    values = np.concatenate([_counted(name, columns) for columns in runs] or [np.empty(0)])
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else math.nan


def of_mean(standard_errors: np.ndarray) -> float:
    """The standard error of the mean of independent figures that have these."""
    known = standard_errors[np.isfinite(standard_errors)]
    return float(np.linalg.norm(known)) / len(known) if len(known) else math.nan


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
        if len(values) and name not in ("round", "time"):
            summary[name] = float(values[-1]) if name in final else mean(name, [columns])
    return summary
