"""Drawing a figure and saving it, with fonts that publishers accept and with its data beside it."""

import contextlib
import io
import re
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from airfed.core.paths import write_atomically
from airfed.results import csv_files
from airfed.results.figures.line_chart import Chart, escape_math

REPORT_INCHES = (5.6, 3.7)
REPORT_DPI = 150
TRUETYPE = {"pdf.fonttype": 42, "ps.fonttype": 42}
"""Matplotlib's own choice is Type 3, which publishers reject."""
PLAIN_TEXT: dict[str, Any] = {"text.usetex": False, "text.parse_math": True}
"""`escape_math` keeps a user's text as it is only under these."""
REPORT_STYLE = PLAIN_TEXT | {
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "legend.fontsize": 8,
    "legend.handlelength": 3,
}
NOTEBOOK_DPI = 200
_SETTINGS_LOCK = threading.RLock()


class Drawing(Protocol):
    name: str
    """Of its files."""
    title: str

    def draw(self, axes: Axes) -> None: ...


@contextlib.contextmanager
def settings(changes: Mapping[Any, Any]) -> Iterator[None]:
    """Change Matplotlib's settings for a block. The whole process shares them, so threads take turns."""
    with _SETTINGS_LOCK, matplotlib.rc_context(dict(changes)):
        yield


class TrueTypeFigure(Figure):
    """Whoever saves it as PDF or EPS gets TrueType fonts. It shows itself in a notebook."""

    style: Mapping[str, Any] = {}
    """The settings that it was drawn with. Matplotlib reads some of them only when it is saved."""

    def savefig(self, fname: Any, **options: Any) -> None:
        # Such a file embeds its fonts when its owner closes it, and they must then be of the type that was drawn.
        fonts = {} if isinstance(fname, PdfPages) else TRUETYPE
        with settings({**self.style, **fonts}):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=NOTEBOOK_DPI)
        return png.getvalue()


def save_drawing(folder: Path, drawing: Drawing) -> Path:
    """Save a report's figure as PNG and PDF, and a chart's data as CSV. Gives the PNG file."""
    name = re.sub(r"[^a-z0-9]+", "-", drawing.name.lower())
    png = folder / f"{name}.png"
    with settings(REPORT_STYLE):
        figure = TrueTypeFigure(figsize=REPORT_INCHES, layout="constrained")
        axes = figure.add_subplot()
        axes.set_title(escape_math(drawing.title), fontsize=11)
        drawing.draw(axes)
        figure.savefig(png, dpi=REPORT_DPI)
        figure.set_layout_engine("none")  # It is laid out already, which is most of the work.
        figure.savefig(png.with_suffix(".pdf"))
    if isinstance(drawing, Chart):
        save_data(png.with_suffix(".csv"), drawing)
    return png


def save_data(path: Path, chart: Chart) -> None:
    write_atomically(path, csv_files.lines(chart.rows()))
