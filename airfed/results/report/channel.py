"""Pictures of a run's channel: the links' frequency responses, and their delays beside the cyclic prefix."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from airfed.phy.ofdm import Ofdm
from airfed.results import wording
from airfed.results.figures.line_chart import COLOURS, Chart, Line
from airfed.results.report.page import Picture, Section
from airfed.results.result import Result
from airfed.results.snapshot import decibels

SHOWN_RESPONSES = 4
OVERSAMPLING = 4
PROFILE_RANGE_DB = 35
EARLY_SHARE = 1 / 8
"""Delays repeat after a symbol. This much of it is taken to lie before the first path."""


def channel_section(result: Result) -> Section:
    path = result.folder / "response.npy"
    responses = np.load(path).astype(np.complex128) if path.exists() else np.empty((0, 0))
    shapes = {device: own / np.sqrt(np.mean(abs(own) ** 2)) for device, own in enumerate(responses) if own.any()}
    if not shapes:
        return Section("Channel")
    ofdm = Ofdm.model_validate(result.scenario["ofdm"])
    is_emulated = result.scenario["radio"]["kind"] == "emulator"
    origin = "as the emulator applied them" if is_emulated else "as the server measured them, with the radios' filters"
    text = f"These are the links to the first antenna in round 1, {origin}. Each is shown relative to its own mean."
    return Section("Channel", text, drawings=[_responses(shapes, ofdm), _delays(np.array([*shapes.values()]), ofdm)])


def _responses(shapes: dict[int, np.ndarray], ofdm: Ofdm) -> Chart:
    frequencies_mhz = ofdm.frequencies.numpy() * ofdm.sample_rate / 1e6
    lines = [
        Line(f"device-{device}", frequencies_mhz, decibels(abs(shape) ** 2), marked=False)
        for device, shape in list(shapes.items())[:SHOWN_RESPONSES]
    ]
    return Chart("response", "The channel's frequency response", "Frequency (MHz)", "Gain (dB)", lines)


def _delays(shapes: np.ndarray, ofdm: Ofdm) -> Picture:
    """The mean of ``|IFFT(w·H)|²`` over ``[links, subcarriers]``. The Hann window w keeps the side lobes down."""
    size = OVERSAMPLING * ofdm.fft_size
    bins = np.zeros((len(shapes), size), complex)
    subcarriers = np.rint(ofdm.frequencies.numpy() * ofdm.fft_size).astype(int)
    bins[:, subcarriers] = shapes * np.hanning(ofdm.subcarriers + 2)[1:-1]
    early = round(EARLY_SHARE * size)
    profile = np.roll((abs(np.fft.ifft(bins)) ** 2).mean(0), early)
    profile_db = decibels(profile / profile.max())
    delays_us = (np.arange(size) - early) / OVERSAMPLING / ofdm.sample_rate * 1e6
    title = f"Power against delay, over {wording.counted(len(shapes), 'link')}"
    rows = [("Delay (µs)", "Power (dB)"), *zip(delays_us, profile_db, strict=True)]
    return Picture("delays", title, partial(_draw_delays, delays_us, profile_db, ofdm), rows)


def _draw_delays(delays_us: np.ndarray, profile_db: np.ndarray, ofdm: Ofdm, axes: Axes) -> None:
    """The receiver's window starts a quarter of the prefix early."""
    early = ofdm.cyclic_prefix // 4
    covered_us = np.array([-early, ofdm.cyclic_prefix - early]) / ofdm.sample_rate * 1e6
    axes.axvspan(*covered_us, color=COLOURS[2], alpha=0.12, linewidth=0, label="Within the cyclic prefix")
    axes.plot(delays_us, profile_db, color=COLOURS[0])
    shown = np.concatenate([covered_us, delays_us[profile_db > -PROFILE_RANGE_DB]])
    margin = 0.1 * np.ptp(shown)
    axes.set(xlim=(shown.min() - margin, shown.max() + margin), ylim=(-PROFILE_RANGE_DB, 2))
    axes.set(xlabel="Delay (µs)", ylabel="Power (dB)")
    axes.legend(fontsize=8, loc="upper right")
    axes.grid(alpha=0.25)
