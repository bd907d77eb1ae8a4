"""Which of a CSV file's rows are devices, and which of its columns are values."""

from dataclasses import dataclass
from pathlib import Path

from airfed.core.errors import InputError
from airfed.tasks.vectors.csv_file import patterns
from airfed.tasks.vectors.csv_file.cells import Row, is_number, is_text, read_sheet

LABELS = {"id", "device", "sensor", "node", "name", "index", "device_id", "sensor_id"}
"""Headings that mark a first column as the rows' names."""
QUOTED_CELLS = 4
QUOTED_CHARACTERS = 30
"""How much of a row or column, and of each of its cells, a message shows."""


@dataclass(frozen=True)
class CsvKeys:
    """The keys of the `vectors` task that say how its file is laid out. Lines and columns count from 1."""

    delimiter: str = "auto"
    decimal: str = "auto"
    skip_lines: frozenset[int] = frozenset()
    keep_lines: frozenset[int] = frozenset()
    skip_columns: frozenset[int] = frozenset()
    keep_columns: frozenset[int] = frozenset()

    def with_another(self, key: str, *more: int) -> str:
        """A key with more lines or columns, as `--set` takes it."""
        places = sorted({*getattr(self, key), *more})
        return f"task.{key}=[{','.join(map(str, places))}]"


NO_KEYS = CsvKeys()


class Table:
    """A file's rows, parted into headings and devices, and its columns, parted into names and values."""

    def __init__(self, path: Path, keys: CsvKeys) -> None:
        self.path = path
        self.keys = keys
        self.sheet = read_sheet(path, keys.delimiter, keys.decimal)
        self._check_places()
        self.rows = self._devices()
        """One for each device."""
        self.width = max(len(row.cells) for row in self.rows)
        self.above = [row for row in self.sheet.rows if row.line < self.rows[0].line]
        """Titles and headings."""
        self.headings = self._headings()
        self.columns = [column for column in range(1, self.width + 1) if column not in keys.skip_columns]
        """The numbers of those that hold values."""
        if not self.columns:
            raise InputError(f"task.skip_columns: {sorted(keys.skip_columns)} leaves nothing of {path}; skip fewer")
        self.first_column = self.columns[0]
        """The first that is not skipped. It may hold names."""
        if self._has_names():
            del self.columns[0]

    def _check_places(self) -> None:
        """Refuse keys that name a line or column that the file lacks."""
        lines = {row.line for row in self.sheet.rows}
        widest = max((len(row.cells) for row in self.sheet.rows), default=0)
        columns = set(range(1, widest + 1))
        absent_by_key = {
            "skip_lines": self.keys.skip_lines - lines,
            "keep_lines": self.keys.keep_lines - lines,
            "skip_columns": self.keys.skip_columns - columns,
            "keep_columns": self.keys.keep_columns - columns,
        }
        for key, absent in absent_by_key.items():
            if absent:
                raise InputError(f"task.{key}: {self.path} has no cells at {min(absent)}; take that out of the list")

    def _devices(self) -> list[Row]:
        rows = [row for row in self.sheet.rows if row.line not in self.keys.skip_lines]
        for index, row in enumerate(rows):
            below = rows[index + 1] if index + 1 < len(rows) else None
            if row.line in self.keys.keep_lines or not _is_heading(row, below):
                return rows[index:]
        raise InputError(
            f"{self.path} holds no numbers; give one row per device, with commas, semicolons or tabs between values, "
            "and check any task.delimiter, task.decimal and task.skip_lines"
        )

    def _headings(self) -> list[Row]:
        """The rows above the devices that have a cell for each column. `numpy.savetxt` writes one as a comment."""
        full_rows = [row for row in self.above if len(row.cells) >= self.width]
        if full_rows:
            return full_rows
        comments_above = [row for row in self.sheet.comments if row.line < self.rows[0].line]
        return [row for row in comments_above if len(row.cells) == self.width and all(map(is_text, row.cells))]

    def headings_of(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.headings if row.cell(column)]

    def _has_names(self) -> bool:
        if len(self.columns) == 1 or self.first_column in self.keys.keep_columns:
            return False
        names = [row.cell(self.first_column) for row in self.rows if row.cell(self.first_column)]
        headings = self.headings_of(self.first_column)
        corner_is_empty = bool(self.headings) and not headings
        if corner_is_empty or any(map(is_label, headings)):
            if all(map(is_number, names)) and not all(map(patterns.is_whole, names)):
                raise self.column_doubt(self.first_column, "is headed like names, but holds fractions")
            return True
        all_differ = len(set(names)) == len(names)
        return len(names) > 1 and all_differ and all(map(is_text, names))

    def line_doubt(self, row: Row, doubt: str) -> InputError:
        """The error for a row that may be no device's, with the keys that settle it."""
        skip = self.keys.with_another("skip_lines", row.line)
        keep = self.keys.with_another("keep_lines", row.line)
        return InputError(
            f"{self.path}, line {row.line}: {quote(row.cells)} {doubt}. "
            f"Set {skip} to leave it out, or {keep} if it is a device's"
        )

    def lines_doubt(self, rows: list[Row], doubt: str) -> InputError:
        """Like `line_doubt`, for rows that stand or fall together. ``doubt`` is said of the first."""
        if len(rows) == 1:
            return self.line_doubt(rows[0], doubt)
        lines = [row.line for row in rows]
        skip = self.keys.with_another("skip_lines", *lines)
        keep = self.keys.with_another("keep_lines", *lines)
        return InputError(
            f"{self.path}, line {lines[0]}: {quote(rows[0].cells)} {doubt}, as is all down to line {lines[-1]}. "
            f"Set {skip} to leave them out, or {keep} if they are devices'"
        )

    def column_doubt(self, column: int, doubt: str) -> InputError:
        """The error for a column that may hold no values, with the keys that settle it."""
        rows = [*self.headings[:1], *self.rows[: QUOTED_CELLS + 1]]  # One more, so that the quote says if it goes on.
        cells = quote([row.cell(column) for row in rows])
        skip = self.keys.with_another("skip_columns", column)
        keep = self.keys.with_another("keep_columns", column)
        return InputError(
            f"{self.path}, column {column}, from line {rows[0].line}: {cells} {doubt}. "
            f"Set {skip} to leave it out, or {keep} if it holds values"
        )


def _is_heading(row: Row, below: Row | None) -> bool:
    """A row without numbers, or column numbers after an empty cell or a label, as pandas writes them."""
    if all(map(is_text, row.cells)):
        return True
    corner, *rest = row.cells
    if not corner:
        return _count_from(0, rest)
    if not (is_label(corner) and below and all(map(patterns.is_whole, rest))):
        return False
    name, *values = below.cells
    if is_number(name):  # Where devices are numbered, none is called "sensor".
        return True
    counting = _count_from(0, rest) or _count_from(1, rest)
    return counting and len(rest) > 2 and not all(map(patterns.is_whole, values))


def _count_from(start: int, cells: list[str]) -> bool:
    return cells == [str(start + step) for step in range(len(cells))]


def is_label(cell: str) -> bool:
    return cell.lower().replace(" ", "_") in LABELS


def quote(cells: list[str], between: str = ", ") -> str:
    shown = [cell[:QUOTED_CHARACTERS] for cell in cells[:QUOTED_CELLS]]
    if len(cells) > QUOTED_CELLS:
        shown.append("…")
    return repr(between.join(shown))
