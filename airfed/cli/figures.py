"""The commands that turn result folders into a paper's figures and tables."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from airfed.cli.options import Reach, read_grid

app = typer.Typer()

Folders = Annotated[list[Path], Argument(metavar="DIR...", help="Runs and sweeps.")]
Only = Annotated[list[str] | None, Option(metavar="KEY=A,B", help="Keep these values of a swept key, or of case.")]
Range = Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="The ends of the axis.")]
AxisLabel = Annotated[str | None, Option(help="The text of the axis.")]


@app.command()
def plot(
    folders: Folders,
    y: Annotated[str | None, Option(metavar="METRIC", help="By default the task's main one, or the error.")] = None,
    x: Annotated[
        str | None,
        Option(metavar="METRIC|KEY", help="A key, round, the airtime or energy spent so far, or another metric."),
    ] = None,
    along: Annotated[
        str | None, Option(metavar="KEY", help="With a metric as --x: the key that changes along a curve, or round.")
    ] = None,
    only: Only = None,
    labels: Annotated[list[str] | None, Option("--label", help="A curve's name. Give one for each, in order.")] = None,
    x_label: AxisLabel = None,
    y_label: AxisLabel = None,
    title: Annotated[str, Option(help="A line above the axes.")] = "",
    math: Annotated[bool, Option("--math", help="Read $...$ in those texts as mathematics.")] = False,
    db: Annotated[bool, Option("--db", help="Draw y in decibels.")] = False,
    log: Annotated[bool | None, Option("--log/--linear", help="The y axis; errors get a logarithmic one.")] = None,
    db_x: Annotated[bool, Option("--db-x", help="Draw x in decibels.")] = False,
    log_x: Annotated[bool | None, Option("--log-x/--linear-x", help="The x axis.")] = None,
    x_range: Range = None,
    y_range: Range = None,
    bands: Annotated[bool, Option(help="Draw the 95% confidence intervals.")] = True,
    theory: Annotated[bool, Option("--theory", help="Add the closed form of mse or nmse.")] = False,
    width: Annotated[str, Option(metavar="column|page|INCHES", help="IEEE's one or two columns.")] = "column",
    height: Annotated[float | None, Option(metavar="INCHES", help="By default it suits the width.")] = None,
    legend: Annotated[str | None, Option(metavar="PLACE", help="Such as 'lower right', above or none.")] = None,
    out: Annotated[
        Path, Option(help="A .pdf, .png, .svg or .eps file; without an ending PDF and PNG. A CSV goes beside it.")
    ] = Path("figure"),
) -> None:
    """Draw a figure for a paper from runs or sweeps."""
    from airfed.results.figures import plotting
    from airfed.results.figures.paper import figure_files

    warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)  # Without its place in the source.
    plotting.plot(
        *folders,
        y=y,
        x=x,
        along=along,
        only=read_grid(only, "--only"),
        labels=labels,
        x_label=x_label,
        y_label=y_label,
        title=title,
        math=math,
        db=db,
        log=log,
        db_x=db_x,
        log_x=log_x,
        x_range=x_range,
        y_range=y_range,
        bands=bands,
        theory=theory,
        width=float(width) if width.replace(".", "", 1).isdecimal() else width,
        height=height,
        legend=legend,
        out=out,
    )
    *pictures, data = figure_files(out)
    print(f"Figure: {', '.join(map(str, pictures))}\nData: {data}")


@app.command()
def compare(
    folders: Folders,
    metrics: Annotated[
        list[str] | None, Option("--metric", help="One to compare; by default the task's main one, or the error.")
    ] = None,
    baseline: Annotated[str | None, Option(metavar="CASE", help="What to compare with; by default the first.")] = None,
    by: Annotated[str | None, Option(metavar="KEY", help="The swept key whose values are the cases.")] = None,
    reach: Reach = None,
    only: Only = None,
    db: Annotated[bool, Option("--db", help="Give the differences of squared errors in decibels.")] = False,
    out: Annotated[Path | None, Option(file_okay=False, help="Also write CSV and LaTeX into this folder.")] = None,
) -> None:
    """Give paired differences between cases, and the airtime and energy that they need to reach an accuracy."""
    from airfed.cli.sweep_output import print_comparison
    from airfed.results import comparison

    kept = read_grid(only, "--only")
    found = comparison.compare(*folders, metrics=metrics or (), baseline=baseline, by=by, reach=reach, only=kept, db=db)
    if out:
        found.save(out)
    print_comparison(found)
    if out:
        print(f"As CSV and LaTeX: {out}")
