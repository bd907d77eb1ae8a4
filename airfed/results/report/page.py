"""A self-contained HTML page, with each of its figures also saved as PNG and PDF."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from airfed.core.paths import write_atomically
from airfed.results.records import Verdict
from airfed.results.report.charts import plain


class Drawing(Protocol):
    name: str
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


def verdict_table(verdicts: list[Verdict]) -> Table:
    return Table(
        ["Check", "Expected", "Measured", "Result"],
        [[v.metric, v.expected, v.measured, "passed" if v.passed else "FAILED"] for v in verdicts],
    )


def write(folder: Path, title: str, sections: list[Section]) -> Path:
    (folder / "figures").mkdir(parents=True, exist_ok=True)

    def render(drawing: Drawing) -> dict[str, str]:
        figure, name = (
            Figure(figsize=(5.6, 3.7), layout="constrained"),
            re.sub(r"[^a-z0-9]+", "-", drawing.name.lower()),
        )
        axes = figure.add_subplot()
        axes.set_title(plain(drawing.title), fontsize=11)
        drawing.draw(axes)
        figure.savefig(png := folder / "figures" / f"{name}.png", dpi=150)
        figure.set_layout_engine("none")  # It is laid out already, which is most of the work.
        figure.savefig(png.with_suffix(".pdf"))
        return {"name": name, "png": base64.b64encode(png.read_bytes()).decode()}

    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    write_atomically(
        folder / "report.html", template.render(title=title, sections=sections, render=render).encode(errors="replace")
    )
    return folder / "report.html"
