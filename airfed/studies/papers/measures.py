"""The figures that studies take from the seeds of one setting."""

from collections.abc import Iterable

import numpy as np

from airfed.results import summary
from airfed.results.result import Result


def error_db(results: list[Result], metric: str = "mse") -> float:
    """The mean error over all runs and rounds."""
    return float(10 * np.log10(summary.mean(metric, [result.metrics for result in results])))


def worst_gap_to_law_db(settings: Iterable[list[Result]]) -> float:
    """How far the measured error is from ``theory_mse``, in the setting where it is farthest."""
    return max(abs(error_db(results) - error_db(results, "theory_mse")) for results in settings)


def accuracies(results: list[Result], last: int = 1) -> np.ndarray:
    """Each run's accuracy in percent, averaged over its last rounds."""
    return np.array([100 * np.nanmean(result.metrics["accuracy"][-last:]) for result in results])


def mean_and_spread(values: np.ndarray) -> str:
    """For a table: the mean, and with several seeds their standard deviation."""
    if np.isnan(values).any():
        return "no round"
    if len(values) > 1:
        return f"{values.mean():.2f} ± {values.std(ddof=1):.2f}"
    return f"{values.mean():.2f}"
