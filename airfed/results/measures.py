"""A metric's mean over the seeds of one case, with its interval."""

import math
from collections.abc import Sequence

import numpy as np

from airfed.core.errors import InputError, suggest
from airfed.results import summary
from airfed.results.intervals import Mean, band_of_trials, mean_of, ratio_samples
from airfed.results.result import Result

LEFT_OUT = "Runs that did not finish ({}) are left out."


def samples_of(results: Sequence[Result], metric: str) -> np.ndarray:
    """One for each run. Their mean is the metric over all of them, which for ``nmse`` is no mean of ratios."""
    if metric != "nmse":
        return np.array([result.value(metric) for result in results])
    errors = np.array([np.nansum(result.metrics["mse"]) for result in results])
    signals = np.array([np.nansum(result.metrics["mean_square"]) for result in results])
    return ratio_samples(errors, signals)


def trials_band(result: Result, metric: str) -> float:
    """That of `Result.value` over the run's trials; NaN if it has none."""
    standard_error = summary.standard_error(metric, result.metrics)
    return math.nan if math.isnan(standard_error) else band_of_trials(standard_error, result.trials)


def over_seeds(results: Sequence[Result], metric: str) -> Mean:
    """Over the runs that have the metric. The band comes from the seeds, or with only one from its trials."""
    results = [result for result in results if result.has(metric)]
    mean = mean_of(samples_of(results, metric))
    return Mean(mean.value, trials_band(results[0], metric)) if len(results) == 1 else mean


def main_error(results: Sequence[Result]) -> str:
    """The metric that says how well the runs aggregate."""
    return "mse" if any(result.has("mse") for result in results) else "sign_errors"


def check_metric(results: Sequence[Result], metric: str, option: str) -> None:
    """Refuse one that none of the runs has."""
    if any(result.has(metric) for result in results):
        return
    if any(metric in result.metrics and "sign_errors" in result.metrics for result in results) and "mse" in metric:
        raise InputError(f"{option}: a scheme that returns signs has no {metric} to compare; choose sign_errors")
    known = dict.fromkeys(name for result in results for name in result.columns if result.has(name))
    raise InputError(f"{option}: no run has values of {metric}; {suggest(metric, known)}")
