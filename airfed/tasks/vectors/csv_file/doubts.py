"""Refusing a table in which a device's row or a column of values may be something else."""

from airfed.core.errors import InputError
from airfed.tasks.vectors.csv_file import patterns
from airfed.tasks.vectors.csv_file.cells import Row, is_number, is_text
from airfed.tasks.vectors.csv_file.patterns import Numbers
from airfed.tasks.vectors.csv_file.table import Table, is_label, quote

LONGEST_NOTE = 3
"""More lines between blank ones are taken for a group of devices."""
LONGEST_PREAMBLE = 100
"""Lines in which headings are looked for, below the first with a number."""


def check_preamble(table: Table) -> None:
    """Refuse numbers above a full row of headings, such as an instrument's settings."""
    rows = table.rows[:LONGEST_PREAMBLE]
    for index in reversed(range(1, len(rows) - 1)):
        if _starts_a_table(table, rows[index], below=table.rows[index + 1 :]):
            if any(row.line in table.keys.keep_lines for row in rows[:index]):
                return
            raise table.lines_doubt(rows[:index], f"is above what may be the headings, in line {rows[index].line}")


def _starts_a_table(table: Table, row: Row, below: list[Row]) -> bool:
    if not all(map(is_text, row.cells)):
        return False
    with_numbers = (other for other in below if any(map(is_number, other.cells)))
    first_device = next(with_numbers, None)
    if first_device is None or len(row.cells) < len(first_device.cells):
        return False
    if not table.headings:
        return True
    # Within a table that has headings, text is a device's fault, or those headings again where files were joined.
    return row.follows_blank and all(row.cells != heading.cells for heading in table.headings)


def check_rows_set_apart(table: Table) -> None:
    """Refuse a few lines at either end that a blank one separates from a longer block, as it does notes."""
    blocks: list[list[Row]] = []
    for row in table.sheet.rows:
        if row.follows_blank or not blocks:
            blocks.append([])
        blocks[-1].append(row)
    device_lines = {row.line for row in table.rows}
    blocks = [block for block in blocks if any(row.line in device_lines for row in block)]
    longest = max(map(len, blocks))
    ends = [blocks[-1]]
    if not table.headings and is_text(table.rows[0].cell(1)):  # A setting, such as `Sample rate,1000`.
        ends.append(blocks[0])
    for block in ends:
        rows = [row for row in block if row.line in device_lines and row.line not in table.keys.keep_lines]
        if rows and len(block) < longest and len(rows) <= LONGEST_NOTE:
            raise table.lines_doubt(rows, "is set apart from the other rows by a blank line")


def check_row_names(table: Table) -> None:
    """Refuse a row with a name like `Total`, or a last one with a name like `P95`."""
    first = table.rows[0]
    last = table.rows[-1]
    for row in table.rows:
        if row.line in table.keys.keep_lines:
            continue
        for column in (1, table.first_column):
            name = row.cell(column)
            may_be_a_statistic = row is last and patterns.may_name_a_statistic(name, first.cell(column))
            if may_be_a_statistic or patterns.names_a_summary_row(name):
                raise table.line_doubt(row, "is named like a summary of the other rows")


def check_width(table: Table) -> None:
    """Refuse rows that are wider than their headings, as they are where a comma is part of a number."""
    if table.headings:
        return
    titles = [row for row in table.above if row.line not in table.keys.skip_lines]
    if _may_be_one_column(table, titled=bool(titles)):
        row = table.rows[0]
        raise InputError(
            f"{table.path}, line {row.line}: {quote(row.cells, ',')} may be one number or two. "
            "Set task.delimiter=semicolon for one, or task.delimiter=comma for two"
        )
    for row in titles:
        if 1 < len(row.cells) < table.width - len(table.keys.skip_columns):
            skip_names = table.keys.with_another("skip_columns", 1)
            skip_title = table.keys.with_another("skip_lines", row.line)
            raise InputError(
                f"{table.path}, line {row.line}: {quote(row.cells)} has {len(row.cells)} headings for "
                f"{table.width} columns. If the first column holds names, set {skip_names}; if "
                f"this line is a title, {skip_title}. Quote a number that holds a comma"
            )


def _may_be_one_column(table: Table, titled: bool) -> bool:
    """Whether two columns could be one, of numbers with a comma in them."""
    if table.keys.delimiter != "auto" or table.sheet.delimiter != "comma" or table.width != 2:
        return False
    if not all(is_number(",".join(row.cells)) for row in table.rows):
        return False
    zero_padded = any(_has_leading_zero(row.cell(2)) for row in table.rows)
    return titled or zero_padded or table.path.suffix.lower() == ".tsv"


def _has_leading_zero(cell: str) -> bool:
    return cell.startswith("0") and cell[1:2].isdecimal()


def check_first_row(table: Table, numbers: Numbers) -> None:
    row = table.rows[0]
    if row.line in table.keys.keep_lines:
        return
    has_names = table.first_column not in table.columns
    if has_names and not table.headings:
        name = row.cell(table.first_column)
        if not name or is_label(name) or _only_name_like_a_heading(table, name):
            raise table.line_doubt(row, "may be headings, given how it starts")
    if patterns.first_row_may_be_headings(numbers, headed=bool(table.headings), named=has_names):
        raise table.line_doubt(row, "may be column numbers or other headings")


def _only_name_like_a_heading(table: Table, name: str) -> bool:
    """True of `client` above `a`, but not of `roof sensor` above `cellar sensor`."""
    names = (row.cell(table.first_column) for row in table.rows[1:])
    return bool(patterns.IDENTIFIER.search(name)) and not any(map(patterns.IDENTIFIER.search, names))


def check_row_numbers(table: Table, numbers: Numbers) -> None:
    for place, column in enumerate(table.columns):
        if column in table.keys.keep_columns or len(table.columns) == 1:
            continue
        if column == 1 and patterns.first_column_may_be_row_numbers(numbers, headed=bool(table.headings)):
            raise table.column_doubt(column, "may number the rows")
        if any(map(patterns.IDENTIFIER.search, table.headings_of(column))):
            texts = numbers.texts[:, place]
            if len(set(texts)) == len(texts) and all(map(patterns.is_whole, texts)):
                raise table.column_doubt(column, "may number the rows")


def check_totals(table: Table, numbers: Numbers) -> None:
    for column in table.columns:
        headed_like_one = any(map(patterns.names_a_summary_column, table.headings_of(column)))
        if headed_like_one and len(table.columns) > 2 and column not in table.keys.keep_columns:
            raise table.column_doubt(column, "is headed like a summary of the other columns")
    for summary in patterns.summary_rows(numbers):
        row = table.rows[summary.row]
        if row.line not in table.keys.keep_lines:
            raise table.line_doubt(row, f"is the {summary.function} of other rows")
    if len(table.rows) > 1:
        for summary in patterns.summary_rows(numbers.transposed()):
            column = table.columns[summary.row]
            if column not in table.keys.keep_columns:
                raise table.column_doubt(column, f"is the {summary.function} of other columns")
