"""The chart of any metric against any other, against a key, or against what has been spent."""

from dataclasses import replace
from typing import Any

import numpy as np

from airfed.core.errors import InputError
from airfed.results.figures.axis_labels import LOGARITHMIC, axis_label
from airfed.results.figures.charts import mean_curve, summary_line
from airfed.results.figures.groups import (
    Runs,
    are_numbers,
    group_name,
    label_keys,
    point_name,
    points_of,
    results_of,
    task_columns,
    values_of,
)
from airfed.results.figures.line_chart import Chart, Line
from airfed.results.figures.stated_keys import with_key
from airfed.results.figures.swept_keys import along_key, spans_decades
from airfed.results.measures import check_metric, main_error, over_seeds
from airfed.results.result import CUMULATIVE, TOTALS, Result

PER_ROUND = "_per_round"
"""After a cost's name on the x axis, where the name alone means the total."""


def any_chart(
    runs: Runs, y: str | None = None, x: str | None = None, along: str | None = None, theory: bool = False
) -> Chart:
    """The arguments are those of `plot`."""
    results = results_of(runs)
    y = y or next(iter(task_columns(results)), main_error(results))
    check_metric(results, y, "--y")
    _check_all_have(runs, y)
    if theory and (y not in ("mse", "nmse") or not any(result.has("theory_mse") for result in results)):
        raise InputError(f"--theory: these runs have no closed form of {y}")

    x = x or along or _numeric_key(runs) or "round"
    column = TOTALS.get(x) or x.removesuffix(PER_ROUND)
    log_x = False
    if any(result.has(column) for result in results):
        _check_all_have(runs, column)
        goes_on = column in CUMULATIVE and any(result.value("round") > 1 for result in results)
        along = along or ("round" if goes_on else _numeric_key(runs) or "round")
        x, lines = column, _against_metric(runs, y, column, along, theory)
    else:
        runs, x = with_key(runs, x, "--x", also=[name for name in results[0].columns if results[0].has(name)])
        if along and with_key(runs, along, "--along")[1] != x:
            raise InputError(f"--along {along}: it goes with a metric on the x axis, and {x} is a key")
        values, curves = along_key(runs, x)
        if len(values) == 1:
            raise InputError(f"--x: all these runs have the same {x}; choose a key that differs, round or a metric")
        lines = [summary_line(_name(labels), values, at_values, y, theory) for labels, at_values in curves]
        log_x = spans_decades(x, values)
    log_y = y in LOGARITHMIC and not any((line.y <= 0).any() for line in lines)
    return Chart(f"{y}-{x}", "", axis_label(x), axis_label(y), lines, log_x, log_y)


def _numeric_key(runs: Runs) -> str | None:
    """The last swept key that has several numbers."""
    values = {key: values_of(runs, key) for key in label_keys(runs)}
    return next((key for key in reversed(values) if len(values[key]) > 1 and are_numbers(values[key])), None)


def _check_all_have(runs: Runs, metric: str) -> None:
    """A curve is never left out without a word."""
    for labels, results in points_of(runs):
        if not any(result.has(metric) for result in results):
            raise InputError(f"{group_name(labels)} has no values of {metric}; leave it out with --only")


def _name(labels: dict[str, Any]) -> str:
    """In a legend, a name such as a scheme's needs no key before it."""
    parts = [value if isinstance(value, str) else point_name({key: value}) for key, value in labels.items()]
    return ", ".join(parts) or "measured"


def _against_metric(runs: Runs, y: str, x: str, along: str, theory: bool) -> list[Line]:
    if along != "round":
        return _point_by_point(*with_key(runs, along, "--along"), y, x, theory)
    lines = []
    for labels, all_results in points_of(runs):
        results = [result for result in all_results if result.has(y) and result.has(x)]
        line = _round_by_round(_name(labels), results, y, x, theory) if results else None
        if line is None or not len(line.x):
            raise InputError(f"no round of {group_name(labels)} has both {x} and {y}; compare whole runs with --along")
        lines.append(line)
    return _with_levels(lines, x) if x in TOTALS.values() else lines


def _point_by_point(runs: Runs, key: str, y: str, x: str, theory: bool) -> list[Line]:
    """Each point of the grid gives a point. Numbers of the key are joined, and each name of it has its own marker."""
    if are_numbers(values_of(runs, key)):
        _, curves = along_key(runs, key)
    else:
        curves = [(labels, [results]) for labels, results in points_of(runs)]
    lines = []
    for labels, at_values in curves:
        places = [float(over_seeds(results, x).value) for results in at_values]
        line = summary_line(_name(labels), places, at_values, y, theory)
        lines.append(replace(line, joined=len(places) > 1))
    return lines


def _round_by_round(label: str, results: list[Result], y: str, x: str, theory: bool) -> Line:
    if x in CUMULATIVE:
        return mean_curve(results, y, x).line(label, theory)
    heights, places = (mean_curve(results, metric, "round") for metric in (y, x))
    line = heights.at(np.isin(heights.x, places.x)).line(label, theory)
    line.x = places.at(np.isin(places.x, heights.x)).line(label).y
    steps = np.diff(line.x)
    line.joined = bool((steps > 0).all() or (steps < 0).all())
    return line


def _with_levels(lines: list[Line], cost: str) -> list[Line]:
    """What costs nothing, as the ideal link does, is drawn as a level at its last value."""
    costs = np.concatenate([line.x for line in lines])
    if not costs.any():
        raise InputError(f"--x: these runs have a {cost} of zero; choose another axis")
    ends = np.array([costs[costs > 0].min(), costs.max()])
    for line in lines:
        if not line.x.any():
            line.x = ends
            line.y, line.band, line.theory = (_last_twice(values) for values in (line.y, line.band, line.theory))
    return lines


def _last_twice(values: Any) -> Any:
    return None if values is None else values[[-1, -1]]
