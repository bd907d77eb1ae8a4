"""Charts of a sweep's metrics against each key that it varies."""

from collections.abc import Iterator
from typing import Any

from airfed.results.figures.charts import CHARTED_ERRORS, axis_label, summary_line
from airfed.results.figures.groups import having, point_name, task_columns, value_text
from airfed.results.figures.line_chart import Chart
from airfed.results.sweep import Sweep

LOG_AXIS_RATIO = 16
"""Values that span this factor get a logarithmic axis."""


def swept_key_charts(sweep: Sweep) -> Iterator[Chart]:
    for key in sweep.points[0].labels:
        yield from _against_key(sweep, key)


def _against_key(sweep: Sweep, key: str) -> Iterator[Chart]:
    """A chart for each metric, with a line for each combination of the other keys."""
    values = _values_of(sweep, key)
    if len(values) < 2:
        return
    if all(_is_number(value) for value in values):
        values.sort()
        x = values
        log_x = values[0] > 0 and values[-1] >= LOG_AXIS_RATIO * values[0] and not key.endswith("_db")
    else:
        x = [value_text(value) for value in values]
        log_x = False

    runs = {}
    for name, other_labels in _other_labels(sweep, key).items():
        runs[name] = [sweep.results(other_labels | {key: value}) for value in values]
    all_results = [result for _, result in sweep.runs]
    for metric in (*CHARTED_ERRORS, *task_columns(all_results)):
        if not having(metric, all_results):
            continue
        is_mse = metric == "mse"
        lines = [summary_line(name or "measured", x, along, metric, theory=is_mse) for name, along in runs.items()]
        yield Chart(
            name=f"{metric}-{key}",
            title=f"{axis_label(metric)} against {key}",
            x_label=key,
            y_label=axis_label(metric),
            lines=lines,
            log_x=log_x,
            log_y=metric in ("mse", "mse_scheduled"),
        )


def _values_of(sweep: Sweep, key: str) -> list[Any]:
    """Each only once. They are told apart by their text, since lists and dicts cannot be hashed."""
    by_text = {value_text(labels[key]): labels[key] for labels, _ in sweep.runs if key in labels}
    return list(by_text.values())


def _other_labels(sweep: Sweep, key: str) -> dict[str, dict[str, Any]]:
    """Each combination of the other keys' values, by its name."""
    combinations = {}
    for labels, _ in sweep.runs:
        others = {other: value for other, value in labels.items() if other != key}
        combinations[point_name(others)] = others
    return combinations


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
