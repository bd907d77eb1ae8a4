"""A metric as runs go on, averaged over their seeds at equal round or at equal cost."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from airfed.results.figures.line_chart import Line
from airfed.results.intervals import band_of_trials, mean_of
from airfed.results.summary import STANDARD_ERROR, Columns

MOST_POINTS = 400
"""In a line. Longer runs have neighbouring rounds averaged."""


class Curve(NamedTuple):
    """A mean over seeds. Each field is ``[points]``."""

    x: np.ndarray
    value: np.ndarray
    band: np.ndarray
    theory: np.ndarray
    signal: np.ndarray
    """What the three before are still to be divided by: the mean square for ``nmse``, and else 1."""

    def at(self, kept: np.ndarray) -> "Curve":
        return Curve(*(field[kept] for field in self))

    def line(self, label: str, theory: bool = False) -> Line:
        signal = _binned(self.signal)
        signal = np.where(signal > 0, signal, np.nan)  # The mean error over the mean signal, never a mean of ratios.
        y, band, expected = (_binned(field) / signal for field in (self.value, self.band, self.theory))
        return Line(label, _binned(self.x), y, band, expected if theory else None, marked=False)


def curve_of(runs: Sequence[Columns], metric: str, axis: str, is_state: bool, trials: int) -> Curve:
    """Over the part of the axis that all runs cover.

    Args:
        runs: The columns of each seed.
        metric: The column to average.
        axis: A column that only grows, such as ``round`` or ``total_airtime``.
        is_state: Whether the metric also has a value in the rounds that do not measure it, as an accuracy has.
        trials: Those of each run. With one seed, the band comes from them.
    """
    column = "mse" if metric == "nmse" else metric
    x, read = _by_round(runs, axis) if _keep_pace(runs, axis, column, is_state) else _interpolated(runs, axis, column)
    value, band = mean_of(read(column))
    if len(runs) == 1 and column + STANDARD_ERROR in runs[0]:
        band = band_of_trials(read(column + STANDARD_ERROR)[0], trials)
    theory = mean_of(read("theory_mse")).value if column == "mse" else np.full(len(x), math.nan)
    signal = mean_of(read("mean_square")).value if metric == "nmse" else np.ones(len(x))
    return Curve(x, value, band, theory, signal).at(np.isfinite(value))


Reader = Callable[[str], np.ndarray]
"""Gives a column at the points of a curve: ``[runs, points]``."""


def _keep_pace(runs: Sequence[Columns], axis: str, column: str, is_state: bool) -> bool:
    """Whether the runs are at the same x in each round, and evaluate any state in the same rounds."""
    _, read = _by_round(runs, axis)
    places = read(axis)
    measured = np.isfinite(read(column))
    return bool((places == places[0]).all() and (not is_state or (measured == measured[0]).all()))


def _by_round(runs: Sequence[Columns], axis: str) -> tuple[np.ndarray, Reader]:
    rounds = min(len(columns[axis]) for columns in runs)
    return runs[0][axis][:rounds], lambda name: np.array([columns[name][:rounds] for columns in runs])


def _interpolated(runs: Sequence[Columns], axis: str, column: str) -> tuple[np.ndarray, Reader]:
    """Each run is read along the straight lines between its own points.

    Runs that share no stretch, such as single rounds of different costs, give one point where the last of them begins.
    """
    measured = [np.isfinite(columns[column]) for columns in runs]
    places = [columns[axis][rounds] for columns, rounds in zip(runs, measured, strict=True)]
    start = max(own[0] for own in places)
    end = min(own[-1] for own in places)
    densest = max((own[(start < own) & (own < end)] for own in places), key=len)
    x = np.unique([start, *densest, max(start, end)])

    def read(name: str) -> np.ndarray:
        known = zip(runs, places, measured, strict=True)
        return np.array([np.interp(x, own, columns[name][rounds]) for columns, own, rounds in known])

    return x, read


def _binned(values: np.ndarray) -> np.ndarray:
    if len(values) <= MOST_POINTS:
        return values
    return np.array([part.mean() for part in np.array_split(values, MOST_POINTS)])
