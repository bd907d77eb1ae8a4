"""The tables of a report."""

import numpy as np

from airfed.results import summary
from airfed.results.figures.groups import Groups, having, point_name, task_columns
from airfed.results.records import Verdict
from airfed.results.result import Result, events_of
from airfed.results.sweep import Point
from airfed.results.table import Table

ERROR_METRICS = ("mse", "mse_sem", "theory_mse", "mse_scheduled", "nmse", "sign_errors")
COST_METRICS = ("participants", "exchanges", "energy", "airtime", "papr_db", "control_bits", "seconds")
SUMMARY_CAPTION = (
    "The task's own metrics are final, nmse is the total error over the total signal, and all else is a mean per "
    "round. The energy is that of a device that takes part."
)


def summary_table(groups: Groups) -> Table:
    """A row for each group, and a column for each metric that any run has."""
    all_results = [result for results in groups.values() for result in results]
    scheme_metrics = dict.fromkeys(metric for result in all_results for metric in result.own_columns)
    in_order = dict.fromkeys((*task_columns(all_results), *ERROR_METRICS, *scheme_metrics, *COST_METRICS))
    metrics = [metric for metric in in_order if having(metric, all_results)]
    with_events = any(result.described["events"] for result in all_results)

    header = ["Run", *metrics]
    if with_events:
        header.append("events")
    rows = []
    for name, results in groups.items():
        row = [name, *(_summary_cell(results, metric) for metric in metrics)]
        if with_events:
            row.append(events_of(results))
        rows.append(row)
    return Table(header, rows)


def _summary_cell(results: list[Result], metric: str) -> str:
    results = having(metric, results)
    if not results:
        return ""
    if metric in ("nmse", "mse_sem"):  # The seeds are pooled, since a mean of ratios or of errors would be wrong.
        return f"{summary.mean(metric, [result.metrics for result in results]):.4g}"
    return f"{np.mean([result.summary[metric] for result in results]):.4g}"


def verdict_table(verdicts: list[Verdict]) -> Table:
    rows = []
    for verdict in verdicts:
        outcome = "passed" if verdict.passed else "FAILED"
        rows.append([verdict.metric, verdict.expected, verdict.measured, outcome])
    return Table(["Check", "Expected", "Measured", "Result"], rows)


def failure_table(points: list[Point]) -> Table:
    rows = [[point_name(point.labels), str(point.seed), point.error] for point in points]
    return Table(["Run", "Seed", "Error"], rows)
