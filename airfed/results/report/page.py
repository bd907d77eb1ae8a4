"""A self-contained HTML page, with each of its figures also saved as PNG and PDF, and its data as CSV."""

import base64
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.axes import Axes

from airfed.core.paths import write_atomically
from airfed.results import csv_files
from airfed.results.figures.saving import Drawing, save_drawing
from airfed.results.table import Table
from airfed.results.wording import Fact, listed

PAGE_FILE = "report.html"
FIGURES_FOLDER = "figures"
TEMPLATE = Path(__file__).with_name("page.html")
SHARED_STYLE = Path(__file__).parents[1] / "pages.css"
MOST_COLUMNS = 8
"""A table with more is cut into several."""
NARROW_COLUMNS = 4
"""So many fit a phone."""


@dataclass
class Picture:
    """A drawing that is not a line chart."""

    name: str
    """Of its files."""
    title: str
    draw: Callable[[Axes], None]
    rows: Iterable[Iterable[Any]] | None = None
    """Its data, under a header."""


@dataclass
class Section:
    title: str
    text: str = ""
    """Each line is a paragraph."""
    drawings: Sequence[Drawing] = ()
    tables: Sequence[Table] = ()
    code: str = ""
    """Shown as it is."""
    warnings: Sequence[str] = ()
    facts: Sequence[Fact] = ()
    folded: str = ""
    """If given, the tables and the code are folded away under it."""

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.drawings or self.tables or self.code)


class SavedFigure(NamedTuple):
    files: str
    """In words."""
    png_base64: str


def write_page(folder: Path, title: str, sections: list[Section]) -> Path:
    """Write the page and its figures into a folder. Gives the page."""
    figures = folder / FIGURES_FOLDER
    figures.mkdir(parents=True, exist_ok=True)
    html = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True).render(
        title=title,
        sections=sections,
        shared_style=SHARED_STYLE.read_text("utf-8"),
        narrow_columns=NARROW_COLUMNS,
        pieces=_pieces,
        save_figure=partial(_save_figure, figures),
    )
    page = folder / PAGE_FILE
    write_atomically(page, html.encode(errors="replace"))
    return page


def _pieces(table: Table) -> Iterator[Table]:
    """Tables of about equal width, which all begin with the first column."""
    others = len(table.header) - 1
    width = math.ceil(others / math.ceil(others / (MOST_COLUMNS - 1))) if others else 1
    for start in range(1, max(2, len(table.header)), width):
        header, *rows = ([row[0], *row[start : start + width]] for row in (table.header, *table.rows))
        yield Table(header, rows)


def _save_figure(folder: Path, drawing: Drawing) -> SavedFigure:
    png = save_drawing(folder, drawing)
    data = png.with_suffix(".csv")
    if isinstance(drawing, Picture) and drawing.rows is not None:
        write_atomically(data, csv_files.lines(drawing.rows))
    files = [f"{FIGURES_FOLDER}/{png.name}", ".pdf"]
    if data.exists():
        files.append(".csv")
    return SavedFigure(listed(files), base64.b64encode(png.read_bytes()).decode())
