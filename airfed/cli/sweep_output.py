"""What a sweep and a comparison print."""

from airfed.cli.terminal import SHOWN_EVENTS, console, print_table
from airfed.results.comparison.sheets import COMPARISON_FOLDER, Comparison
from airfed.results.figures.groups import group_name, points_of
from airfed.results.result import events_of
from airfed.results.sweep import Sweep

SHOWN_ROWS = 24
"""Of each table that a sweep ends with."""


def print_sweep(sweep: Sweep) -> None:
    """Its comparison, its failures and events, and where its results are."""
    print_comparison(sweep.comparison, SHOWN_ROWS)
    for point in sweep.failed:
        console.print(f"Failed: {group_name(point.labels)}, seed {point.seed}: {point.error}", style="red")
    _print_sweep_events(sweep)
    console.print(f"{len(sweep.runs)} of {len(sweep.points)} runs finished")
    console.print(f"Table: {sweep.folder / 'sweep.csv'}")
    console.print(f"Comparison, as CSV and LaTeX: {sweep.folder / COMPARISON_FOLDER}")
    console.print(f"Report: {sweep.folder / 'report.html'}")


def print_comparison(comparison: Comparison, most_rows: int | None = None) -> None:
    for sheet in comparison.sheets:
        rows = sheet.table.rows[:most_rows]
        console.print(f"\n{sheet.caption}", soft_wrap=False)
        print_table(sheet.table.header, rows)
        if more := len(sheet.table.rows) - len(rows):
            console.print(f"airfed compare shows {more} more rows.")
    console.print()


def _print_sweep_events(sweep: Sweep) -> None:
    points = points_of([(labels, result) for labels, result in sweep.runs if result.described["events"]])
    for labels, results in points[:SHOWN_EVENTS]:
        console.print(f"Events at {group_name(labels)}: {events_of(results)}", style="yellow")
    if len(points) > SHOWN_EVENTS:
        console.print(f"The report has the events of {len(points) - SHOWN_EVENTS} more points.", style="yellow")
