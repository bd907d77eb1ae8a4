"""Drawing a line chart, with confidence bands and the theory over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

# The three have different lengths, so that no two of many curves look alike, also in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444", "#8C510A")
MARKERS = "os^vDx+<>p*"
DASHES = ((), (5, 2), (1, 1.5), (6, 1.5, 1, 1.5), (2.5, 1.5), (9, 2), (5, 1, 1, 1, 1, 1), (1, 3), (8, 1.5, 3, 1.5))
MARKERS_PER_LINE = 8
"""Those of a line that has too many points to mark each."""
BAND_TINT = 0.4
"""A band is a pale colour as well as transparent, since EPS has no transparency."""
BAND_ROOM = 0.15
"""The share of the y axis that bands may add at each end. Those of two seeds could flatten the lines."""
MOST_LEGEND_ENTRIES = 25
LEGEND_ENTRIES_PER_COLUMN = 9
MOST_X_STEPS = 7
MOST_OWN_TICKS = 10
SHORT_LOG_AXIS = 100
MOST_LEVEL_LETTERS = 48
"""Categories whose names need more room than this are slanted."""
FAR_BELOW_DB = 1000
DATA_COLUMNS = ("low", "high", "theory")


def escape_math(text: object) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return str(text).replace("$", r"\$")


@dataclass
class Line:
    label: str
    x: Any
    """Numbers, or the names of categories."""
    y: np.ndarray
    band: np.ndarray | None = None
    """Half the width of the 95% confidence interval."""
    theory: np.ndarray | None = None
    """What y should be."""
    marked: bool = True
    """Whether each point gets a marker, or only some."""
    joined: bool = True
    """Whether a line leads from each point to the next."""
    look: int | None = None
    """The number of its colour, marker and dash; by default its place in the chart."""


class Points(NamedTuple):
    """A line in the units of its axes."""

    x: Any
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    theory: np.ndarray


@dataclass
class Chart:
    name: str
    """Of its files."""
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    log_x: bool = False
    log_y: bool = False
    floor: float | None = None
    """The lower end of the y axis; by default it fits the lines."""
    db_x: bool = False
    db_y: bool = False
    math: bool = False
    """Whether labels hold mathematics between dollar signs."""

    def rows(self) -> Iterator[list[Any]]:
        """What is drawn, as a header and a row for each point. ``low`` and ``high`` are the ends of its band."""
        yield ["curve", self.x_label, self.y_label, *DATA_COLUMNS]
        for line in self.lines:
            for point in zip(*self._points(line), strict=True):
                yield [line.label, *point]

    def draw(self, axes: Axes) -> None:
        handles, labels = self.draw_lines(axes)
        if 1 < len(handles) <= MOST_LEGEND_ENTRIES:
            axes.legend(handles, labels, ncols=1 + len(handles) // LEGEND_ENTRIES_PER_COLUMN)

    def draw_lines(self, axes: Axes) -> tuple[list[Line2D], list[str]]:
        """All but the legend, whose entries it gives."""
        handles = []
        labels = []
        theories = []
        x_values = set()
        band_ends = []
        for index, line in enumerate(self.lines):
            points = self._points(line)
            x_values.update(points.x)
            if _are_categories(points.x):
                points = points._replace(x=[escape_math(name) for name in points.x])
            joined = line.joined and not _are_categories(points.x)
            look = index if line.look is None else line.look
            marked = None if line.marked or not joined else self._marked_points(np.array(points.x), index)
            handles += axes.plot(points.x, points.y, markevery=marked, **_style(look, joined))
            labels.append(self.text(line.label))
            if line.band is not None:
                self._draw_band(axes, points, COLOURS[look % len(COLOURS)], joined and len(points.x) > 1)
                band_ends += [*points.low, *points.high]
            if np.isfinite(points.theory).any():
                style = "k-" if joined and len(points.x) > 1 else "k_"
                theories = axes.plot(points.x, points.theory, style, linewidth=0.6, markersize=14)
        axes.set(xlabel=self.text(self.x_label), ylabel=self.text(self.y_label))
        self._scale_x(axes, x_values)
        self._scale_y(axes, np.array(band_ends))
        axes.grid(color="0.9")
        return handles + theories, labels + ["theory"] * len(theories)  # All lines' theories share an entry.

    def text(self, label: str) -> str:
        return label if self.math else escape_math(label)

    def _points(self, line: Line) -> Points:
        missing = np.full(len(line.x), np.nan)
        band = missing if line.band is None else line.band
        heights = line.y, line.y - band, line.y + band, missing if line.theory is None else line.theory
        x = _decibels(np.array(line.x, float)) if self.db_x else line.x
        return Points(x, *(_decibels(height) if self.db_y else height for height in heights))

    def _marked_points(self, x: np.ndarray, index: int) -> list[int]:
        """Evenly along the axis, and for each line at other places."""
        (shown,) = np.nonzero(np.isfinite(x) & ((x > 0) | (not self.log_x)))
        if len(shown) <= MARKERS_PER_LINE:
            return shown.tolist()
        places = np.log(x[shown]) if self.log_x else x[shown]
        shares = (np.arange(MARKERS_PER_LINE) + (index + 0.5) / len(self.lines)) / MARKERS_PER_LINE
        wanted = places[0] + shares * (places[-1] - places[0])
        return shown[np.unique(abs(places - wanted[:, None]).argmin(1))].tolist()

    def _draw_band(self, axes: Axes, points: Points, colour: str, filled: bool) -> None:
        """On a logarithmic axis or in decibels, one that reaches zero runs off the chart's lower edge."""
        runs_off = np.isneginf(points.low)
        low = np.where(runs_off, points.y - FAR_BELOW_DB, points.low)
        limits = axes.dataLim.frozen()
        if filled:
            tint = 1 - BAND_TINT * (1 - np.array(colors.to_rgb(colour)))
            axes.fill_between(
                points.x, low, points.high, color=tint, alpha=min(0.4, 1.3 / len(self.lines)), linewidth=0
            )
        else:
            axes.vlines(points.x, low, points.high, colour, linewidth=0.8)
        if filled or runs_off.any():
            axes.dataLim = limits

    def _scale_x(self, axes: Axes, x_values: set[Any]) -> None:
        if _are_categories(x_values):
            if len(x_values) * max(map(len, x_values)) > MOST_LEVEL_LETTERS:
                for label in axes.get_xticklabels():
                    label.set(rotation=20, horizontalalignment="right")
            axes.margins(x=0.15)
        elif self.log_x:
            _scale_log_x(axes, sorted(x for x in x_values if x > 0))
        else:
            are_whole = all(float(x).is_integer() for x in x_values)
            axes.xaxis.set_major_locator(ticker.MaxNLocator(MOST_X_STEPS, integer=are_whole, steps=[1, 2, 5, 10]))

    def _scale_y(self, axes: Axes, band_ends: np.ndarray) -> None:
        if self.log_y and any((line.y > 0).any() for line in self.lines):
            axes.set_yscale("log")
        _make_room(axes, band_ends[np.isfinite(band_ends)])
        if self.floor is not None:
            axes.set_ylim(bottom=self.floor)


def _style(look: int, joined: bool) -> dict[str, Any]:
    return {
        "color": COLOURS[look % len(COLOURS)],
        "linestyle": (0, DASHES[look % len(DASHES)]) if joined else "",
        "marker": MARKERS[look % len(MARKERS)],
        "markerfacecolor": "none",
    }


def _scale_log_x(axes: Axes, x_values: list[float]) -> None:
    """A few round values are ticked themselves. A short axis is ticked at 1, 2 and 5, and a long one at the decades."""
    axes.set_xscale("log")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    if len(x_values) <= MOST_OWN_TICKS and all(float(f"{x:.4g}") == x for x in x_values):
        axes.set_xticks(x_values, [f"{x:g}" for x in x_values])
    elif x_values[-1] < SHORT_LOG_AXIS * x_values[0]:
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")


def _make_room(axes: Axes, heights: np.ndarray) -> None:
    """Lengthen the y axis towards some heights, by at most `BAND_ROOM`."""
    scale = axes.yaxis.get_transform()
    bottom, top = scale.transform(np.array(axes.get_ylim()))
    room = BAND_ROOM * (top - bottom)
    wanted = np.clip([bottom, top, *scale.transform(heights)], bottom - room, top + room)
    axes.set_ylim(*scale.inverted().transform(np.array([wanted.min(), wanted.max()])), auto=None)


def _are_categories(x_values: Any) -> bool:
    return any(isinstance(x, str) for x in x_values)


def _decibels(powers: np.ndarray) -> np.ndarray:
    """Zero, and the negative end of a band, give minus infinity."""
    with np.errstate(divide="ignore"):
        return 10 * np.log10(np.maximum(powers, 0))
