"""Signs that a row or column of a table labels or sums up the others. They raise a doubt, and never settle one."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

TOTALS = {
    *("total", "totals", "subtotal", "sum", "sums", "mean", "means", "average", "averages", "avg", "overall"),
    *("summe", "gesamt", "insgesamt", "mittelwert", "durchschnitt", "somme", "moyenne", "totaal", "gemiddelde"),
    *("suma", "promedio", "totale", "somma", "soma", "summa", "итого", "всего", "合计", "合計", "平均", "σ", "∑"),
}
STATISTICS = {"all", "count", "min", "minimum", "max", "maximum", "median", "std", "stdev", "stddev", "variance"}
"""Each marks a summary if it is a row's whole name."""
STATISTICAL_TERMS = {
    *("std", "stdev", "stddev", "stderr", "deviation", "variance", "variation", "median", "skewness", "kurtosis"),
    *("percentile", "quantile", "quartile", "interquartile", "confidence", "standardabweichung", "écart"),
}
"""Each marks one anywhere in a name."""
SHORT_STATISTIC = re.compile(
    r"n|n ?=.*|s\.?[de]\.?|sem|r?sd|cv|iqr|mad|rmse?|var|range|spread|mode|skew|(standard |st\.? ?)?(dev|err|error)\.?"
    r"|sample size|samples|observations|number of .*|(\d+ ?% ?)?ci|\d+ ?%|[pq]\d+",
    re.IGNORECASE,
)
"""Names that a device may have too, such as `N`, `SE` and `P95`. They count only in the last row."""
IDENTIFIER = re.compile(
    r"(?i:(?<![a-z])(id|no|nr|num|number|index|idx|row|rank|serial|name|device|sensor|node|client|user|worker|station)"
    r"\W*$|^unnamed|^[#№]$|^(site|location|place|country|city|region|room|label|ue|timestamp)$)|[a-z]I[dD]$"
)
"""Matches headings such as `client`, `Device No`, `nodeId` and `Unnamed: 0`, but not `sensor 1`."""
OTHER_SIZE = 5
"""The factor by which a row's numbers must differ from all others' to stand apart."""
LONG = 5
"""So many evenly spaced numbers are seldom readings."""
LUCK = 0.01
"""A match that needs rounding counts only if chance would give it less often than this."""
FIRST_YEAR = 1900
LAST_YEAR = 2100
FLOAT_TOLERANCE = 1e-12
"""The relative error that arithmetic in double precision may leave."""
MEAN_ROUNDING = 0.75
"""How far a written mean may be from that of the written values, in units of its last digit."""
LARGEST_EXPONENT = 300
"""Of ten, and well within the range of a double."""


@dataclass(frozen=True)
class Numbers:
    """The values of a table, and how each is written. Both are ``[rows, columns]``."""

    values: np.ndarray
    texts: np.ndarray

    def transposed(self) -> "Numbers":
        return Numbers(self.values.T, self.texts.T)


@dataclass(frozen=True)
class Summary:
    """A row that is a function of others."""

    row: int
    """From 0."""
    function: str
    """`sum` or `mean`."""


def is_whole(text: str) -> bool:
    """Whether a number is written without a fraction. 1.0 has one."""
    return text.lstrip("+-−").isdecimal()


def names_a_summary_row(name: str) -> bool:
    words = _words(name)
    return not TOTALS.isdisjoint(words) or not STATISTICAL_TERMS.isdisjoint(words) or "".join(words) in STATISTICS


def may_name_a_statistic(last_name: str, first_name: str) -> bool:
    """True of `P95` below `roof`, but not below `P1`."""
    without_unit = last_name.partition("(")[0].strip(" :")
    return bool(SHORT_STATISTIC.fullmatch(without_unit)) and _words(last_name) != _words(first_name)


def names_a_summary_column(heading: str) -> bool:
    """Stricter than for a row, since `mean temperature` and `max` are ordinary readings."""
    words = [word for word in _words(heading) if word not in ("grand", "row")]
    return len(words) == 1 and words[0] in TOTALS


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|∑", text.lower())


def _counts_up(values: np.ndarray) -> bool:
    return bool((np.diff(values) == 1).all())


def first_row_may_be_headings(numbers: Numbers, headed: bool, named: bool) -> bool:
    """Whether it is in order, as column numbers, years and frequencies are, and is unlike the rows below."""
    top = numbers.values[0]
    below = numbers.values[1:]
    if not len(below):
        return False
    whole = all(map(is_whole, numbers.texts[0]))
    fractions_below = _each_has_a_fraction(numbers.texts[1:])
    from_zero = whole and len(top) > 1 and top[0] == 0 and _counts_up(top)
    if headed:  # A second row of headings is rare, so it takes more.
        return from_zero and fractions_below and len(top) > 2
    if from_zero:
        return not _counts_up(numbers.values.ravel()) and not _are_bits(numbers.values)
    if whole and _may_be_years(top, below, fractions_below):
        return True
    steps = np.diff(top)
    if len(top) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    if (named or len(top) > 2) and _lies_far_off(top, below):
        return True
    evenly_spaced = _counts_up(np.sort(top)) if len(top) == 2 else _evenly_spaced(top)
    other_size = _has_another_size(top, below)
    if not whole:
        return evenly_spaced and other_size and len(top) > 3
    if not evenly_spaced:
        return fractions_below and other_size
    if len(top) == 2 and steps[0] < 0:  # Small counts often start so, and headings hardly ever.
        return fractions_below and other_size
    return fractions_below or other_size or (len(top) >= LONG and not _evenly_spaced(below.T))


def _may_be_years(top: np.ndarray, below: np.ndarray, fractions_below: bool) -> bool:
    """Of whole numbers, in any order."""
    if not _within_years(top).all():
        return False
    if len(top) == 1:
        return fractions_below or _has_another_size(top, below)
    rising = (np.diff(top) > 0).all()
    return bool(rising or _counts_up(top[::-1]) or not _within_years(below).all(1).any())


def _within_years(values: np.ndarray) -> np.ndarray:
    return (values >= FIRST_YEAR) & (values <= LAST_YEAR)


def _has_another_size(top: np.ndarray, below: np.ndarray) -> bool:
    size = abs(top).max()
    sizes = abs(below).max(1)
    return bool(((sizes > OTHER_SIZE * size) | (sizes < size / OTHER_SIZE)).all())


def _lies_far_off(top: np.ndarray, below: np.ndarray) -> bool:
    """Whether a row has another size or sign than several below, and is further from them than they are spread."""
    gap = max(top.min() - below.max(), below.min() - top.max())
    other_sign = top.min() > 0 > below.max()
    return len(below) > 1 and bool(gap > np.ptp(below)) and (other_sign or _has_another_size(top, below))


def first_column_may_be_row_numbers(numbers: Numbers, headed: bool) -> bool:
    """Whether it counts. Without a heading that takes more, or `1,2` above `2,4` could not be read."""
    first = numbers.values[:, 0]
    if min(numbers.values.shape) < 2 or not all(map(is_whole, numbers.texts[:, 0])):
        return False
    if len(first) >= LONG and _counts_up(np.sort(first)):
        stands_out = _counts_up(first) or _counts_up(first[::-1]) or not _are_digits(numbers.values)
        return headed or (stands_out and not _evenly_spaced(numbers.values))
    if first[0] not in (0, 1) or not _counts_up(first):
        return False
    return headed or _each_has_a_fraction(numbers.texts[:, 1:])


def summary_rows(numbers: Numbers) -> list[Summary]:
    """Those of the last three rows that are the sum or mean of the rows above, and the first if it is of the rest."""
    values = numbers.values
    rows, columns = values.shape
    if rows < 3 or _are_bits(values):
        return []
    last = rows - 1
    # Each candidate has a block in which it comes last, after the rows that it may sum up.
    blocks = {last: values}
    if columns > 1:  # With one value to a row, every further place would add many a coincidence.
        for row in range(max(2, last - 2), last):
            blocks[row] = values[: row + 1]
        blocks[0] = values[::-1]
    summaries = []
    for row, block in blocks.items():
        if function := _function_of_the_others(block, numbers.texts[row]):
            summaries.append(Summary(row, function))
    return summaries


def _function_of_the_others(block: np.ndarray, written: np.ndarray) -> str | None:
    """What the last row of a block is of the others. ``written`` is that row as text."""
    if _evenly_spaced(block):  # 1, 2, 3 and 5, 5, 5 are what people type to try things out.
        return None
    row = block[-1]
    others = block[:-1]
    if _are_digits(block) and others.any(1).sum() < 2:  # Beside zeros, any repeated row is a sum.
        return None
    digit = np.array([_last_digit(text) for text in written])
    total = others.sum(0)
    if _equal(row, total) or _equal_when_rounded(block, total, digit * np.sqrt(len(others))):
        return "sum"
    mean = others.mean(0)
    if (len(row) > 1 and _equal(row, mean)) or _equal_when_rounded(block, mean, digit * MEAN_ROUNDING):
        return "mean"
    return None


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=FLOAT_TOLERANCE, atol=0)


def _equal_when_rounded(block: np.ndarray, expected: np.ndarray, rounding: np.ndarray) -> bool:
    """Whether a block's last row is within ``rounding`` of what is expected, and hardly by luck."""
    if (abs(block[-1] - expected) > rounding + FLOAT_TOLERANCE * abs(expected)).any():
        return False
    spread = np.maximum(np.ptp(block, axis=0), 2 * rounding)
    chance = np.prod(2 * rounding / spread)
    return bool(chance < LUCK)


def _last_digit(text: str) -> float:
    """What the last digit of a number is worth: 0.01 for 2.50."""
    exponent = int(Decimal(text).as_tuple().exponent)
    return 10.0 ** min(max(exponent, -LARGEST_EXPONENT), LARGEST_EXPONENT)


def _evenly_spaced(values: np.ndarray) -> bool:
    """Along the first axis."""
    second_differences = np.diff(values, 2, axis=0)
    return bool((abs(second_differences) <= FLOAT_TOLERANCE * abs(values).max(0)).all())


def _are_bits(values: np.ndarray) -> bool:
    """Votes and flags match most patterns by chance."""
    return bool(np.isin(values, (0, 1)).all())


def _are_digits(values: np.ndarray) -> bool:
    return bool(np.isin(values, range(10)).all())


def _each_has_a_fraction(rows: np.ndarray) -> bool:
    return not any(all(map(is_whole, row)) for row in rows)
