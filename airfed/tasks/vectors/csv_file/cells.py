"""From the text of a CSV file to rows of cells, and from a cell to a number."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from airfed.core.errors import InputError

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ","}
"""A line that several would fit counts for the first, since a comma may also be a decimal mark."""
MARKS = {"point": ".", "comma": ","}
VOTING_LINES = 50
"""How many of a file's last lines decide its delimiter."""
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,9})?")
_WITH_THOUSANDS_SEPARATORS = {
    "point": re.compile(r"[-+−]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?"),
    "comma": re.compile(r"[-+−]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?"),
}
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|#n/a|#\S+[!?]", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    """Where it starts, from 1."""
    cells: list[str]
    """Without the empty ones at its end."""
    follows_blank: bool = False
    """Whether a blank row separates it from the row above."""

    def cell(self, column: int) -> str:
        """Columns are numbered from 1, as in keys and messages."""
        return self.cells[column - 1] if column <= len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    delimiter: str
    rows: list[Row]
    """Those that are not blank."""
    comments: list[Row]


def read_sheet(path: Path, delimiter: str, decimal: str) -> Sheet:
    """``delimiter`` and ``decimal`` are the task's keys, and so may be ``auto``."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error

    # Lines that hold no cells are blanked and not removed, so that the others keep their numbers.
    comments = {}
    blanked = set()
    for index, line in enumerate(lines):
        text = line.lstrip()
        if text.startswith("# "):
            comments[index + 1] = text.removeprefix("# ")
        elif text.startswith("sep="):
            if delimiter == "auto":
                delimiter = _declared_delimiter(line)
        else:
            continue
        lines[index] = ""
        blanked.add(index + 1)
    if delimiter == "auto":
        delimiter = _vote(lines, decimal)

    comment_rows = [_row(number, text.split(DELIMITERS[delimiter])) for number, text in comments.items()]
    return Sheet(delimiter, _parse(path, lines, delimiter, blanked), comment_rows)


def _declared_delimiter(line: str) -> str:
    """The one that Excel's line ``sep=;`` names."""
    for name, mark in DELIMITERS.items():
        if f"sep={mark}" in line:
            return name
    return "auto"


def _parse(path: Path, lines: list[str], delimiter: str, blanked: set[int]) -> list[Row]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=DELIMITERS[delimiter], skipinitialspace=True)
    rows = []
    start = 1  # A quoted cell may span lines.
    follows_blank = False
    try:
        for cells in reader:
            row = _row(start, cells, follows_blank)
            if row.cells:
                rows.append(row)
            if start not in blanked:
                follows_blank = not row.cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start}: {error}; close any open quote, or set task.delimiter, here taken to be {delimiter}"
        ) from error
    return rows


def _row(line: int, cells: list[str], follows_blank: bool = False) -> Row:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells, follows_blank)


def _vote(lines: list[str], decimal: str) -> str:
    """The delimiter that sets a number apart in most of the last lines. Headings and quoted text have no say."""
    votes: Counter[str] = Counter()
    filled = [line.strip() for line in lines if line.strip()]
    for line in reversed(filled[-VOTING_LINES:]):
        unquoted = re.sub(r'"([^"]*)"', _stand_in, line)
        for name, mark in DELIMITERS.items():
            if name == decimal and '"' not in line:  # Commas can be both only where numbers are quoted.
                continue
            if mark in unquoted and any(is_number(cell.strip()) for cell in unquoted.split(mark)):
                votes[name] += 1
                break
    if votes:
        return votes.most_common(1)[0][0]
    return "semicolon" if decimal == "comma" else "comma"


def _stand_in(quoted: re.Match[str]) -> str:
    """A cell of the same kind as a quoted one, with no delimiter in it."""
    return "0" if is_number(quoted[1]) else "text"


def number_text(cell: str, decimal: str, grouped: bool = False) -> str | None:
    """The number in a cell as Python writes it, if there is one. ``grouped`` allows thousands separators."""
    if grouped and _WITH_THOUSANDS_SEPARATORS[decimal].fullmatch(cell):
        cell = re.sub(rf"[^-+−\d{MARKS[decimal]}]", "", cell)
    if decimal == "comma":
        if "." in cell:
            return None
        cell = cell.replace(",", ".")
    cell = cell.replace("−", "-")
    return cell if _NUMBER.fullmatch(cell) else None


def readings(cell: str) -> dict[str, str]:
    """The number in a cell under each decimal mark that fits it."""
    numbers = {}
    for decimal in MARKS:
        if number := number_text(cell, decimal, grouped=True):
            numbers[decimal] = number
    return numbers


def is_number(cell: str) -> bool:
    return any(number_text(cell, decimal, grouped=True) for decimal in MARKS)


def is_text(cell: str) -> bool:
    """Neither a number nor a mark for a missing one."""
    return not is_number(cell) and not _MISSING.fullmatch(cell)
