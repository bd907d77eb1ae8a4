"""A run's metrics so far, in a bounded number of points."""

import math
from collections import Counter
from pathlib import Path

import numpy as np

from airfed.results import costs
from airfed.results.watch.files import Tail

MOST_POINTS = 400


class History:
    """Each point is the mean of `width` rounds, which doubles whenever there would be too many."""

    def __init__(self, path: Path, devices: int) -> None:
        self.tail = Tail(path, last_may_change=True)  # A testbed's caller adds metrics to it.
        self.devices = devices
        self.width = 1
        self.rows = 0
        self.sums = np.empty((0, 0))
        self.counts = np.empty((0, 0))
        """Both are ``[points, columns]``. A missing value is not counted."""
        self.earlier_totals = Counter[str]()
        self.earlier_values: dict[str, float] = {}

    def update(self) -> None:
        values = self._numbers(self.tail.new_rows())
        if not self.rows:
            self.sums = np.zeros((MOST_POINTS, values.shape[1]))
            self.counts = np.zeros_like(self.sums)
        while self.rows + len(values) > self.width * MOST_POINTS:
            self._widen()
        points = (self.rows + np.arange(len(values))) // self.width
        known = np.isfinite(values)
        np.add.at(self.sums, points, np.where(known, values, 0))
        np.add.at(self.counts, points, known)
        self.rows += len(values)
        self.earlier_totals.update(self._totals(values))
        self.earlier_values |= self._last_known(values)

    def _widen(self) -> None:
        self.width *= 2
        for table in (self.sums, self.counts):
            table[: MOST_POINTS // 2] = table[0::2] + table[1::2]
            table[MOST_POINTS // 2 :] = 0

    def curve(self, name: str) -> np.ndarray:
        """A column at each point, and then in the last round."""
        if name not in self.tail.header:
            return np.full_like(self.curve("round"), np.nan)
        column = self.tail.header.index(name)
        points = math.ceil(self.rows / self.width)
        with np.errstate(invalid="ignore"):
            means = self.sums[:points, column] / self.counts[:points, column]
        return np.concatenate([means, self._last_row[:, column]])

    @property
    def latest(self) -> dict[str, float]:
        """Of each column, the last value that it has had."""
        return self.earlier_values | self._last_known(self._last_row)

    @property
    def totals(self) -> dict[str, float]:
        last = self._totals(self._last_row)
        return {name: self.earlier_totals[name] + value for name, value in last.items()}

    @property
    def _last_row(self) -> np.ndarray:
        return self._numbers([self.tail.last] if self.tail.last else [])

    def _numbers(self, rows: list[list[str]]) -> np.ndarray:
        numbers = [[float(cell or "nan") for cell in row] for row in rows]
        return np.array(numbers).reshape(len(rows), len(self.tail.header))

    def _totals(self, values: np.ndarray) -> dict[str, float]:
        return costs.totals(dict(zip(self.tail.header, values.T, strict=True)), self.devices)

    def _last_known(self, values: np.ndarray) -> dict[str, float]:
        columns = (column[np.isfinite(column)] for column in values.T)
        return {name: float(known[-1]) for name, known in zip(self.tail.header, columns, strict=True) if len(known)}
