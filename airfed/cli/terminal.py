"""What the commands print. Nothing that a user wrote is read as markup."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from airfed.results.records import Verdict
    from airfed.results.result import Result

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
SHOWN_EVENTS = 20
LOG_WIDTH = 200
"""The columns that a table may take where there is no terminal to fit."""


def print_run(result: "Result") -> None:
    """Its main figures, its events, anything suspect about its error, and what became of its expectations."""
    from airfed.results import costs, wording
    from airfed.results.result import events_of
    from airfed.results.suspicion import suspicion

    figures = [
        *_figures(result, "final", result.task_columns),
        *_figures(result, "mean", ["mse", "theory_mse", "mse_scheduled", "sign_errors", "exchanges"]),
        *_figures(result, "mean", result.own_columns),
        *_figures(result, "overall", ["nmse"]),
    ]
    console.print(f"Finished {result.summary['rounds']} rounds: {', '.join(figures)}")
    if result.scenario.get("budget"):
        console.print(wording.extent(costs.totals(result.metrics, result.scenario["devices"]), result.scenario))
    events = events_of([result])
    if events:
        console.print(f"In events.csv: {events}", style="yellow")
    if suspect := suspicion(result):
        console.print(suspect, style="yellow")
    if result.verdicts:
        print_verdicts(result.verdicts)


def _figures(result: "Result", statistic: str, metrics: list[str]) -> list[str]:
    figures = []
    for metric in metrics:
        if metric in result.summary and result.shows(metric):
            sem = result.summary.get(f"{metric}_sem")
            figures.append(f"{statistic} {metric} {result.summary[metric]:.4g}" + (f" ± {sem:.2g}" if sem else ""))
    return figures


def print_verdicts(verdicts: "Iterable[Verdict]") -> None:
    rows = []
    for verdict in verdicts:
        mark = Text("ok", "green") if verdict.passed else Text("FAILED", "bold red")
        rows.append((mark, verdict.metric, verdict.expected, verdict.measured))
    print_table(("", "Check", "Expected", "Measured"), rows)


def print_table(header: Iterable[str], rows: Iterable[Iterable[str | Text]]) -> None:
    table = Table(*header, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        cells = [cell if isinstance(cell, Text) else Text(cell) for cell in row]
        table.add_row(*cells)
    width = console.width if console.is_terminal else LOG_WIDTH
    Console(highlight=False, width=width).print(table)
