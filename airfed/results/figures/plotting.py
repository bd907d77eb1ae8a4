"""One call from result folders to a figure for a paper."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from airfed.core.errors import InputError, suggest
from airfed.results.figures.any_chart import any_chart
from airfed.results.figures.line_chart import Chart
from airfed.results.figures.paper import Layout, figure_files, paper_figure, save_figure
from airfed.results.measures import LEFT_OUT
from airfed.results.sources import Source, gather


def plot(
    *sources: Source,
    y: str | None = None,
    x: str | None = None,
    along: str | None = None,
    only: Mapping[str, Any] | None = None,
    labels: Sequence[str] | Mapping[str, str] | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    title: str = "",
    math: bool = False,
    db: bool = False,
    log: bool | None = None,
    db_x: bool = False,
    log_x: bool | None = None,
    x_range: tuple[float, float] | None = None,
    y_range: tuple[float, float] | None = None,
    bands: bool = True,
    theory: bool = False,
    width: str | float = "column",
    height: float | None = None,
    legend: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Figure:
    """Draw a metric of runs or sweeps as a Matplotlib figure, with a curve for each case and the mean over its seeds.

    The figure's own ``savefig`` writes no Type 3 font either.

    Args:
        *sources: Runs and sweeps, each as its folder or as a `Result` or `Sweep`.
        y: One of `Result.columns`; by default the task's main metric, or else the error.
        x: A key of the scenario, ``round``, or another metric. ``airtime``, ``energy``, ``joules`` and ``latency``
            mean what has been spent so far, unless ``_per_round`` follows. By default it is the last swept key whose
            values are numbers, or else the round.
        along: With a metric as ``x``, what changes along a curve: ``round``, or a key, which gives a point for each
            of its values. By default it is the round for what has been spent, and else chosen as ``x`` is.
        only: For some swept keys, the value or the list of values to keep.
        labels: The curves' names in the legend, in their order or by their present names.
        x_label: The text of the x axis.
        y_label: The text of the y axis.
        title: A line above the axes.
        math: Read what stands between dollar signs in those texts as Matplotlib's mathematics.
        db: Draw 10·log10 of y.
        log: Make the y axis logarithmic; by default it is for squared errors.
        db_x: Draw 10·log10 of x.
        log_x: Make the x axis logarithmic; by default it is for a key whose values span a factor of 16.
        x_range: The ends of the x axis.
        y_range: The ends of the y axis.
        bands: Draw the 95% confidence intervals.
        theory: Add the closed form of ``mse`` or ``nmse``.
        width: ``column`` or ``page`` for IEEE's one or two columns, or a number of inches.
        height: In inches, without a legend above the axes.
        legend: A place that Matplotlib knows, such as ``lower right``; or ``above`` or ``none``.
        out: A file that ends in ``.pdf``, ``.png``, ``.svg`` or ``.eps``, or with no ending both PDF and PNG. The
            data goes beside it as CSV. By default nothing is written.

    Raises:
        InputError: The runs lack what is named, or ``out`` would replace a file that is no figure of airfed's.
    """
    if not isinstance(y, str | None):
        raise InputError("y: name one metric; a figure has a curve for each case")
    files = figure_files(Path(out)) if out else []
    gathered = gather(sources, only)
    chart = any_chart(gathered.runs, y, x, along, theory)
    if gathered.failed:
        warnings.warn(LEFT_OUT.format(gathered.failed), stacklevel=2)
    _scale(chart, db_x, log_x, db, log)
    chart.x_label = chart.x_label if x_label is None else x_label
    chart.y_label = chart.y_label if y_label is None else y_label
    chart.title = title
    if labels:
        _rename(chart, labels)
    if math:
        _allow_math(chart)
    if not bands:
        for line in chart.lines:
            line.band = None
    if labels and len(chart.lines) == 1:
        legend = legend or "best"
    figure = paper_figure(chart, Layout(width, height, legend, x_range, y_range))
    if files:
        save_figure(figure, chart, files)
    return figure


def _scale(chart: Chart, db_x: bool, log_x: bool | None, db_y: bool, log_y: bool | None) -> None:
    chart.db_x = db_x
    chart.db_y = db_y
    chart.log_x = chart.log_x and not db_x if log_x is None else log_x
    chart.log_y = chart.log_y and not db_y if log_y is None else log_y
    chart.x_label = _scaled_label(chart.x_label, {line.label: line.x for line in chart.lines}, db_x, chart.log_x, "-x")
    chart.y_label = _scaled_label(chart.y_label, {line.label: line.y for line in chart.lines}, db_y, chart.log_y, "")


def _scaled_label(label: str, curves: Mapping[str, Any], db: bool, log: bool, suffix: str) -> str:
    """Refuses a scale on which a whole curve could not be drawn. ``suffix`` is that of the axis's options."""
    if not (db or log):
        return label
    option = f"--{'db' if db else 'log'}{suffix}"
    if db and log:
        raise InputError(f"--db{suffix} and --log{suffix}: decibels are logarithmic already; choose one")
    if "(dB)" in label or "_db" in label:
        raise InputError(f"{option}: {label} is in decibels already")
    for name, values in curves.items():
        if any(isinstance(value, str) for value in values):
            raise InputError(f"{option}: the values of {label} are no numbers")
        if not (np.asarray(values) > 0).any():
            raise InputError(f"{option}: {name} has no value above zero; leave it out with --only, or keep to linear")
    return f"{label} (dB)" if db else label


def _rename(chart: Chart, labels: Sequence[str] | Mapping[str, str]) -> None:
    names = [line.label for line in chart.lines]
    if isinstance(labels, Mapping):
        for unknown in labels.keys() - names:
            raise InputError(f"labels: no curve is called {unknown}; {suggest(str(unknown), names)}")
        labels = [labels.get(name, name) for name in names]
    labels = [labels] if isinstance(labels, str) else labels
    if len(labels) != len(names):
        raise InputError(f"--label: give one for each of the {len(names)} curves, which are: {'; '.join(names)}")
    for line, label in zip(chart.lines, labels, strict=True):
        line.label = str(label)


def _allow_math(chart: Chart) -> None:
    chart.math = True
    for text in (chart.title, chart.x_label, chart.y_label, *(line.label for line in chart.lines)):
        try:
            for line in filter(None, text.split("\n")):
                MathTextParser("path").parse(line)
        except ValueError as error:
            raise InputError(f"--math: {text} cannot be set: {str(error).strip().splitlines()[-1]}") from error
