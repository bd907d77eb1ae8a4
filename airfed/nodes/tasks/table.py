"""Numbers from a CSV file, as people and spreadsheets save them."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from airfed.phy.errors import InputError

LABELS = {"", "id", "device", "sensor", "node", "name", "index", "device_id", "sensor_id"}
"""Headings that mark a first column as the rows' names."""


def read_table(path: Path) -> np.ndarray:
    """The file's ``[rows, columns]`` numbers, without its header, its column of names and its blank rows."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    lines = ["" if line.lstrip().startswith(("# ", "sep=")) else line for line in lines]
    delimiter = next((mark for mark in ";\t" if any(mark in line for line in lines)), ",")
    try:
        parsed = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [(parsed.line_num, [cell.strip() for cell in row]) for row in parsed if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from error
    commas = delimiter != "," and not any(
        "." in cell and _number(cell, True) is not None for _, r in rows for cell in r
    )

    named = False
    while rows and _is_heading(rows[0][1]):
        named = rows.pop(0)[1][0].lower().replace(" ", "_") in LABELS
    if not rows:
        raise InputError(f"{path} holds no numbers; give one row per device, with commas or semicolons between values")
    (line, top), *rest = rows
    if len(top) > 2 and _counts(top) and rest and all(re.search(r"\d[.,]\d", " ".join(cells)) for _, cells in rest):
        raise InputError(
            f"{path}, line {line}: these may be column numbers; remove them, or write 0 as 0.0 if they are data"
        )
    names = {cells[0] for _, cells in rows if _is_text(cells[0])}
    named = named or len(names) == len(rows) > 1
    width = max(max(index for index, cell in enumerate(cells) if cell) for _, cells in rows) + 1

    table = np.empty((len(rows), width - named))
    for values, (line, cells) in zip(table, rows, strict=True):
        for column, cell in enumerate((cells + [""] * width)[named:width]):
            value = _number(cell, commas)
            if value is None or not math.isfinite(value):
                fault = f"{cell!r} is not a finite number" if cell else f"a value is missing; other rows have {width}"
                raise InputError(f"{path}, line {line}, column {column + named + 1}: {fault}")
            values[column] = value
    return table


def _is_heading(cells: list[str]) -> bool:
    """A row without numbers, one that names its first column, or the column numbers that pandas writes."""
    if cells[0] and cells[0].lower().replace(" ", "_") in LABELS:
        return True
    return all(_is_text(cell) for cell in cells) or (len(cells) > 1 and not cells[0] and _counts(cells[1:]))


def _counts(cells: list[str]) -> bool:
    return cells == [str(column) for column in range(len(cells))]


def _is_text(cell: str) -> bool:
    """Neither a number nor a mark for a missing one."""
    return _number(cell, commas=True) is None and not re.fullmatch(r"n/?a|null|none|#n/a|#\S+[!?]", cell, re.IGNORECASE)


def _number(cell: str, commas: bool) -> float | None:
    if commas and re.fullmatch(r"[^,]*,[^,]*", cell):
        cell = cell.replace(",", ".")
    try:
        return float(cell.replace("−", "-"))
    except ValueError:
        return None
