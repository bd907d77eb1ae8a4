"""Drawing a figure and saving it, with fonts that publishers accept and with its data beside it."""

import contextlib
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
PLAIN_TEXT = {"text.usetex": False, "text.parse_math": True}
"""`escape_math` keeps a user's text as it is only under these."""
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
    """Whoever saves it as PDF or EPS gets TrueType fonts."""

    def savefig(self, fname: Any, **options: Any) -> None:
        # Such a file embeds its fonts when its owner closes it, and they must then be of the type that was drawn.
        fonts = {} if isinstance(fname, PdfPages) else TRUETYPE
        with settings(fonts):
            super().savefig(fname, **options)


def save_drawing(folder: Path, drawing: Drawing) -> Path:
    """Save a report's figure as PNG and PDF, and a chart's data as CSV. Gives the PNG file."""
    name = re.sub(r"[^a-z0-9]+", "-", drawing.name.lower())
    png = folder / f"{name}.png"
    with settings(PLAIN_TEXT):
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
