"""The charts of metrics over the rounds that say something."""

import numpy as np

from airfed.results.figures.charts import COST_AXES, progress_charts
from airfed.results.figures.groups import Groups
from airfed.results.figures.line_chart import Chart
from airfed.results.result import TOTALS, Result
from airfed.results.suspicion import ROUNDING

EVEN_COST = 0.05
"""A curve that a cost axis would move by less than this share of its length is the same curve."""


def is_exact(result: Result) -> bool:
    """Whether its only error is that of single precision."""
    return result.summary.get("nmse", 1) < ROUNDING


def telling_charts(groups: Groups) -> list[Chart]:
    """Left out are single points, constants, rounding errors, and a cost axis that only renames the rounds."""
    results = [result for own in groups.values() for result in own if result.metrics]
    endings = tuple(f"-{axis}" for axis in COST_AXES if _is_even(results, axis))
    charts = [chart for chart in progress_charts(groups) if _changes(chart) and not chart.name.endswith(endings)]
    for chart in charts:
        chart.log_y = chart.log_y and _spans_a_decade(chart)
    if all(map(is_exact, results)):
        return [chart for chart in charts if chart.name != "mse-round"]
    return charts


def _changes(chart: Chart) -> bool:
    return any(len(np.unique(line.y)) > 1 for line in chart.lines)


def _spans_a_decade(chart: Chart) -> bool:
    """Within less, a logarithmic axis only makes the ticks harder to read."""
    values = np.concatenate([line.y for line in chart.lines])
    return bool(np.nanmax(values) > 10 * np.nanmin(values))


def _is_even(results: list[Result], cost: str) -> bool:
    """Whether what has been spent so far is about the same multiple of the round, in all rounds of all runs."""
    spent = [result.columns[TOTALS[cost]] for result in results]
    if not spent:
        return True
    per_round = spent[0][-1] / len(spent[0])
    return all(abs(own - per_round * np.arange(1, len(own) + 1)).max() <= EVEN_COST * own[-1] for own in spent)
