"""The CSV files that airfed writes."""

import csv
import io
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from airfed.core.errors import InputError


def cell(value: object) -> object:
    """A missing number is left empty, and text that a spreadsheet would run as a formula is marked as text."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if isinstance(value, float) and math.isnan(value) else value


def lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue().encode()


def read_rows(path: Path) -> list[dict[str, str]]:
    """The whole lines of a file. A last one without its end was cut short by a crash."""
    text = path.read_text("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1])))


def read_columns(path: Path) -> dict[str, np.ndarray]:
    try:
        rows = read_rows(path)
        return {name: np.array([float(row[name] or "nan") for row in rows]) for name in (rows[0] if rows else ())}
    except (ValueError, TypeError, csv.Error) as error:
        raise InputError(f"{path} is not a table of metrics as airfed writes them: {error}") from error


def read_metrics(path: Path) -> dict[str, np.ndarray]:
    """A run's columns. Release 0.1.0 wrote no ``mean_square``, which follows from the two errors."""
    columns = read_columns(path)
    if "nmse" in columns and "mean_square" not in columns:
        mse, nmse = columns["mse"], columns["nmse"]
        columns["mean_square"] = np.where(np.isnan(nmse), 0 * mse, mse / np.where(nmse > 0, nmse, np.nan))
    return columns
