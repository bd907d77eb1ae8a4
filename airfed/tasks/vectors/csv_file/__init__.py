"""Numbers from a CSV file, as people and spreadsheets save them.

Only what cannot be data is left out unasked. Whatever may or may not be is refused, with the keys that settle it.
"""

from pathlib import Path

import numpy as np

from airfed.tasks.vectors.csv_file import doubts
from airfed.tasks.vectors.csv_file.numbers import read_numbers
from airfed.tasks.vectors.csv_file.table import NO_KEYS, CsvKeys, Table

__all__ = ["NO_KEYS", "CsvKeys", "read_table"]


def read_table(path: Path, keys: CsvKeys = NO_KEYS) -> np.ndarray:
    """The file's ``[rows, columns]`` numbers, without its headings, its column of names and its blank rows."""
    table = Table(path, keys)
    doubts.check_preamble(table)
    doubts.check_rows_set_apart(table)
    doubts.check_row_names(table)
    doubts.check_width(table)
    numbers = read_numbers(table)
    with np.errstate(all="ignore"):  # Values that overflow match no pattern, and the task refuses them.
        doubts.check_first_row(table, numbers)
        doubts.check_row_numbers(table, numbers)
        doubts.check_totals(table, numbers)
    return numbers.values
