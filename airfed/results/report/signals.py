"""Pictures of one run's signals and devices."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from airfed.phy.ofdm import Ofdm
from airfed.results import storage
from airfed.results.figures.line_chart import COLOURS
from airfed.results.report.site_map import draw_map, has_map
from airfed.results.result import SNAPSHOT_FILE, Result

SHOWN_DEVICES = len(COLOURS)
MOST_SHOWN_ROUNDS = 2000
POWER_FLOOR = 1e-8
"""Relative to the peak. It keeps the logarithm of an empty subcarrier finite."""
GRID_RANGE_DB = 40


@dataclass
class Picture:
    name: str
    """Of its files."""
    title: str
    draw: Callable[[Axes], None]


def pictures(result: Result) -> Iterator[Picture]:
    """Those that a run has the data for."""
    yield from _last_round(result)
    yield from _devices(result)
    if has_map(result):
        yield Picture("map", "Where the devices are", partial(draw_map, result))


def _last_round(result: Result) -> Iterator[Picture]:
    snapshot = storage.load_state(result.folder / SNAPSHOT_FILE)
    ofdm = Ofdm.model_validate(result.scenario["ofdm"])
    if not snapshot:
        return
    truth = snapshot["truth"]
    estimate = snapshot["estimate"]
    yield Picture("estimate", "Estimate against truth, last round", lambda axes: _scatter(axes, truth, estimate))
    samples = snapshot.get("samples")
    if samples is not None and len(samples) >= ofdm.symbol_length and samples.any():
        yield Picture("spectrum", "Spectrum at the server", lambda axes: _spectrum(axes, samples, ofdm))
        yield Picture("grid", "Resource grid at the server", lambda axes: _grid(axes, samples, ofdm))


def _devices(result: Result) -> Iterator[Picture]:
    figures = result.devices
    if not np.isfinite(figures).any():
        return
    energies, true_powers, calibrated_powers = np.moveaxis(figures, -1, 0)
    yield Picture("power", "Mean energy of each device", lambda axes: _energies(axes, energies))
    yield Picture("drift", "Link power and its calibration", lambda axes: _links(axes, true_powers, calibrated_powers))


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, POWER_FLOOR * np.nanmax(power)))


def _scatter(axes: Axes, truth: Tensor, estimate: Tensor) -> None:
    axes.plot(truth, estimate, ".", color=COLOURS[0], markersize=3, alpha=0.5)
    diagonal = [truth.min(), truth.max()]
    axes.plot(diagonal, diagonal, "k--", linewidth=0.9)
    axes.set(xlabel="True value", ylabel="Estimate")
    axes.locator_params("x", nbins=6)


def _spectrum(axes: Axes, samples: Tensor, ofdm: Ofdm) -> None:
    """Welch's estimate, ``mean |FFT(w·x)|² / Σ w²``, with a Hann window w over segments that overlap by half."""
    window = np.hanning(ofdm.fft_size)
    segments = samples.unfold(0, ofdm.fft_size, ofdm.fft_size // 2).numpy() * window
    periodograms = np.fft.fftshift(abs(np.fft.fft(segments)) ** 2, axes=1)
    power = periodograms.mean(0) / (window**2).sum()
    sample_period_us = 1e6 / ofdm.sample_rate
    frequencies_mhz = np.fft.fftshift(np.fft.fftfreq(ofdm.fft_size, sample_period_us))
    axes.plot(frequencies_mhz, _decibels(power), color=COLOURS[0])
    axes.set(xlabel="Frequency (MHz)", ylabel="Power per subcarrier (dB)")
    axes.grid(alpha=0.25)


def _grid(axes: Axes, samples: Tensor, ofdm: Ofdm) -> None:
    whole_symbols = len(samples) // ofdm.symbol_length
    symbols = ofdm.demodulate(samples[: whole_symbols * ofdm.symbol_length])
    levels_db = _decibels(symbols.abs().double().square().numpy().T)
    lowest_db = levels_db.max() - GRID_RANGE_DB
    image = axes.imshow(levels_db, aspect="auto", origin="lower", interpolation="nearest", vmin=lowest_db)
    axes.figure.colorbar(image, label="Energy (dB)")
    axes.set(xlabel="OFDM symbol", ylabel="Subcarrier")
    axes.locator_params("x", integer=True)


def _energies(axes: Axes, energies: np.ndarray) -> None:
    """From ``[rounds, devices]``."""
    means = np.nan_to_num(energies).mean(0, np.float64)  # A round that a device sits out costs it nothing.
    edges = np.arange(len(means) + 1) - 0.5
    axes.stairs(means, edges, fill=True, color=COLOURS[0])
    axes.set(xlabel="Device", ylabel="Payload energy per round")
    axes.locator_params("x", integer=True)


def _links(axes: Axes, true_powers: np.ndarray, calibrated_powers: np.ndarray) -> None:
    """From two of ``[rounds, devices]``."""
    rounds, devices = true_powers.shape
    shown_devices = min(devices, SHOWN_DEVICES)
    stride = math.ceil(rounds / MOST_SHOWN_ROUNDS)
    numbers = np.arange(1, rounds + 1, stride)
    for device in range(shown_devices):
        colour = COLOURS[device]
        true_db = 10 * np.log10(true_powers[::stride, device])
        calibrated_db = 10 * np.log10(calibrated_powers[::stride, device])
        (true_line,) = axes.plot(numbers, true_db, color=colour, linewidth=1.2)
        (calibrated_line,) = axes.step(numbers, calibrated_db, ":", where="mid", color=colour, linewidth=1.2)
    axes.legend([true_line, calibrated_line], ["true", "as calibrated"], fontsize=7)
    axes.set(xlabel="Round", ylabel=f"Link power of the first {shown_devices} devices (dB)")
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.25)
