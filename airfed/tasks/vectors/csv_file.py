"""Numbers from a CSV file, as people and spreadsheets save them.

Only what cannot be data is left out unasked. Whatever may or may not be is refused, with the keys that settle it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from airfed.core.errors import InputError
from airfed.tasks.vectors import csv_patterns as patterns
from airfed.tasks.vectors.csv_cells import MARKS, Row, is_number, is_text, plain, read_sheet, readings
from airfed.tasks.vectors.csv_patterns import Numbers

LABELS = {"id", "device", "sensor", "node", "name", "index", "device_id", "sensor_id"}
"""Headings that mark a first column as the rows' names."""


@dataclass(frozen=True)
class CsvKeys:
    """The keys of the `vectors` task that say how its file is laid out. Lines and columns count from 1."""

    delimiter: str = "auto"
    decimal: str = "auto"
    skip_lines: frozenset[int] = frozenset()
    keep_lines: frozenset[int] = frozenset()
    skip_columns: frozenset[int] = frozenset()
    keep_columns: frozenset[int] = frozenset()


NO_KEYS = CsvKeys()


def read_table(path: Path, keys: CsvKeys = NO_KEYS) -> np.ndarray:
    """The file's ``[rows, columns]`` numbers, without its headings, its column of names and its blank rows."""
    table = _Table(path, keys)
    table.check_row_names()
    table.check_width()
    numbers = table.numbers()
    with np.errstate(all="ignore"):  # Values that overflow match no pattern, and the task refuses them.
        table.check_first_row(numbers)
        table.check_row_numbers(numbers)
        table.check_totals(numbers)
    return numbers.values


class _Table:
    """A file's rows, parted into headings and devices, and its columns, parted into names and values."""

    def __init__(self, path: Path, keys: CsvKeys) -> None:
        self.path = path
        self.keys = keys
        self.sheet = read_sheet(path, keys.delimiter, keys.decimal)
        self._check_places()
        self.rows = self._devices()
        self.width = max(len(row.cells) for row in self.rows)
        self.above = [row for row in self.sheet.rows if row.line < self.rows[0].line]
        self.headings = self._headings()
        self.columns = [column for column in range(1, self.width + 1) if column not in keys.skip_columns]
        if not self.columns:
            raise InputError(f"task.skip_columns: {sorted(keys.skip_columns)} leaves nothing of {path}; skip fewer")
        self.first_column = self.columns[0]
        if self._has_names():
            del self.columns[0]

    def _check_places(self) -> None:
        lines = {row.line for row in self.sheet.rows}
        columns = set(range(1, max((len(row.cells) for row in self.sheet.rows), default=0) + 1))
        for key, absent in (
            ("skip_lines", self.keys.skip_lines - lines),
            ("keep_lines", self.keys.keep_lines - lines),
            ("skip_columns", self.keys.skip_columns - columns),
            ("keep_columns", self.keys.keep_columns - columns),
        ):
            if absent:
                raise InputError(f"task.{key}: {self.path} has no cells at {min(absent)}; take that out of the list")

    def _devices(self) -> list[Row]:
        rows = [row for row in self.sheet.rows if row.line not in self.keys.skip_lines]
        for index, row in enumerate(rows):
            if row.line in self.keys.keep_lines or not _is_heading(row, below=rows[index + 1 : index + 2]):
                return rows[index:]
        raise InputError(
            f"{self.path} holds no numbers; give one row per device, with commas, semicolons or tabs between values, "
            "and check any task.delimiter, task.decimal and task.skip_lines"
        )

    def _headings(self) -> list[Row]:
        """The rows above the devices that have a cell for each column. `numpy.savetxt` writes one as a comment."""
        comments = [
            row
            for row in self.sheet.comments
            if row.line < self.rows[0].line and len(row.cells) == self.width and all(map(is_text, row.cells))
        ]
        return [row for row in self.above if len(row.cells) >= self.width] or comments

    def _headings_of(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.headings if row.cell(column)]

    def _has_names(self) -> bool:
        if len(self.columns) == 1 or self.first_column in self.keys.keep_columns:
            return False
        names = [row.cell(self.first_column) for row in self.rows if row.cell(self.first_column)]
        headings = self._headings_of(self.first_column)
        if any(map(_is_label, headings)) or (self.headings and not headings):
            if all(map(is_number, names)) and not all(map(patterns.is_whole, names)):
                raise self._column_doubt(self.first_column, "is headed like names, but holds fractions")
            return True
        return len(set(names)) == len(names) > 1 and all(map(is_text, names))

    def check_row_names(self) -> None:
        for row in self.rows:
            for name in (row.cell(1), row.cell(self.first_column)):
                if row.line not in self.keys.keep_lines and patterns.names_a_summary_row(name):
                    raise self._line_doubt(row, "is named like a summary of the other rows")

    def check_width(self) -> None:
        """Refuse rows that are wider than their headings, as they are where a comma is part of a number."""
        if self.headings:
            return
        titles = [row for row in self.above if row.line not in self.keys.skip_lines]
        if self._may_be_one_column(titled=bool(titles)):
            row = self.rows[0]
            raise InputError(
                f"{self.path}, line {row.line}: {_quote(row.cells, ',')} may be one number or two. "
                "Set task.delimiter=semicolon for one, or task.delimiter=comma for two"
            )
        for row in titles:
            if 1 < len(row.cells) < self.width - len(self.keys.skip_columns):
                raise InputError(
                    f"{self.path}, line {row.line}: {_quote(row.cells)} has {len(row.cells)} headings for "
                    f"{self.width} columns. If the first column holds names, set {self._with('skip_columns', 1)}; if "
                    f"this line is a title, {self._with('skip_lines', row.line)}. Quote a number that holds a comma"
                )

    def _may_be_one_column(self, titled: bool) -> bool:
        if self.keys.delimiter != "auto" or self.sheet.delimiter != "comma" or self.width != 2:
            return False
        if not all(is_number(",".join(row.cells)) for row in self.rows):
            return False
        padded = any(row.cell(2).startswith("0") and row.cell(2)[1:2].isdecimal() for row in self.rows)
        return titled or padded or self.path.suffix.lower() == ".tsv"

    def numbers(self) -> Numbers:
        decimal = self._decimal()
        grouped = self.keys.decimal != "auto"
        texts = []
        for row in self.rows:
            own = [plain(row.cell(column), decimal, grouped) for column in self.columns]
            if None in own:
                column = self.columns[own.index(None)]
                if is_number(row.cell(column)):
                    raise self._unclear_marks(row, column)
                raise self._unreadable(row, column)
            texts.append(own)
        written = np.array(texts, dtype=object)
        values = written.astype(np.float64)
        if not np.isfinite(values).all():
            index, place = np.argwhere(~np.isfinite(values))[0]
            raise self._unreadable(self.rows[index], self.columns[place])
        return Numbers(values, written)

    def _decimal(self) -> str:
        if self.keys.decimal != "auto":
            return self.keys.decimal
        if self.sheet.delimiter == "comma":
            return "point"
        if not any(plain(row.cell(column), "point") for row, column in self._marked("point")):
            self._check_not_thousands("comma")
            return "comma"
        if self.sheet.delimiter == "semicolon":  # It is the delimiter of countries that write 1.200 for 1200.
            self._check_not_thousands("point")
        return "point"

    def _marked(self, decimal: str) -> Iterator[tuple[Row, int]]:
        """The row and column of each number that holds this mark."""
        for row in self.rows:
            for column in self.columns[: len(row.cells)]:
                if MARKS[decimal] in row.cell(column) and is_number(row.cell(column)):
                    yield row, column

    def _check_not_thousands(self, decimal: str) -> None:
        """Refuse a file in which the mark could part thousands wherever it stands."""
        first = next(self._marked(decimal), None)
        if first and all(len(readings(row.cell(column))) == 2 for row, column in self._marked(decimal)):
            raise self._unclear_marks(*first)

    def _unclear_marks(self, row: Row, column: int) -> InputError:
        cell = row.cell(column)
        choices = [f"task.decimal={decimal} for {number}" for decimal, number in readings(cell).items()]
        return InputError(
            f"{self.path}, line {row.line}, column {column}: the marks in {cell!r} are unclear, or unlike the file's "
            f"others. If it is one number, set {', or '.join(choices)}"
        )

    def _unreadable(self, row: Row, column: int) -> InputError:
        cell = row.cell(column)
        fault = f"{cell!r:.60} is not a finite number" if cell else f"a value is missing; other rows have {self.width}"
        remedies = []
        others = [other.cell(column) for other in self.rows if other is not row]
        has_numbers = any(map(is_number, others))
        if has_numbers or not others:
            remedies.append(f"if the line is no device's, set {self._with('skip_lines', row.line)}")
        if not has_numbers or column in (self.first_column, self.width):
            remedies.append(f"if the column holds names or notes, set {self._with('skip_columns', column)}")
        if self.keys.delimiter == "auto" and not (cell.isalnum() and has_numbers):
            remedies.append(f"if no {self.sheet.delimiter} parts the values, set task.delimiter")
        return InputError(
            f"{self.path}, line {row.line}, column {column}: {fault}. Correct it, or {'; '.join(remedies)}"
        )

    def check_first_row(self, numbers: Numbers) -> None:
        row = self.rows[0]
        if row.line in self.keys.keep_lines:
            return
        if not self.headings and self.first_column not in self.columns:
            name = row.cell(self.first_column)
            if not name or _is_label(name) or self._only_name_like_a_heading(name):
                raise self._line_doubt(row, "may be headings, given how it starts")
        if patterns.first_row_may_be_headings(numbers, headed=bool(self.headings)):
            raise self._line_doubt(row, "may be column numbers or other headings")

    def _only_name_like_a_heading(self, name: str) -> bool:
        """True of `client` above `a`, but not of `roof sensor` above `cellar sensor`."""
        names = (row.cell(self.first_column) for row in self.rows[1:])
        return bool(patterns.IDENTIFIER.search(name)) and not any(map(patterns.IDENTIFIER.search, names))

    def check_row_numbers(self, numbers: Numbers) -> None:
        for place, column in enumerate(self.columns):
            if column in self.keys.keep_columns or len(self.columns) == 1:
                continue
            if column == 1 and patterns.first_column_may_be_row_numbers(numbers, headed=bool(self.headings)):
                raise self._column_doubt(column, "may number the rows")
            if any(map(patterns.IDENTIFIER.search, self._headings_of(column))):
                texts = numbers.texts[:, place]
                if len(set(texts)) == len(texts) and all(map(patterns.is_whole, texts)):
                    raise self._column_doubt(column, "may number the rows")

    def check_totals(self, numbers: Numbers) -> None:
        for column in self.columns:
            named = any(map(patterns.names_a_summary_column, self._headings_of(column)))
            if named and len(self.columns) > 2 and column not in self.keys.keep_columns:
                raise self._column_doubt(column, "is headed like a summary of the other columns")
        for summary in patterns.summary_rows(numbers):
            row = self.rows[summary.row]
            if row.line not in self.keys.keep_lines:
                raise self._line_doubt(row, f"is the {summary.function} of other rows")
        if len(self.rows) > 1:
            for summary in patterns.summary_rows(numbers.transposed()):
                column = self.columns[summary.row]
                if column not in self.keys.keep_columns:
                    raise self._column_doubt(column, f"is the {summary.function} of other columns")

    def _line_doubt(self, row: Row, doubt: str) -> InputError:
        return InputError(
            f"{self.path}, line {row.line}: {_quote(row.cells)} {doubt}. Set {self._with('skip_lines', row.line)} "
            f"to leave it out, or {self._with('keep_lines', row.line)} if it is a device's"
        )

    def _column_doubt(self, column: int, doubt: str) -> InputError:
        rows = [*self.headings[:1], *self.rows[:5]]
        cells = _quote([row.cell(column) for row in rows])
        return InputError(
            f"{self.path}, column {column}, from line {rows[0].line}: {cells} {doubt}. Set "
            f"{self._with('skip_columns', column)} to leave it out, or {self._with('keep_columns', column)} "
            "if it holds values"
        )

    def _with(self, key: str, place: int) -> str:
        """A key with one more line or column, as `--set` takes it."""
        places = sorted({*getattr(self.keys, key), place})
        return f"task.{key}=[{','.join(map(str, places))}]"


def _is_heading(row: Row, below: list[Row]) -> bool:
    """A row without numbers, or column numbers after an empty cell or a label, as pandas writes them."""
    if all(map(is_text, row.cells)):
        return True
    corner, *rest = row.cells
    if not corner:
        return _count_from(0, rest)
    if not (_is_label(corner) and below and all(map(patterns.is_whole, rest))):
        return False
    name, *values = below[0].cells
    if is_number(name):  # Where devices are numbered, none is called "sensor".
        return True
    counting = _count_from(0, rest) or _count_from(1, rest)
    return counting and len(rest) > 2 and not all(map(patterns.is_whole, values))


def _count_from(start: int, cells: list[str]) -> bool:
    return cells == [str(start + step) for step in range(len(cells))]


def _is_label(cell: str) -> bool:
    return cell.lower().replace(" ", "_") in LABELS


def _quote(cells: list[str], between: str = ", ") -> str:
    shown = [cell[:30] for cell in cells[:4]]
    if len(cells) > 4:
        shown.append("…")
    return repr(between.join(shown))
