"""A self-contained HTML page, with each of its figures also saved as PNG and PDF."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from airfed.core.paths import write_atomically
from airfed.results.figures.line_chart import escape_math

PAGE_FILE = "report.html"
FIGURES_FOLDER = "figures"
FIGURE_INCHES = (5.6, 3.7)
TEMPLATE = Path(__file__).with_name("page.html")


class Drawing(Protocol):
    name: str
    """Of its files."""
    title: str

    def draw(self, axes: Axes) -> None: ...


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]


@dataclass
class Section:
    title: str
    text: str = ""
    drawings: Sequence[Drawing] = ()
    tables: Sequence[Table] = ()
    code: str = ""
    """Shown as it is, and folded away."""


class SavedFigure(NamedTuple):
    name: str
    """Of its files, without the suffix."""
    png_base64: str


def write_page(folder: Path, title: str, sections: list[Section]) -> Path:
    """Write the page and its figures into a folder. Gives the page."""
    figures = folder / FIGURES_FOLDER
    figures.mkdir(parents=True, exist_ok=True)
    template = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True)
    html = template.render(title=title, sections=sections, save_figure=partial(_save_figure, figures))
    page = folder / PAGE_FILE
    write_atomically(page, html.encode(errors="replace"))
    return page


def _save_figure(folder: Path, drawing: Drawing) -> SavedFigure:
    figure = Figure(figsize=FIGURE_INCHES, layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(escape_math(drawing.title), fontsize=11)
    drawing.draw(axes)

    name = re.sub(r"[^a-z0-9]+", "-", drawing.name.lower())
    png = folder / f"{name}.png"
    figure.savefig(png, dpi=150)
    figure.set_layout_engine("none")  # It is laid out already, which is most of the work.
    figure.savefig(png.with_suffix(".pdf"))
    return SavedFigure(name, base64.b64encode(png.read_bytes()).decode())
