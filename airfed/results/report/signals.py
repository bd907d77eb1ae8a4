"""Pictures of a run's last round: its estimate, and the samples at the server."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes

from airfed.phy.ofdm import Ofdm
from airfed.results.figures.line_chart import COLOURS, Chart, Line
from airfed.results.figures.saving import Drawing
from airfed.results.report.page import Picture
from airfed.results.report.progress import is_exact
from airfed.results.result import Result
from airfed.results.snapshot import Snapshot, decibels

GRID_RANGE_DB = 40
MANY_VALUES = 200
FEWEST_VALUES = 3
"""For a scatter."""


def signal_drawings(result: Result, snapshot: Snapshot) -> Iterator[Drawing]:
    if len(snapshot.truth) >= FEWEST_VALUES and result.has("mse") and not is_exact(result):
        rows = [("True value", "Estimate"), *zip(snapshot.truth, snapshot.estimate, strict=True)]
        yield Picture("estimate", "Estimate against truth, last round", partial(_scatter, snapshot), rows)
    if spectrum := snapshot.spectrum(result.scenario["ofdm"]):
        line = Line("spectrum", *spectrum, marked=False)
        yield Chart("spectrum", "Spectrum at the server", "Frequency (MHz)", "Power per subcarrier (dB)", [line])
        assert snapshot.samples is not None
        yield _grid(snapshot.samples, Ofdm.model_validate(result.scenario["ofdm"]))


def _scatter(snapshot: Snapshot, axes: Axes) -> None:
    size = 3 if len(snapshot.truth) > MANY_VALUES else 8
    axes.plot(snapshot.truth, snapshot.estimate, ".", color=COLOURS[0], markersize=size, alpha=0.5)
    diagonal = [snapshot.truth.min(), snapshot.truth.max()]
    axes.plot(diagonal, diagonal, "k--", linewidth=0.9)
    axes.set(xlabel="True value", ylabel="Estimate")
    axes.locator_params("x", nbins=6)


def _grid(samples: np.ndarray, ofdm: Ofdm) -> Picture:
    whole_symbols = len(samples) // ofdm.symbol_length
    symbols = ofdm.demodulate(torch.tensor(samples[: whole_symbols * ofdm.symbol_length]))
    levels_db = decibels(symbols.abs().double().square().numpy().T)

    def draw(axes: Axes) -> None:
        lowest_db = levels_db.max() - GRID_RANGE_DB
        image = axes.imshow(levels_db, aspect="auto", origin="lower", interpolation="nearest", vmin=lowest_db)
        axes.figure.colorbar(image, label="Energy (dB)")
        axes.set(xlabel="OFDM symbol", ylabel="Subcarrier")
        axes.locator_params("x", integer=True, min_n_ticks=1)

    header = ["Subcarrier", *(f"Energy in symbol {symbol} (dB)" for symbol in range(whole_symbols))]
    rows = ([subcarrier, *levels] for subcarrier, levels in enumerate(levels_db.round(2).tolist()))
    return Picture("grid", "Resource grid at the server", draw, [header, *rows])
