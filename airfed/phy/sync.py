"""The server's beacon, and how a device takes its timing and carrier from it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from airfed.phy.arrays import energy_of, power_of
from airfed.phy.filtering import rotation
from airfed.phy.frame import known_symbol
from airfed.phy.ofdm import Ofdm
from airfed.phy.setup import Setup

DETECTION = 25.0
"""How far the matched filter's peak must stand above noise. Noise alone gets there about once in 10^6 searches."""


@dataclass(frozen=True)
class Lock:
    """A beacon that was found."""

    position: int
    """Of its earliest strong path, in the samples searched."""
    frequency: float
    """Its carrier offset in cycles per sample; zero if that is within the measurement's own noise."""


def beacon(ofdm: Ofdm, repeats: int) -> Tensor:
    """One known symbol sent several times, at unit power."""
    return ofdm.modulate(known_symbol(ofdm.subcarriers, 1)[None]).repeat(repeats)


@lru_cache(maxsize=2)
def downlink_pilots(subcarriers: int, count: int) -> Tensor:
    """Symbols that all differ, so that they cannot be taken for the beacon."""
    return torch.stack([known_symbol(subcarriers, 2 + index) for index in range(count)])


@torch.inference_mode()
def find_beacon(samples: Tensor, setup: Setup) -> Lock | None:
    """Search for the beacon in time and frequency.

    Its repetition gives a coarse position and the fraction of the carrier offset at a cost that is linear in the
    search. A matched filter around that position then settles the offset's whole part and the exact timing.
    """
    ofdm, repeats = setup.ofdm, setup.sync.beacon_symbols
    period, length = ofdm.symbol_length, repeats * ofdm.symbol_length
    samples = samples - samples.mean()  # A DC offset repeats too.
    step = max(1, period // 8)
    products = samples[period:] * samples[:-period].conj_physical()
    sums = products[: len(products) // step * step].view(-1, step).sum(1)
    matches = sums.unfold(0, min((length - period) // step, len(sums)), 1).sum(1)
    coarse = int(power_of(matches).argmax())
    fraction = matches[coarse].angle().item() / (2 * math.pi * period)

    first = max(0, min(coarse * step - period, len(samples) - length))
    near = samples[first : first + length + 2 * period]
    whole = math.ceil(setup.sync.max_ppm * 1e-6 * ofdm.carrier / ofdm.sample_rate * period)
    filters = _matched_filters(ofdm, repeats, min(whole, period // 2))
    near = near * rotation(-fraction, 0, len(near))
    spectrum = torch.fft.fft(near, filters.shape[1])
    scores = power_of(torch.fft.ifft(filters * spectrum)[:, : len(near) - length + 1])
    guess, peak = divmod(int(scores.argmax()), scores.shape[1])
    profile, found = scores[guess], near[peak : peak + length]
    if not (top := profile[peak].item()) > DETECTION * energy_of(found):
        return None
    earliest = max(0, peak - ofdm.cyclic_prefix // 2)
    position = earliest + [score >= top / 4 for score in profile[earliest : peak + 1].tolist()].index(True)
    frequency = _refine(found, fraction + (guess - len(filters) // 2) / period, ofdm)
    return Lock(first + position, frequency)


@lru_cache(maxsize=2)
def _matched_filters(ofdm: Ofdm, repeats: int, whole: int) -> Tensor:
    """The beacon's conjugate spectrum at each whole carrier offset, scaled so that noise scores its own energy."""
    period, reference = ofdm.symbol_length, beacon(ofdm, repeats)
    shifted = torch.stack([reference * rotation(n / period, 0, len(reference)) for n in range(-whole, whole + 1)])
    size = 1 << (len(reference) + 2 * period - 1).bit_length()
    return torch.fft.fft(shifted * math.sqrt(len(reference) / energy_of(reference)), size).conj_physical()


def _refine(found: Tensor, frequency: float, ofdm: Ofdm) -> float:
    """Fit the phase that the repeats still gain. A whole offset turns each of them alike, and so does not matter."""
    repeats = found.view(-1, ofdm.symbol_length).narrow(1, ofdm.cyclic_prefix * 3 // 4, ofdm.fft_size)
    mean = repeats.sum(0) / len(repeats)
    phases = (repeats * mean.conj_physical()).sum(1).angle().tolist()
    steps = [index - (len(phases) - 1) / 2 for index in range(len(phases))]
    radians, leverage = 2 * math.pi * ofdm.symbol_length, sum(step**2 for step in steps)
    frequency += sum(phase * step for phase, step in zip(phases, steps, strict=True)) / leverage / radians
    noise = energy_of(repeats - mean) / (repeats.numel() - ofdm.fft_size)
    error = math.sqrt(noise / (2 * energy_of(mean) * leverage)) / radians
    # Radios that share a reference clock have no offset, and correcting for noise would give them one.
    return frequency if abs(frequency) > 4 * error else 0.0
