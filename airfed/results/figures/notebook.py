"""What a run or a sweep looks like in a notebook."""

import base64
import html

from airfed.results.figures.axis_labels import LOGARITHMIC, axis_label
from airfed.results.figures.line_chart import Chart
from airfed.results.figures.paper import Layout, paper_figure
from airfed.results.figures.progress import curve_of
from airfed.results.summary import Columns
from airfed.results.table import Table

WIDTH_INCHES = 4.5
PIXELS_PER_INCH = 125


def run_view(headline: str, figures: dict[str, float], columns: Columns, trials: int) -> str:
    """A run's main figures, and the first of them against the round if it has several."""
    rounds = len(columns.get("round", ()))
    rows = [["Rounds", str(rounds)], *([axis_label(name), f"{value:.4g}"] for name, value in figures.items())]
    table = Table(["Metric", "Value"], rows).html(headline)
    if rounds < 2:
        return table
    metric = next(iter(figures))
    line = curve_of([columns], metric, "round", is_state=False, trials=trials).line("measured", theory=True)
    return table + picture(Chart("", "", axis_label("round"), axis_label(metric), [line], log_y=metric in LOGARITHMIC))


def picture(chart: Chart) -> str:
    """As HTML that needs no file."""
    png = base64.b64encode(paper_figure(chart, Layout(WIDTH_INCHES))._repr_png_()).decode()
    described = html.escape(f"{chart.y_label} against {chart.x_label}")
    return f'<img alt="{described}" width="{WIDTH_INCHES * PIXELS_PER_INCH:.0f}" src="data:image/png;base64,{png}">'
