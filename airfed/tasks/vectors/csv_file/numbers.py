"""Reading a table's values, with the decimal mark that the whole file uses."""

from collections.abc import Iterator

import numpy as np

from airfed.core.errors import InputError
from airfed.tasks.vectors.csv_file.cells import MARKS, Row, is_number, number_text, readings
from airfed.tasks.vectors.csv_file.patterns import Numbers
from airfed.tasks.vectors.csv_file.table import Table


def read_numbers(table: Table) -> Numbers:
    decimal = _decimal(table)
    grouped = table.keys.decimal != "auto"
    texts = []
    for row in table.rows:
        row_texts = [number_text(row.cell(column), decimal, grouped) for column in table.columns]
        if None in row_texts:
            column = table.columns[row_texts.index(None)]
            if is_number(row.cell(column)):
                raise _unclear_marks(table, row, column)
            raise _unreadable(table, row, column)
        texts.append(row_texts)
    written = np.array(texts, dtype=object)
    values = written.astype(np.float64)
    if not np.isfinite(values).all():
        row_index, column_index = np.argwhere(~np.isfinite(values))[0]
        raise _unreadable(table, table.rows[row_index], table.columns[column_index])
    return Numbers(values, written)


def _decimal(table: Table) -> str:
    """The name of the file's decimal mark."""
    if table.keys.decimal != "auto":
        return table.keys.decimal
    if table.sheet.delimiter == "comma":
        return "point"
    if not any(number_text(row.cell(column), "point") for row, column in _marked(table, "point")):
        _check_not_thousands(table, "comma")
        return "comma"
    if table.sheet.delimiter == "semicolon":  # It is the delimiter of countries that write 1.200 for 1200.
        _check_not_thousands(table, "point")
    return "point"


def _marked(table: Table, decimal: str) -> Iterator[tuple[Row, int]]:
    """The row and column of each number that holds this mark."""
    for row in table.rows:
        for column in table.columns[: len(row.cells)]:
            if MARKS[decimal] in row.cell(column) and is_number(row.cell(column)):
                yield row, column


def _check_not_thousands(table: Table, decimal: str) -> None:
    """Refuse a file in which the mark could part thousands wherever it stands."""
    first = next(_marked(table, decimal), None)
    if first is None:
        return
    if all(len(readings(row.cell(column))) == len(MARKS) for row, column in _marked(table, decimal)):
        raise _unclear_marks(table, *first)


def _unclear_marks(table: Table, row: Row, column: int) -> InputError:
    cell = row.cell(column)
    choices = [f"task.decimal={decimal} for {number}" for decimal, number in readings(cell).items()]
    return InputError(
        f"{table.path}, line {row.line}, column {column}: the marks in {cell!r} are unclear, or unlike the file's "
        f"others. If it is one number, set {', or '.join(choices)}"
    )


def _unreadable(table: Table, row: Row, column: int) -> InputError:
    cell = row.cell(column)
    fault = f"{cell!r:.60} is not a finite number" if cell else f"a value is missing; other rows have {table.width}"
    remedies = []
    others = [other.cell(column) for other in table.rows if other is not row]
    has_numbers = any(map(is_number, others))
    if has_numbers or not others:
        remedies.append(f"if the line is no device's, set {table.keys.with_another('skip_lines', row.line)}")
    if not has_numbers or column in (table.first_column, table.width):
        remedies.append(f"if the column holds names or notes, set {table.keys.with_another('skip_columns', column)}")
    if table.keys.delimiter == "auto" and not (cell.isalnum() and has_numbers):
        remedies.append(f"if no {table.sheet.delimiter} separates the values, set task.delimiter")
    return InputError(f"{table.path}, line {row.line}, column {column}: {fault}. Correct it, or {'; '.join(remedies)}")
