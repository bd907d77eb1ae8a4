"""Some values and samples of a run's latest round, as the report and the live page show them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airfed.results.state_file import read_state

SNAPSHOT_FILE = "glimpse.safetensors"
POWER_FLOOR = 1e-8
"""Relative to the peak. It keeps the logarithm of an empty subcarrier finite."""


class Spectrum(NamedTuple):
    frequencies_mhz: np.ndarray
    """From the carrier."""
    power_db: np.ndarray
    """Per subcarrier."""


@dataclass
class Snapshot:
    estimate: np.ndarray
    truth: np.ndarray
    samples: np.ndarray | None = None
    """The start of the payload at the server's first antenna."""
    noise_power: float | None = None

    def spectrum(self, ofdm: Mapping[str, Any]) -> Spectrum | None:
        """Welch's estimate, ``mean |FFT(w·x)|² / Σ w²``, with a Hann window w over segments that overlap by half."""
        size = ofdm["fft_size"]
        samples = self.samples
        if samples is None or len(samples) < size + ofdm["cyclic_prefix"] or not samples.any():
            return None
        window = np.hanning(size)
        segments = sliding_window_view(samples, size)[:: size // 2] * window
        power = (abs(np.fft.fft(segments)) ** 2).mean(0) / (window**2).sum()
        frequencies_mhz = np.fft.fftfreq(size, 1e6 / ofdm["sample_rate"])
        return Spectrum(np.fft.fftshift(frequencies_mhz), decibels(np.fft.fftshift(power)))


def read_snapshot(folder: Path) -> Snapshot | None:
    stored = read_state(folder / SNAPSHOT_FILE, "np", _revive)
    return Snapshot(**stored) if stored else None


def _revive(stored: Any, described: dict[str, Any]) -> Any:
    return stored.get_tensor(described["$tensor"]) if "$tensor" in described else described


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, POWER_FLOOR * np.nanmax(power)))


class LinkLevels(NamedTuple):
    name: str
    """With its unit."""
    values_db: np.ndarray


def link_levels(powers: np.ndarray, snapshot: Snapshot | None, transmit_power: float) -> LinkLevels:
    """Links' mean powers as their SNRs at full power, or as gains where the noise is not known."""
    gains_db = 10 * np.log10(np.where(powers > 0, powers, np.nan), dtype=np.float64)
    if snapshot is None or not snapshot.noise_power:
        return LinkLevels("Link gain (dB)", gains_db)
    return LinkLevels("Link SNR (dB)", gains_db + 10 * np.log10(transmit_power / snapshot.noise_power))
