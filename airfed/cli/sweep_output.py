"""What a sweep prints."""

from airfed.cli.terminal import console
from airfed.results.result import Result, events_of
from airfed.results.sweep import Sweep

SHOWN_EVENTS = 20


def print_sweep(sweep: Sweep) -> None:
    """Its failures and events, and where its results are."""
    for point in sweep.failed:
        console.print(f"Failed: {point.labels}, seed {point.seed}: {point.error}", style="red")
    _print_sweep_events(sweep)
    console.print(f"{len(sweep.runs)} of {len(sweep.points)} runs finished")
    console.print(f"Table: {sweep.folder / 'sweep.csv'}\nReport: {sweep.folder / 'report.html'}")


def _print_sweep_events(sweep: Sweep) -> None:
    points: dict[str, list[Result]] = {}
    for labels, result in sweep.runs:
        if result.described["events"]:
            points.setdefault(str(labels), []).append(result)
    for point, results in list(points.items())[:SHOWN_EVENTS]:
        console.print(f"Events at {point}: {events_of(results)}", style="yellow")
    if len(points) > SHOWN_EVENTS:
        console.print(f"The report has the events of {len(points) - SHOWN_EVENTS} more points.", style="yellow")
