"""Showing how far a command has come: bars on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from airfed.cli.terminal import SHOWN_EVENTS, console

if TYPE_CHECKING:
    from airfed.results.records import RoundRecord

LOG_INTERVAL_SECONDS = 5.0


class ProgressDisplay:
    """Serves as a run's ``progress``, and has its ``on_round``."""

    def __init__(self, bars: Progress) -> None:
        self.bars = bars
        self.bar_ids: dict[str, TaskID] = {}
        self.logged_labels: set[str] = set()
        self.logged_at = -LOG_INTERVAL_SECONDS
        self.figures = ""
        """Those of the latest round."""
        self.event_count = 0

    def __call__(self, label: str, done: int, total: int) -> None:
        if console.is_terminal:
            self._move_bar(label, done, total)
        else:
            self._log(label, done, total)

    def _move_bar(self, label: str, done: int, total: int) -> None:
        if label not in self.bar_ids:
            self.bar_ids[label] = self.bars.add_task(label, figures="")
        figures = self.figures if label == "Rounds" else ""
        self.bars.update(self.bar_ids[label], completed=done, total=total, figures=figures)

    def _log(self, label: str, done: int, total: int) -> None:
        is_new = label not in self.logged_labels
        is_due = time.monotonic() > self.logged_at + LOG_INTERVAL_SECONDS
        has_final_figures = done == total and self.figures != ""
        if is_new or is_due or has_final_figures:
            self.logged_labels.add(label)
            self.logged_at = time.monotonic()
            console.print(f"{label}: {done}/{total} {self.figures}".rstrip())

    def on_round(self, record: "RoundRecord") -> None:
        """Keep the round's figures for the next update, and print the run's first events."""
        from airfed.orchestrator.metrics.columns import is_standard

        metrics = record.metrics
        main = [name for name in metrics if not is_standard(name)][:1]  # The task's come first.
        error = "sign_errors" if "sign_errors" in metrics else "mse"
        self.figures = "  ".join(f"{name} {metrics[name]:.4g}" for name in (*main, error) if name in metrics)
        for node, event, detail in record.events:
            self.event_count += 1
            if self.event_count <= SHOWN_EVENTS:
                text = f"{event} ({detail})" if detail else event
                console.print(f"Round {metrics['round']}: {node}: {text}", style="yellow")


@contextmanager
def show_progress() -> Iterator[ProgressDisplay]:
    bars = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[figures]}"),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        refresh_per_second=4,
    )
    with bars:
        try:
            yield ProgressDisplay(bars)
        except KeyboardInterrupt as interrupt:
            console.print("Interrupted.", *getattr(interrupt, "__notes__", ()))
            raise
