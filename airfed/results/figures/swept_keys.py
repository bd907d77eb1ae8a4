"""Charts of a sweep's metrics against each key that it varies."""

from collections.abc import Iterator
from typing import Any

from airfed.results.figures.axis_labels import LOGARITHMIC, axis_label
from airfed.results.figures.charts import CHARTED_ERRORS, summary_line
from airfed.results.figures.groups import (
    HasRuns,
    Runs,
    are_numbers,
    having,
    label_keys,
    point_name,
    points_of,
    results_of,
    task_columns,
    value_text,
    values_of,
    without,
)
from airfed.results.figures.line_chart import Chart
from airfed.results.result import Result

LOG_AXIS_RATIO = 16
"""Values that span this factor get a logarithmic axis."""


def swept_key_charts(sweep: HasRuns) -> Iterator[Chart]:
    for key in label_keys(sweep.runs):
        if len(values_of(sweep.runs, key)) > 1:
            yield from _against_key(sweep.runs, key)


def along_key(runs: Runs, key: str) -> tuple[list[Any], list[tuple[dict[str, Any], list[list[Result]]]]]:
    """A key's values as an axis has them; and each combination of the other labels, with its runs at each value."""
    values = values_of(runs, key)
    numeric = are_numbers(values)
    texts = [value_text(value) for value in (sorted(values) if numeric else values)]
    curves: dict[str, tuple[dict[str, Any], list[list[Result]]]] = {}
    for labels, results in points_of([(labels, result) for labels, result in runs if key in labels]):
        others = without(labels, key)
        _, at_values = curves.setdefault(repr(others), (others, [[] for _ in texts]))
        at_values[texts.index(value_text(labels[key]))] = results
    return sorted(values) if numeric else texts, list(curves.values())


def spans_decades(key: str, x: list[Any]) -> bool:
    """Whether a key's sorted values call for a logarithmic axis."""
    return are_numbers(x) and x[0] > 0 and x[-1] >= LOG_AXIS_RATIO * x[0] and "_db" not in key


def _against_key(runs: Runs, key: str) -> Iterator[Chart]:
    """A chart for each metric, with a line for each combination of the other keys."""
    x, curves = along_key(runs, key)
    all_results = results_of(runs)
    for metric in (*CHARTED_ERRORS, *task_columns(all_results)):
        if not having(metric, all_results):
            continue
        lines = [
            summary_line(point_name(labels) or "measured", x, at_values, metric, theory=metric == "mse")
            for labels, at_values in curves
        ]
        yield Chart(
            name=f"{metric}-{key}",
            title=f"{axis_label(metric)} against {key}",
            x_label=axis_label(key),
            y_label=axis_label(metric),
            lines=lines,
            log_x=spans_decades(key, x),
            log_y=metric in LOGARITHMIC,
        )
