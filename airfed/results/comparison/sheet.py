"""One table of a comparison, both as its numbers and as rounded text."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from airfed.results import csv_files
from airfed.results.intervals import Mean
from airfed.results.table import Table

if TYPE_CHECKING:
    import pandas

HEADINGS = {
    "round": "Rounds",
    "total_airtime": "Airtime (s)",
    "total_energy": "Energy per device",
    "total_joules": "Radiated (J)",
}
"""The costs that the tables give."""
DIGITS = 4
PLAIN_RANGE = (1e-4, 1e7)
"""Numbers outside it are written with an exponent."""


@dataclass
class Sheet:
    """A table of a `Comparison`. It has no rows if there is nothing to say."""

    caption: str = ""
    """What the table holds, and how sure it is."""
    table: Table = field(default_factory=lambda: Table([], []))
    records: list[dict[str, Any]] = field(default_factory=list)
    """The numbers before rounding, by column. A missing one is NaN."""

    def to_frame(self) -> "pandas.DataFrame":
        """The `records` as a pandas data frame."""
        import pandas

        return pandas.DataFrame(self.records)

    def latex(self) -> str:
        """The rounded table as a ``tabular`` that needs no package."""
        return self.table.latex()

    def csv(self) -> bytes:
        return csv_files.records([{name: csv_files.flat(cell) for name, cell in row.items()} for row in self.records])

    def _repr_html_(self) -> str:
        return self.table.html(self.caption)


def with_ends(name: str, mean: Mean) -> dict[str, float]:
    """The columns of a mean and its interval."""
    value, band = map(float, mean)
    return {name: value, f"{name}_low": value - band, f"{name}_high": value + band}


def mean_text(mean: Mean) -> str:
    """``0.912 ± 0.014``. The value has the decimals of its band, and stands alone if that is unknown or nothing."""
    value, band = map(float, mean)
    if math.isnan(value):
        return ""
    if not band > abs(value) * 10**-DIGITS:
        return number_text(value)
    if not PLAIN_RANGE[0] <= max(abs(value), band) < PLAIN_RANGE[1]:
        return f"{value:.3g} ± {band:.2g}"
    decimals = max(0, 1 - math.floor(math.log10(band)))
    return f"{value:z.{decimals}f} ± {band:.{decimals}f}"


def number_text(value: float) -> str:
    return f"{value:.0f}" if 10 ** (DIGITS - 1) <= abs(value) < PLAIN_RANGE[1] else f"{value:.{DIGITS}g}"
