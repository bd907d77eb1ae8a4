"""What the commands print. Nothing that a user wrote is read as markup."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from airfed.results.records import RoundRecord, Verdict
    from airfed.results.result import Result
    from airfed.results.sweep import Sweep

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
SHOWN_EVENTS = 20
LOG_SECONDS = 5.0


class Bars:
    """Progress bars on a terminal, and a line now and then in a log."""

    def __init__(self, bars: Progress) -> None:
        self.bars, self.note, self.events, self.logged = bars, "", 0, -LOG_SECONDS
        self.tasks: dict[str, TaskID] = {}

    def __call__(self, label: str, done: int, total: int) -> None:
        if console.is_terminal:
            if label not in self.tasks:
                self.tasks[label] = self.bars.add_task(label, note="")
            self.bars.update(
                self.tasks[label], completed=done, total=total, note=self.note if label == "Rounds" else ""
            )
        elif label not in self.tasks or time.monotonic() > self.logged + LOG_SECONDS or (done == total and self.note):
            self.tasks[label], self.logged = TaskID(0), time.monotonic()
            console.print(f"{label}: {done}/{total} {self.note}".rstrip())

    def on_round(self, outcome: "RoundRecord") -> None:
        shown = ("accuracy", "sign_errors" if "sign_errors" in outcome.metrics else "mse")
        self.note = "  ".join(f"{name} {outcome.metrics[name]:.4g}" for name in shown if name in outcome.metrics)
        for node, event, detail in outcome.events:
            self.events += 1
            if self.events <= SHOWN_EVENTS:
                console.print(
                    f"Round {outcome.metrics['round']}: {node}: {event}" + (f" ({detail})" if detail else ""),
                    style="yellow",
                )


@contextmanager
def progress() -> Iterator[Bars]:
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}"),
    )
    with Progress(
        *columns, console=console, disable=not console.is_terminal, transient=True, refresh_per_second=4
    ) as bars:
        try:
            yield Bars(bars)
        except KeyboardInterrupt as interrupt:
            console.print("Interrupted.", *getattr(interrupt, "__notes__", ()))
            raise


def summary(result: "Result") -> None:
    from airfed.results.result import events_of

    def figures(*names: str) -> list[str]:
        return [f"{name} {result.summary[name]:.4g}" for name in names if name in result.summary and result.shows(name)]

    parts = [f"final {figure}" for figure in figures("accuracy")]
    parts += [f"mean {figure}" for figure in figures("mse", "theory_mse", "sign_errors", *result.own_columns)]
    parts += [f"overall {figure}" for figure in figures("nmse")]
    console.print(f"Finished {result.summary['rounds']} rounds: {', '.join(parts)}")
    if events := events_of([result]):
        console.print(f"In events.csv: {events}", style="yellow")


def sweep_events(sweep: "Sweep") -> None:
    from airfed.results.result import events_of

    points: dict[str, list[Result]] = {}
    for labels, result in sweep.runs:
        if result.described["events"]:
            points.setdefault(str(labels), []).append(result)
    for point, results in list(points.items())[:SHOWN_EVENTS]:
        console.print(f"Events at {point}: {events_of(results)}", style="yellow")
    if len(points) > SHOWN_EVENTS:
        console.print(f"The report has the events of {len(points) - SHOWN_EVENTS} more points.", style="yellow")


def table(header: Iterable[str], rows: Iterable[Iterable[str | Text]]) -> None:
    drawn = Table(*header, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else Text(cell) for cell in row))
    Console(highlight=False, width=console.width if console.is_terminal else 200).print(drawn)


def verdicts(entries: "Iterable[Verdict]") -> None:
    marks = {True: Text("ok", "green"), False: Text("FAILED", "bold red")}
    table(("", "Check", "Expected", "Measured"), ((marks[v.passed], v.metric, v.expected, v.measured) for v in entries))
