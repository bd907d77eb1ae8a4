"""From runs' metrics to the lines of a chart: means over seeds, their confidence, and the theory."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from airfed.results.figures.groups import Groups, task_columns
from airfed.results.figures.line_chart import Chart, Line
from airfed.results.result import Result
from airfed.results.summary import STANDARD_ERROR

AXIS_LABELS = {
    "round": "Round",
    "accuracy": "Test accuracy",
    "loss": "Test loss",
    "mse": "Mean squared error",
    "mse_scheduled": "Mean squared error of all scheduled",
    "nmse": "Normalised mean squared error",
    "airtime": "Total airtime (s)",
    "energy": "Total energy per device",
    "sign_errors": "Share of wrong signs",
}
"""Any other metric is labelled with its name."""
CHARTED_ERRORS = ("mse", "mse_scheduled", "sign_errors")
COST_AXES = ("airtime", "energy")
"""A task's main metric is drawn against these, as well as against the round."""
NORMAL_95 = 1.96
"""The standard errors that a 95% interval reaches to each side, if they come from many trials."""
MOST_POINTS = 400
"""In a line. Longer runs have neighbouring rounds averaged."""
LOG_AXIS_RATIO = 10
"""Total costs that differ by more than this factor get a logarithmic axis."""


def axis_label(metric: str) -> str:
    return AXIS_LABELS.get(metric, metric)


class Mean(NamedTuple):
    value: np.ndarray
    band: np.ndarray
    """Half the width of its 95% confidence interval."""


def _mean(samples: np.ndarray) -> Mean:
    """Over the first axis, leaving out missing values. The band of n samples is ``t(0.975, n - 1) · s / √n``."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Too few samples give NaN.
        count = np.isfinite(samples).sum(0)
        band = special.stdtrit(count - 1, 0.975) * np.nanstd(samples, 0, ddof=1) / np.sqrt(count)
        return Mean(np.nanmean(samples, 0), band)


# One point for each group of runs


def summary_line(label: str, x: Sequence[Any], runs: Sequence[list[Result]], metric: str, theory: bool = False) -> Line:
    """A metric's summary at each x.

    Args:
        label: For the legend.
        x: Numbers, or the names of categories.
        runs: For each x, the runs of all its seeds.
        metric: A column of ``metrics.csv``.
        theory: Also give the line ``theory_mse``.
    """
    means = [_summary(results, metric) for results in runs]
    line = Line(
        label, list(x), y=np.array([mean.value for mean in means]), band=np.array([mean.band for mean in means])
    )
    if theory:
        line.theory = np.array([_summary(results, "theory_mse").value for results in runs])
    return line


def _summary(results: list[Result], metric: str) -> Mean:
    """The band comes from the seeds, or with only one seed from its trials or else its rounds."""
    results = [result for result in results if result.shows(metric)]
    if not results:
        return _mean(np.array([math.nan]))
    if len(results) == 1 and (sem := results[0].summary.get(metric + STANDARD_ERROR)) is not None:
        return Mean(np.array(results[0].summary[metric]), np.array(NORMAL_95 * sem))
    is_final = metric in results[0].task_columns  # Then a run's rounds are no samples of its summary.
    if len(results) == 1 and not is_final:
        return _mean(results[0].metrics[metric])
    return _mean(np.array([result.summary.get(metric, math.nan) for result in results]))


# One point for each round


def progress_charts(groups: Groups) -> Iterator[Chart]:
    all_results = [result for results in groups.values() for result in results]
    main_metrics = {name for result in all_results for name in result.task_columns[:1]}
    for metric in (*task_columns(all_results), *CHARTED_ERRORS):
        axes = ("round", *COST_AXES) if metric in main_metrics else ("round",)
        for axis in axes:
            chart = against_rounds(f"{metric}-{axis}", f"{axis_label(metric)} against {axis}", groups, metric, axis)
            if chart.lines:
                yield chart


def against_rounds(name: str, title: str, groups: Groups, metric: str, axis: str = "round") -> Chart:
    """A metric as the runs go on, against the ``round`` or the ``airtime`` or ``energy`` spent so far."""
    lines = []
    for label, results in groups.items():
        line = _progress_line(label, results, metric, axis)
        if line is not None:
            lines.append(line)
    return Chart(
        name=name,
        title=title,
        x_label=AXIS_LABELS[axis],
        y_label=axis_label(metric),
        lines=lines,
        log_x=axis != "round" and _end_far_apart(lines),
        log_y=metric in ("mse", "mse_scheduled", "nmse"),
    )


def _progress_line(label: str, results: list[Result], metric: str, axis: str) -> Line | None:
    """The mean over the seeds, in the rounds that all of them finished; or None if there is nothing to draw."""
    results = [result for result in results if result.shows(metric)]
    rounds = min((len(result.metrics[metric]) for result in results), default=0)
    if not rounds:
        return None
    x = _progress(results, axis, rounds)
    if not x.any():
        return None  # A run that costs nothing has no place on a cost axis.

    column = "mse" if metric == "nmse" else metric
    measured = _mean(_stacked(results, column, rounds))
    if len(results) == 1 and column + STANDARD_ERROR in results[0].metrics:
        measured = Mean(measured.value, NORMAL_95 * results[0].metrics[column + STANDARD_ERROR][:rounds])
    bins = _bins(np.flatnonzero(np.isfinite(measured.value)))
    line = Line(label, _binned(x, bins), _binned(measured.value, bins), marked=False)
    line.band = _binned(measured.band, bins)
    if metric == "mse":
        theory = _mean(_stacked(results, "theory_mse", rounds))
        line.theory = _binned(theory.value, bins)
    if metric == "nmse":  # The mean error over the mean signal, and never a mean of ratios.
        mean_square = _mean(_stacked(results, "mean_square", rounds))
        signal = _binned(mean_square.value, bins)
        signal = np.where(signal > 0, signal, np.nan)
        line.y = line.y / signal
        line.band = line.band / signal
    return line


def _end_far_apart(lines: list[Line]) -> bool:
    ends = [line.x[-1] for line in lines if len(line.x)]
    return bool(ends) and max(ends) > LOG_AXIS_RATIO * min(ends)


def _stacked(results: list[Result], metric: str, rounds: int) -> np.ndarray:
    """``[runs, rounds]``."""
    return np.array([result.metrics[metric][:rounds] for result in results])


def _progress(results: list[Result], axis: str, rounds: int) -> np.ndarray:
    """Each round's number, or the airtime or energy that has been spent by its end: ``[rounds]``."""
    if axis == "round":
        return _stacked(results, "round", rounds).mean(0)
    if axis == "energy":
        return np.mean([result.spent_energy[:rounds].cumsum() for result in results], 0)
    return _stacked(results, axis, rounds).cumsum(1).mean(0)


def _bins(indices: np.ndarray) -> list[np.ndarray]:
    """The rounds that each point of a line stands for."""
    if not len(indices):
        return []
    return np.array_split(indices, min(MOST_POINTS, len(indices)))


def _binned(values: np.ndarray, bins: list[np.ndarray]) -> np.ndarray:
    return np.array([values[indices].mean() for indices in bins])
