"""Line charts of metrics, with confidence bands and the theory drawn over them."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy import special

from airfed.results.result import Result

LABELS = {
    "round": "Round",
    "accuracy": "Test accuracy",
    "loss": "Test loss",
    "mse": "Mean squared error",
    "nmse": "Normalised mean squared error",
    "airtime": "Total airtime (s)",
    "energy": "Total energy per device",
    "sign_errors": "Share of wrong signs",
}
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444", "#8C510A")
MARKERS = "os^vD<>p"
MOST_POINTS = 400


def plain(text: object) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return str(text).replace("$", r"\$")


@dataclass
class Line:
    label: str
    x: Any
    y: np.ndarray
    band: np.ndarray | None = None
    """Half the width of the 95% confidence interval."""
    theory: np.ndarray | None = None
    marked: bool = True


@dataclass
class Chart:
    name: str
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    log_x: bool = False
    log_y: bool = False
    floor: float | None = None

    def draw(self, axes: Axes) -> None:
        named = any(isinstance(x, str) for entry in self.lines for x in entry.x)
        handles, labels, theory = [], [], None
        for index, entry in enumerate(self.lines):
            colour, x = COLOURS[index % len(COLOURS)], [plain(value) for value in entry.x] if named else entry.x
            style: dict[str, Any] = {
                "color": colour,
                "marker": MARKERS[index % 8] if entry.marked or len(x) == 1 else "",
                "markersize": 4,
            }
            handles += axes.plot(
                x, entry.y, linestyle="" if named else ("-", "-.", ":")[index // 8 % 3], linewidth=1.4, **style
            )
            labels.append(plain(entry.label))
            if entry.band is not None:
                # Two seeds can give a band so wide that it would flatten the lines, so it does not set the limits.
                # On a log axis, one that reaches zero runs off the chart's lower edge.
                low, high, limits = entry.y - entry.band, entry.y + entry.band, axes.dataLim.frozen()
                if named:
                    axes.vlines(x, low, high, colour)
                else:
                    axes.fill_between(x, low, high, color=colour, alpha=min(0.15, 0.5 / len(self.lines)), linewidth=0)
                    axes.dataLim = limits
            if entry.theory is not None and np.isfinite(entry.theory).any():
                (theory,) = axes.plot(x, entry.theory, "k_" if named else "k--", linewidth=0.9, markersize=14)
        if theory:
            handles, labels = [*handles, theory], [*labels, "theory"]
        if 1 < len(handles) <= 25:
            axes.legend(handles, labels, fontsize=7, framealpha=0.8, ncols=1 + len(handles) // 9)
        axes.set(xlabel=plain(self.x_label), ylabel=self.y_label)
        if self.log_x:
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
            if len(values := {x for entry in self.lines for x in entry.x}) <= 10:
                axes.set_xticks(sorted(values), [f"{value:g}" for value in sorted(values)])
        elif named:
            for label in axes.get_xticklabels():
                label.set(rotation=20, horizontalalignment="right")
            axes.margins(x=0.15)
        elif all(float(x).is_integer() for entry in self.lines for x in entry.x):
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        if self.log_y and any((entry.y > 0).any() for entry in self.lines):
            axes.set_yscale("log")
        if self.floor is not None:
            axes.set_ylim(bottom=self.floor)
        axes.grid(alpha=0.25)


def _mean(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis and its band, leaving out missing values."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        count = np.isfinite(samples).sum(0)
        band = special.stdtrit(count - 1, 0.975) * np.nanstd(samples, 0, ddof=1) / np.sqrt(count)
        return np.nanmean(samples, 0), band


def line(label: str, x: Sequence[Any], runs: Sequence[list[Result]], metric: str, theory: bool = False) -> Line:
    """A metric's summary at each x. The band comes from the seeds, or for an error with one seed from its rounds."""

    def summary(results: list[Result], name: str) -> tuple[np.ndarray, np.ndarray]:
        results = [result for result in results if result.shows(name)]
        if len(results) == 1 and name not in ("accuracy", "loss"):
            return _mean(results[0].metrics.get(name, np.array([math.nan])))
        return _mean(np.array([result.summary.get(name, math.nan) for result in results] or [math.nan]))

    y, band = np.array([summary(results, metric) for results in runs]).T
    law = np.array([summary(results, "theory_mse")[0] for results in runs]) if theory else None
    return Line(label, list(x), y, band, law)


def against_rounds(
    name: str, title: str, groups: Mapping[str, list[Result]], metric: str, axis: str = "round"
) -> Chart:
    """A metric as the run goes on, against the round or the airtime or energy spent so far."""
    lines = []
    for label, results in groups.items():
        results = [result for result in results if result.shows(metric)]
        if not (rounds := min((len(result.metrics.get(metric, ())) for result in results), default=0)):
            continue
        x = _progress(results, axis, rounds)
        if not x.any():
            continue  # The ideal link costs nothing, and has no place on a cost axis.
        measured = _stacked(results, "mse" if metric == "nmse" else metric, rounds)
        y, band = _mean(measured)
        shown = np.flatnonzero(np.isfinite(y))
        pieces = np.array_split(shown, max(1, min(MOST_POINTS, len(shown))))
        x, y, band = (_thinned(values, pieces) for values in (x, y, band))
        if metric == "nmse":  # The mean error over the mean signal, and never a mean of ratios.
            signal = _thinned(_mean(_stacked(results, "mean_square", rounds))[0], pieces)
            y, band = (values / np.where(signal > 0, signal, np.nan) for values in (y, band))
        theory = _thinned(_mean(_stacked(results, "theory_mse", rounds))[0], pieces) if metric == "mse" else None
        lines.append(Line(label, x, y, band, theory, marked=False))
    ends = [entry.x[-1] for entry in lines if len(entry.x)]
    wide = axis != "round" and bool(ends) and max(ends) > 10 * min(ends)
    return Chart(
        name, title, LABELS[axis], LABELS.get(metric, metric), lines, log_x=wide, log_y=metric in ("mse", "nmse")
    )


def _stacked(results: list[Result], metric: str, rounds: int) -> np.ndarray:
    return np.array([result.metrics[metric][:rounds] for result in results])


def _progress(results: list[Result], axis: str, rounds: int) -> np.ndarray:
    """Each round's number, or the airtime or energy that has been spent by its end."""
    if axis == "energy":
        return np.mean([result.spent_energy[:rounds].cumsum() for result in results], 0)
    values = _stacked(results, axis, rounds)
    return values.mean(0) if axis == "round" else values.cumsum(1).mean(0)


def _thinned(values: np.ndarray, pieces: list[np.ndarray]) -> np.ndarray:
    return np.array([values[piece].mean() for piece in pieces if len(piece)])
