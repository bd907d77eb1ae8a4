"""The CSV files that airfed writes."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from airfed.core.errors import InputError
from airfed.core.paths import write_atomically

LATER_COLUMNS = ("mean_square", "segments", "exchanges", "mse_scheduled", "latency")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def cell(value: object) -> object:
    """A missing number is left empty, and text that a spreadsheet would run as a formula is marked as text."""
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"
    if isinstance(value, float) and math.isnan(value):
        return ""
    return value


def lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue().encode()


def records(rows: Sequence[Mapping[str, object]]) -> bytes:
    """A header, and rows that need not all have every column."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return lines([columns, *([row.get(name, "") for name in columns] for row in rows)])


def flat(value: Any) -> Any:
    """A list or a section of keys as text that fits one cell."""
    return json.dumps(value) if isinstance(value, dict | list) else value


def read_rows(path: Path) -> list[dict[str, str]]:
    """The whole lines of a file. A last one without its end was cut short by a crash."""
    text = path.read_text("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1])))


def read_columns(path: Path) -> dict[str, np.ndarray]:
    try:
        rows = read_rows(path)
        names = rows[0] if rows else ()
        return {name: np.array([float(row[name] or "nan") for row in rows]) for name in names}
    except (ValueError, TypeError, csv.Error) as error:
        raise InputError(f"{path} is not a table of metrics as airfed writes them: {error}") from error


def read_metrics(path: Path) -> dict[str, np.ndarray]:
    """A run's columns. Release 0.1.0 did not write the `LATER_COLUMNS`; they are worked out where they can be."""
    columns = read_columns(path)
    if "nmse" in columns and "mean_square" not in columns:
        mse = columns["mse"]
        nmse = columns["nmse"]
        had_no_signal = np.isnan(nmse) & ~np.isnan(mse)
        columns["mean_square"] = np.where(had_no_signal, 0, mse / np.where(nmse > 0, nmse, np.nan))
    if "channel_uses" in columns and "segments" not in columns:
        columns["segments"] = np.minimum(columns["channel_uses"], 1)
    if "segments" in columns:
        columns.setdefault("exchanges", columns["segments"])
        for unknown in ("mse_scheduled", "latency"):
            columns.setdefault(unknown, np.full_like(columns["segments"], np.nan))
    return columns


def add_later_columns(path: Path) -> None:
    """Give the ``metrics.csv`` of release 0.1.0 the last columns that later ones have."""
    whole_lines = _whole_lines(path)
    if len(whole_lines) < 2:
        return
    header = whole_lines[0].decode().split(",")
    if missing := [name for name in LATER_COLUMNS if name not in header]:
        metrics = read_metrics(path)
        added = zip(*([name, *metrics[name].tolist()] for name in missing), strict=True)
        longer = [line + lines([["", *cells]]) for line, cells in zip(whole_lines, added, strict=True)]
        write_atomically(path, b"".join(longer))


def set_columns(path: Path, header: tuple[str, ...]) -> None:
    """Write a table of numbers again with more columns, whose cells are empty."""
    rows = ([row.get(name, "") for name in header] for row in read_rows(path))
    write_atomically(path, lines([header]) + "".join(",".join(row) + "\n" for row in rows).encode())


def keep_rounds(path: Path, header: tuple[str, ...], last_round: float) -> int:
    """Start a file whose rows begin with their round, or cut one back to ``last_round``. Gives its number of rows."""
    rows = [row for row in _whole_lines(path)[1:] if row.strip()]
    try:
        kept = [row + b"\n" for row in rows if int(row.partition(b",")[0]) <= last_round]
    except ValueError as error:
        raise InputError(f"{path} has been changed: a row does not start with its round") from error
    write_atomically(path, lines([header]) + b"".join(kept))
    return len(kept)


def _whole_lines(path: Path) -> list[bytes]:
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []
