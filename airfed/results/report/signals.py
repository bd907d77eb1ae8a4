"""Pictures of one run's signals and devices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from airfed.phy.ofdm import Ofdm
from airfed.results import storage
from airfed.results.report.charts import COLOURS
from airfed.results.result import SNAPSHOT_FILE, Result

SHOWN_DEVICES = 8


@dataclass
class Picture:
    name: str
    title: str
    draw: Callable[[Axes], None]


def pictures(result: Result) -> Iterator[Picture]:
    snapshot, devices = storage.load_state(result.folder / SNAPSHOT_FILE), result.devices
    ofdm = Ofdm.model_validate(result.scenario["ofdm"])
    if snapshot:
        yield Picture(
            "estimate",
            "Estimate against truth, last round",
            lambda axes: _scatter(axes, snapshot["truth"], snapshot["estimate"]),
        )
    if (samples := snapshot.get("samples")) is not None and len(samples) >= ofdm.symbol_length and samples.any():
        yield Picture("spectrum", "Spectrum at the server", lambda axes: _spectrum(axes, samples, ofdm))
        yield Picture("grid", "Resource grid at the server", lambda axes: _grid(axes, samples, ofdm))
    if np.isfinite(devices).any():
        yield Picture("power", "Mean energy of each device", lambda axes: _energies(axes, devices[..., 0]))
        yield Picture("drift", "Link power and its calibration", lambda axes: _links(axes, devices[:, :SHOWN_DEVICES]))


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 1e-8 * np.nanmax(power)))


def _scatter(axes: Axes, truth: Tensor, estimate: Tensor) -> None:
    axes.plot(truth, estimate, ".", color=COLOURS[0], markersize=3, alpha=0.5)
    axes.plot(*[[truth.min(), truth.max()]] * 2, "k--", linewidth=0.9)
    axes.set(xlabel="True value", ylabel="Estimate")
    axes.locator_params("x", nbins=6)


def _spectrum(axes: Axes, samples: Tensor, ofdm: Ofdm) -> None:
    window = np.hanning(ofdm.fft_size)
    segments = samples.unfold(0, ofdm.fft_size, ofdm.fft_size // 2).numpy() * window
    power = np.fft.fftshift(abs(np.fft.fft(segments)) ** 2, 1).mean(0) / (window**2).sum()
    axes.plot(
        np.fft.fftshift(np.fft.fftfreq(ofdm.fft_size, 1e6 / ofdm.sample_rate)), _decibels(power), color=COLOURS[0]
    )
    axes.set(xlabel="Frequency (MHz)", ylabel="Power per subcarrier (dB)")
    axes.grid(alpha=0.25)


def _grid(axes: Axes, samples: Tensor, ofdm: Ofdm) -> None:
    symbols = ofdm.demodulate(samples[: len(samples) // ofdm.symbol_length * ofdm.symbol_length])
    levels = _decibels(symbols.abs().double().square().numpy().T)
    image = axes.imshow(levels, aspect="auto", origin="lower", interpolation="nearest", vmin=levels.max() - 40)
    axes.figure.colorbar(image, label="Energy (dB)")
    axes.set(xlabel="OFDM symbol", ylabel="Subcarrier")
    axes.locator_params("x", integer=True)


def _energies(axes: Axes, energies: np.ndarray) -> None:
    means = np.nan_to_num(energies).mean(0, np.float64)  # A round that a device sits out costs it nothing.
    axes.stairs(means, np.arange(len(means) + 1) - 0.5, fill=True, color=COLOURS[0])
    axes.set(xlabel="Device", ylabel="Payload energy per round")
    axes.locator_params("x", integer=True)


def _links(axes: Axes, devices: np.ndarray) -> None:
    rounds, step = np.arange(1, len(devices) + 1), -(-len(devices) // 2000)
    for own, colour in zip(devices.swapaxes(0, 1), COLOURS, strict=False):
        true, believed = (10 * np.log10(own[::step, column]) for column in (1, 2))
        lines = axes.plot(rounds[::step], true, color=colour, linewidth=1.2)
        lines += axes.step(rounds[::step], believed, ":", where="mid", color=colour, linewidth=1.2)
    axes.legend(lines, ["true", "as calibrated"], fontsize=7)
    axes.set(xlabel="Round", ylabel=f"Link power of the first {devices.shape[1]} devices (dB)")
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.25)
