"""Measuring a link's timing advance, however far beyond the cyclic prefix it lies.

A device that times its burst from the beacon is late by the way there and back: the air, and both radios' filters. So
each in turn sends a preamble of its own between two stretches of silence, and the server's matched filter finds it.
"""

import math

import msgspec
import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.arrays import energy_of, power_of
from airfed.phy.filtering import next_power_of_two
from airfed.phy.frame import Frame
from airfed.phy.setup import Setup
from airfed.phy.sync import DETECTION, earliest_path

MOST_ANTENNAS = 4
"""More would find the same delay."""
TAPS_BEFORE = 8
TAPS = 40
"""The length of a measured impulse response, of which `TAPS_BEFORE` come before its earliest strong path."""


class Ranged(msgspec.Struct, array_like=True):
    """A preamble that was found."""

    lateness: int
    """Of its earliest strong path, in samples."""
    taps: Tensor
    """The shape of the impulse response, ``[antennas, TAPS]``, with that path at `TAPS_BEFORE`."""


def turn_symbols(setup: Setup) -> int:
    return setup.sync.beacon_symbols + 2 * _guard_symbols(setup)


def _guard_symbols(setup: Setup) -> int:
    return math.ceil(setup.sync.max_advance / setup.ofdm.symbol_length)


def _preamble(setup: Setup, device: int) -> Tensor:
    """As long as the beacon, but without repetition and unlike any other device's. ``[samples]`` at unit power."""
    symbols = setup.sync.beacon_symbols
    phasors = rng.phasors(symbols * setup.ofdm.subcarriers, rng.generator(0, "ranging", device))
    return setup.ofdm.modulate(phasors.view(symbols, -1))


def burst(setup: Setup, device: int) -> Tensor:
    """A device's whole turn, ``[samples]``."""
    guard = _guard_symbols(setup) * setup.ofdm.symbol_length
    return torch.nn.functional.pad(_preamble(setup, device) * math.sqrt(setup.power), (guard, guard))


def measure(frame: Frame, samples: Tensor) -> list[Ranged | None]:
    """Find each device's preamble in ``[antennas, samples]`` that end with the window, and may begin before it.

    One that is not within its turn is looked for in all the samples, so that its fault can be named.
    """
    setup = frame.setup
    samples = samples[:MOST_ANTENNAS]
    samples = samples - samples.mean(1, keepdim=True)
    guard = _guard_symbols(setup) * setup.ofdm.symbol_length
    window_start = samples.shape[1] - frame.length
    results = []
    for turn, device in enumerate(frame.window.devices):
        first = window_start + turn * frame.burst_length
        preamble = _preamble(setup, device)
        own_turn = samples[:, first : first + frame.burst_length]
        ranged = _find(own_turn, preamble, guard, setup)
        if window_start and not ranged:
            ranged = _find(samples, preamble, first + guard, setup)
        results.append(ranged)
    return results


def _find(samples: Tensor, preamble: Tensor, expected: int, setup: Setup) -> Ranged | None:
    """The peak of ``Σ_a |Σ_t y[a, t + n]·x*[t]|²`` over n, if it stands out from the energy that lies under it."""
    # A preamble that is cut off must be found where it is, or the echo of its prefixes would pass for it.
    margin = setup.ofdm.symbol_length
    samples = torch.nn.functional.pad(samples, (margin, margin))
    size = next_power_of_two(samples.shape[1] + TAPS)
    matched = preamble * math.sqrt(len(preamble) / energy_of(preamble))  # So that noise scores its own energy.
    correlation = torch.fft.ifft(torch.fft.fft(samples, size) * torch.fft.fft(matched, size).conj_physical())
    profile = power_of(correlation[:, : samples.shape[1] - len(preamble) + 1]).sum(0)
    peak = int(profile.argmax())
    if not profile[peak].item() > DETECTION * energy_of(samples[:, peak : peak + len(preamble)]):
        return None
    position = earliest_path(profile, peak, setup.ofdm)
    around = (position - TAPS_BEFORE + torch.arange(TAPS)) % size
    return Ranged(position - margin - expected, correlation[:, around])
