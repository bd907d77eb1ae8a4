"""From runs' metrics to the lines of a chart: means over seeds, their confidence, and the theory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from airfed.results.figures.axis_labels import LOGARITHMIC, axis_label
from airfed.results.figures.groups import Groups, task_columns
from airfed.results.figures.line_chart import Chart, Line
from airfed.results.figures.progress import Curve, curve_of
from airfed.results.intervals import Mean, mean_of
from airfed.results.measures import over_seeds
from airfed.results.result import CUMULATIVE, TOTALS, Result

CHARTED_ERRORS = ("mse", "mse_scheduled", "sign_errors")
COST_AXES = ("airtime", "energy")
"""A task's main metric is drawn against these, as well as against the round."""
LOG_AXIS_RATIO = 10
"""Total costs that differ by more than this factor get a logarithmic axis."""


# One point for each group of runs


def summary_line(label: str, x: Sequence[Any], runs: Sequence[list[Result]], metric: str, theory: bool = False) -> Line:
    """A metric's summary at each x.

    Args:
        label: For the legend.
        x: Numbers, or the names of categories.
        runs: For each x, the runs of all its seeds.
        metric: One of `Result.columns`.
        theory: Also give the closed form of ``mse`` or ``nmse``.
    """
    means = [_summary(results, metric) for results in runs]
    line = Line(
        label, list(x), y=np.array([mean.value for mean in means]), band=np.array([mean.band for mean in means])
    )
    if theory:
        line.theory = np.array([_theory(results, metric) for results in runs])
    return line


def _summary(results: list[Result], metric: str) -> Mean:
    """With one seed and no trials, the band comes from the rounds, if the task only repeats itself in them."""
    mean = over_seeds(results, metric)
    if len(results) != 1 or np.isfinite(mean.band):
        return mean
    (result,) = results
    if result.task_columns or metric in (*CUMULATIVE, "nmse") or not result.has(metric):
        return mean
    return Mean(mean.value, mean_of(result.metrics[metric]).band)


def _theory(results: list[Result], metric: str) -> float:
    signal = over_seeds(results, "mean_square").value if metric == "nmse" else 1
    return over_seeds(results, "theory_mse").value / (signal or np.nan)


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
    axis = TOTALS.get(axis, axis)
    lines = []
    for look, (label, all_results) in enumerate(groups.items()):  # A group looks the same in all charts.
        results = [result for result in all_results if result.shows(metric)]
        if not results:
            continue
        curve = mean_curve(results, metric, axis)
        if curve.x.any():  # What is free has no place on a cost axis.
            lines.append(replace(curve.line(label, theory=metric == "mse"), look=look))
    return Chart(
        name=name,
        title=title,
        x_label=axis_label(axis),
        y_label=axis_label(metric),
        lines=lines,
        log_x=axis != "round" and _end_far_apart(lines),
        log_y=metric in LOGARITHMIC,
    )


def mean_curve(results: list[Result], metric: str, axis: str) -> Curve:
    """Of the seeds of one point, which all have the metric and the axis."""
    first = results[0]
    columns = [result.columns for result in results]
    return curve_of(columns, metric, axis, is_state=metric in first.task_columns, trials=first.trials)


def _end_far_apart(lines: list[Line]) -> bool:
    ends = [line.x[-1] for line in lines]
    return bool(ends) and max(ends) > LOG_AXIS_RATIO * min(ends)
