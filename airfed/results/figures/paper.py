"""A chart as a journal prints it: at its final size, and in the type of its text."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from airfed.core.errors import InputError, suggest
from airfed.core.paths import write_atomically
from airfed.results.figures.line_chart import DATA_COLUMNS, Chart
from airfed.results.figures.saving import PLAIN_TEXT, TrueTypeFigure, save_data, settings

INCHES = {"column": (3.5, 2.4), "page": (7.16, 2.8)}
"""The widths of IEEE's one and two columns, each with a height."""
LARGEST_INCHES = 30
STYLE = PLAIN_TEXT | {
    "font.family": ["STIXGeneral", "DejaVu Sans"],  # The first looks like Times. Matplotlib brings both.
    "mathtext.fontset": "stix",
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.labelsize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.handlelength": 3,
    "legend.labelspacing": 0.25,
    "legend.columnspacing": 1,
    "legend.framealpha": 1,
    "legend.fancybox": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "axes.linewidth": 0.6,
    "patch.linewidth": 0.5,
    "grid.linewidth": 0.5,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "savefig.bbox": None,  # Cropping would change the width.
    "savefig.dpi": 300,
}
FORMATS = (".pdf", ".png", ".svg", ".eps")
LEGEND_PLACES = (*Legend.codes, "above", "none")


@dataclass
class Layout:
    width: str | float = "column"
    height: float | None = None
    legend: str | None = None
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None

    def inches(self) -> tuple[float, float]:
        if isinstance(self.width, str) and self.width not in INCHES:
            raise InputError(f"--width {self.width}: give column, page or a number of inches")
        width, height = INCHES[self.width] if isinstance(self.width, str) else (self.width, INCHES["column"][1])
        height = height if self.height is None else self.height
        if not (1 <= width <= LARGEST_INCHES and 1 <= height <= LARGEST_INCHES):
            raise InputError(f"--width and --height are in inches, from 1 to {LARGEST_INCHES}")
        return width, height


def paper_figure(chart: Chart, layout: Layout) -> TrueTypeFigure:
    if layout.legend not in (*LEGEND_PLACES, None):
        raise InputError(f"--legend {layout.legend}: {suggest(str(layout.legend), LEGEND_PLACES)}")
    with settings(STYLE):
        figure = TrueTypeFigure(figsize=layout.inches(), layout="constrained")
        figure.style = STYLE
        axes = figure.add_subplot()
        handles, labels = chart.draw_lines(axes)
        if layout.x_range:
            axes.set_xlim(_checked(layout.x_range, "--x-range", chart.log_x))
        if layout.y_range:
            axes.set_ylim(_checked(layout.y_range, "--y-range", chart.log_y))
        if chart.title:
            figure.suptitle(chart.text(chart.title), fontsize=9)
        _draw_legend(figure, axes, handles, labels, layout.legend)
    return figure


def _checked(ends: Any, option: str, is_log: bool) -> tuple[float, float]:
    lowest = 0 if is_log else -float("inf")
    if len(ends) != 2 or not lowest < ends[0] < ends[1] < float("inf"):
        raise InputError(f"{option}: give a lower and a higher number{', both above zero' if is_log else ''}")
    return ends[0], ends[1]


def _draw_legend(figure: TrueTypeFigure, axes: Axes, handles: list[Line2D], labels: list[str], place: Any) -> None:
    """With no ``place`` one curve gets none, and that of several stands inside only if it covers none of them."""
    if place == "none" or (place is None and len(handles) == 1):
        return
    if place != "above":
        legend = axes.legend(handles, labels, loc=place or "best")
        if place or _is_clear(figure, axes, legend):
            return
    _legend_above(figure, axes, handles, labels)


def _is_clear(figure: TrueTypeFigure, axes: Axes, legend: Legend) -> bool:
    legend.set_in_layout(False)
    figure.draw_without_rendering()
    box = legend.get_window_extent()
    curves = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    is_inside = axes.bbox.count_contains(box.corners()) == 4
    return is_inside and not any(curve.intersects_bbox(box, filled=False) for curve in curves)


def _legend_above(figure: TrueTypeFigure, axes: Axes, handles: list[Line2D], labels: list[str]) -> None:
    """In as many columns as fit. The figure grows by its height, so that the axes keep theirs."""
    room = (figure.get_figwidth() - 0.6) * figure.dpi  # The y axis's labels take the rest.
    for columns in range(min(len(handles), 6), 0, -1):
        legend = axes.legend(
            handles, labels, ncols=columns, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, borderpad=0
        )
        box = legend.get_window_extent()
        if box.width <= room:
            break
    figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)


def figure_files(out: Path) -> list[Path]:
    """The pictures that ``out`` names, and last their data. Only an earlier figure of airfed's may be replaced."""
    ending = out.suffix if out.suffix[1:2].isalpha() else ""  # The dot in snr0.5 begins none.
    if out.is_dir() or ending.lower() not in (*FORMATS, ""):
        raise InputError(
            f"--out {out}: name a file that ends in {', '.join(FORMATS)}, or has no ending for PDF and PNG"
        )
    stem = str(out).removesuffix(ending)
    data = Path(f"{stem}.csv")
    files = [out, data] if ending else [Path(f"{stem}.pdf"), Path(f"{stem}.png"), data]
    for path in files:
        if path.exists() and not _is_chart_data(data):
            raise InputError(f"{path} exists, and is not part of a figure that airfed drew; choose another --out")
    return files


def _is_chart_data(path: Path) -> bool:
    start = path.read_bytes()[:4096] if path.is_file() else b""
    return start.startswith(b"curve,") and f",{','.join(DATA_COLUMNS)}\n".encode() in start


def save_figure(figure: TrueTypeFigure, chart: Chart, files: list[Path]) -> None:
    """To `figure_files`. Nothing is written unless all can be drawn."""
    *pictures, data = files
    contents = [io.BytesIO() for _ in pictures]
    for path, content in zip(pictures, contents, strict=True):
        figure.savefig(content, format=path.suffix[1:].lower())
    data.parent.mkdir(parents=True, exist_ok=True)
    save_data(data, chart)
    for path, content in zip(pictures, contents, strict=True):
        write_atomically(path, content.getvalue())
