"""Reading and writing the folder of a sweep."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airfed.core.errors import InputError
from airfed.core.paths import write_atomically
from airfed.results import csv_files
from airfed.results.result import FORMAT, Result, read_description

if TYPE_CHECKING:
    import pandas

    from airfed.results.comparison.sheets import Comparison


@dataclass
class Point:
    """One run of a sweep."""

    labels: dict[str, Any]
    """Its value of each varied key, and under ``case`` the name of its case."""
    seed: int
    """Of the run."""
    folder: str
    """Within the sweep's."""
    error: str = ""
    """Why it did not finish; empty if it did."""


class Sweep:
    """A sweep's folder. It shows itself in a notebook."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        """As an absolute path."""
        described = read_description(self.folder / "sweep.json")
        self.points = [Point(**point) for point in described["points"]]
        """All its runs, finished or not."""
        self.reach: list[str] = described.get("reach", [])
        """The levels whose costs it was asked to report."""

    def __repr__(self) -> str:
        return f"Sweep({str(self.folder)!r}, {len(self.points) - len(self.failed)} of {len(self.points)} runs finished)"

    def _repr_html_(self) -> str:
        from airfed.results.figures.any_chart import any_chart
        from airfed.results.figures.notebook import picture
        from airfed.results.table import html_text

        parts = [f"<p>{html_text(repr(self))}</p>"]
        with contextlib.suppress(InputError):  # The cases have no metric in common, or none has finished.
            parts.append(picture(any_chart(self.runs)))
        return "".join(parts) + self.comparison._repr_html_()

    @property
    def failed(self) -> list[Point]:
        """The runs that did not finish."""
        return [point for point in self.points if point.error]

    @cached_property
    def runs(self) -> list[tuple[dict[str, Any], Result]]:
        """The labels and result of each run that finished."""
        return [(point.labels, Result(self.folder / point.folder)) for point in self.points if not point.error]

    def results(self, labels: Mapping[str, Any]) -> list[Result]:
        """The finished runs that have these labels, in the order of their seeds."""
        return [result for own, result in self.runs if all(own.get(key) == value for key, value in labels.items())]

    @cached_property
    def comparison(self) -> "Comparison":
        """What `compare` gives for it by default."""
        from airfed.results.comparison.sheets import comparison_of

        return comparison_of(self.runs, len(self.failed), self.reach)

    def to_frame(self, rounds: bool = True) -> "pandas.DataFrame":
        """The finished runs as a pandas data frame, with their labels, their seed and `Result.columns`.

        It has a row for each round of each run. Without ``rounds`` it has one for each run, in which the task's metrics
        and the totals are final, and the others are means over the rounds.
        """
        import pandas

        frames = []
        for labels, result in self.runs:
            columns = result.columns if rounds else {name: [result.value(name)] for name in result.columns}
            head = {key: csv_files.flat(value) for key, value in labels.items()} | {"seed": result.seed}
            frames.append(pandas.DataFrame(head | columns).astype({"round": int}))
        return pandas.concat(frames, ignore_index=True) if frames else pandas.DataFrame()


def write_sweep(folder: Path, points: list[Point], reach: Sequence[str] = ()) -> None:
    """Write ``sweep.json``, and ``sweep.csv`` with a row for each round of each point."""
    rows = [row for point in points for row in _rows(folder, point)]
    described = {"format": FORMAT, "points": [asdict(point) for point in points], "reach": reach}
    write_atomically(folder / "sweep.json", json.dumps(described, indent=1, default=str).encode())
    write_atomically(folder / "sweep.csv", csv_files.records(rows))


def _rows(folder: Path, point: Point) -> Iterator[dict[str, Any]]:
    head = {key: csv_files.flat(value) for key, value in point.labels.items()}
    head |= {"seed": point.seed, "status": "failed" if point.error else "finished", "error": point.error}
    metrics = {} if point.error else Result(folder / point.folder).metrics
    if not metrics:
        yield head
    for values in zip(*(column.tolist() for column in metrics.values()), strict=True):
        yield head | {name: _whole_if_exact(value) for name, value in zip(metrics, values, strict=True)}


def _whole_if_exact(value: float) -> float | int:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
