"""Drawing a line chart, with confidence bands and the theory over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444", "#8C510A")
MARKERS = "os^vD<>p"
LINE_STYLES = ("-", "-.", ":")
"""The next one is taken each time that the colours run out."""
MOST_LEGEND_ENTRIES = 25
LEGEND_ENTRIES_PER_COLUMN = 9
MOST_OWN_TICKS = 10
"""Up to so many x values, a logarithmic axis has its ticks at them."""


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
    """Whether each point gets a marker."""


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

    def rows(self) -> Iterator[list[Any]]:
        """What is drawn, as a header and a row for each point. ``low`` and ``high`` are the ends of its band."""
        yield ["curve", self.x_label, self.y_label, "low", "high", "theory"]
        for line in self.lines:
            missing = np.full(len(line.x), np.nan)
            band = missing if line.band is None else line.band
            theory = missing if line.theory is None else line.theory
            for point in zip(line.x, line.y, line.y - band, line.y + band, theory, strict=True):
                yield [line.label, *point]

    def draw(self, axes: Axes) -> None:
        x_values = {x for line in self.lines for x in line.x}
        categorical = any(isinstance(x, str) for x in x_values)
        self._draw_lines(axes, categorical)
        axes.set(xlabel=escape_math(self.x_label), ylabel=escape_math(self.y_label))
        self._scale_x(axes, x_values, categorical)
        self._scale_y(axes)
        axes.grid(alpha=0.25)

    def _draw_lines(self, axes: Axes, categorical: bool) -> None:
        handles = []
        labels = []
        theory_handle = None
        for index, line in enumerate(self.lines):
            x = [escape_math(name) for name in line.x] if categorical else line.x
            colour = COLOURS[index % len(COLOURS)]
            marker = MARKERS[index % len(MARKERS)] if line.marked or len(x) == 1 else ""
            style = "" if categorical else LINE_STYLES[index // len(COLOURS) % len(LINE_STYLES)]
            handles += axes.plot(x, line.y, color=colour, linestyle=style, linewidth=1.4, marker=marker, markersize=4)
            labels.append(escape_math(line.label))
            if line.band is not None:
                self._draw_band(axes, x, line.y - line.band, line.y + line.band, colour, categorical)
            if line.theory is not None and np.isfinite(line.theory).any():
                theory_style = "k_" if categorical else "k--"
                (theory_handle,) = axes.plot(x, line.theory, theory_style, linewidth=0.9, markersize=14)
        if theory_handle is not None:  # All lines' theories look alike, and share an entry.
            handles.append(theory_handle)
            labels.append("theory")
        _draw_legend(axes, handles, labels)

    def _draw_band(self, axes: Axes, x: Any, low: np.ndarray, high: np.ndarray, colour: str, categorical: bool) -> None:
        if categorical:
            axes.vlines(x, low, high, colour)
            return
        # Two seeds can give a band so wide that it would flatten the lines, so it does not set the limits.
        # On a log axis, one that reaches zero runs off the chart's lower edge.
        limits = axes.dataLim.frozen()
        opacity = min(0.15, 0.5 / len(self.lines))
        axes.fill_between(x, low, high, color=colour, alpha=opacity, linewidth=0)
        axes.dataLim = limits

    def _scale_x(self, axes: Axes, x_values: set[Any], categorical: bool) -> None:
        if self.log_x:
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
            if len(x_values) <= MOST_OWN_TICKS:
                ticks = sorted(x_values)
                axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        elif categorical:
            for label in axes.get_xticklabels():
                label.set(rotation=20, horizontalalignment="right")
            axes.margins(x=0.15)
        elif all(float(x).is_integer() for x in x_values):
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10]))

    def _scale_y(self, axes: Axes) -> None:
        if self.log_y and any((line.y > 0).any() for line in self.lines):
            axes.set_yscale("log")
        if self.floor is not None:
            axes.set_ylim(bottom=self.floor)


def _draw_legend(axes: Axes, handles: list[Line2D], labels: list[str]) -> None:
    if 1 < len(handles) <= MOST_LEGEND_ENTRIES:
        columns = 1 + len(handles) // LEGEND_ENTRIES_PER_COLUMN
        axes.legend(handles, labels, fontsize=7, framealpha=0.8, ncols=columns)
