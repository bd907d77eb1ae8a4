"""Reading and writing the folder of a sweep."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from airfed.core.paths import write_atomically
from airfed.results import csv_files
from airfed.results.result import FORMAT, Result, read_description


@dataclass
class Point:
    """One run of a sweep."""

    labels: dict[str, Any]
    """Its value of each varied key."""
    seed: int
    """Of the run."""
    folder: str
    """Within the sweep's."""
    error: str = ""
    """Why it did not finish; empty if it did."""


class Sweep:
    """A sweep's folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        """As an absolute path."""
        self.points = [Point(**point) for point in read_description(self.folder / "sweep.json")["points"]]
        """All its runs, finished or not."""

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


def write_sweep(folder: Path, points: list[Point]) -> None:
    """Write ``sweep.json``, and ``sweep.csv`` with a row for each round of each point."""
    rows = [row for point in points for row in _rows(folder, point)]
    columns = list(dict.fromkeys(name for row in rows for name in row))
    described = {"format": FORMAT, "points": [asdict(point) for point in points]}
    write_atomically(folder / "sweep.json", json.dumps(described, indent=1, default=str).encode())
    cells = ([row.get(name, "") for name in columns] for row in rows)
    write_atomically(folder / "sweep.csv", csv_files.lines([columns, *cells]))


def _rows(folder: Path, point: Point) -> Iterator[dict[str, Any]]:
    head = {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in point.labels.items()}
    head |= {"seed": point.seed, "status": "failed" if point.error else "finished", "error": point.error}
    metrics = {} if point.error else Result(folder / point.folder).metrics
    if not metrics:
        yield head
    for values in zip(*(column.tolist() for column in metrics.values()), strict=True):
        yield head | {name: _whole_if_exact(value) for name, value in zip(metrics, values, strict=True)}


def _whole_if_exact(value: float) -> float | int:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
