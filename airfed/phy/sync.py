"""The server's beacon, and how a device takes its timing and carrier from it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from airfed.phy.arrays import energy_of, power_of
from airfed.phy.filtering import next_power_of_two, rotation
from airfed.phy.ofdm import Ofdm
from airfed.phy.pilots import known_symbol
from airfed.phy.setup import Setup

DETECTION = 25.0
"""How far the matched filter's peak must stand above noise. Noise alone gets there about once in 10^6 searches."""
SIGNIFICANCE = 5.0
"""Standard errors by which a carrier offset must differ from zero. Noise alone gets there about once in 10^6 beacons.
It must be so rare since one false offset can give a coherent sum a hundred times its usual error."""


@dataclass(frozen=True)
class Lock:
    """A beacon that was found."""

    position: int
    """Of its earliest strong path, in the samples searched."""
    frequency: float
    """Its carrier offset in cycles per sample; zero if that is within the measurement's own noise."""
    frequency_error: float = 0.0
    """That noise's standard deviation."""


def beacon(ofdm: Ofdm, repeats: int) -> Tensor:
    """One known symbol sent several times at unit power, ``[samples]``."""
    return _beacon_symbol(ofdm).repeat(repeats)


@lru_cache(maxsize=2)
def _beacon_symbol(ofdm: Ofdm) -> Tensor:
    return ofdm.modulate(known_symbol(ofdm.subcarriers, 1)[None])


@lru_cache(maxsize=2)
def downlink_pilots(subcarriers: int, count: int) -> Tensor:
    """``[count, subcarriers]``. They all differ, so that they cannot be taken for the beacon."""
    return torch.stack([known_symbol(subcarriers, 2 + index) for index in range(count)])


@torch.inference_mode()
def find_beacon(samples: Tensor, setup: Setup) -> Lock | None:
    """Search ``[samples]`` for the beacon in time and frequency.

    Its repetition gives a coarse position and the fraction of the carrier offset at a cost that is linear in the
    search. A matched filter around that position then settles the offset's whole part and the exact timing.
    """
    ofdm = setup.ofdm
    period = ofdm.symbol_length
    length = setup.sync.beacon_symbols * period
    samples = samples - samples.mean()  # A DC offset repeats too.
    coarse = _find_repetition(samples, period, length)

    first = max(0, min(coarse.position - period, len(samples) - length))
    near = samples[first : first + length + 2 * period]
    near = near * rotation(-coarse.frequency, 0, len(near))
    widest = math.ceil(setup.sync.max_ppm * 1e-6 * ofdm.carrier / ofdm.sample_rate * period)
    widest = min(widest, period // 2)
    filters = _matched_filters(ofdm, setup.sync.beacon_symbols, widest)
    spectrum = torch.fft.fft(near, filters.shape[1])
    scores = power_of(torch.fft.ifft(filters * spectrum)[:, : len(near) - length + 1])

    best_filter, peak = divmod(int(scores.argmax()), scores.shape[1])
    profile = scores[best_filter]
    found = near[peak : peak + length]
    if not profile[peak].item() > DETECTION * energy_of(found):
        return None
    frequency = coarse.frequency + (best_filter - widest) / period
    if slip := period * _symbols_missed(samples, first + peak, frequency, setup):
        found = samples[first + peak + slip :][:length] * rotation(-coarse.frequency, 0, length)
    correction, error = _remaining_offset(found, ofdm)
    return Lock(first + slip + earliest_path(profile, peak, ofdm), unless_noise(frequency + correction, error), error)


def _symbols_missed(samples: Tensor, position: int, frequency: float, setup: Setup) -> int:
    """By how many symbols the beacon lies later than ``position``: -1, 0 or 1.

    Its symbols are all alike, and a channel that turns while it lasts can favour a match that leaves out one end.
    """
    period = setup.ofdm.symbol_length
    repeats = setup.sync.beacon_symbols
    symbol = _beacon_symbol(setup.ofdm)
    if frequency:
        symbol = symbol * rotation(frequency, 0, period)

    def is_beacon(number: int) -> bool:
        start = position + number * period
        if not 0 <= start <= len(samples) - period:
            return False
        heard = samples[start : start + period]
        return abs(torch.vdot(symbol, heard).item()) ** 2 * period > DETECTION * energy_of(symbol) * energy_of(heard)

    if is_beacon(repeats) and not is_beacon(0):
        return 1
    return -1 if is_beacon(-1) and not is_beacon(repeats - 1) else 0


def _find_repetition(samples: Tensor, period: int, length: int) -> Lock:
    """The peak of ``Σ y[t + period]·y*[t]`` over a beacon's length. Its phase gives the offset modulo 1 / period."""
    step = max(1, period // 8)
    products = samples[period:] * samples[:-period].conj_physical()
    steps = len(products) // step
    sums = products[: steps * step].view(steps, step).sum(1)
    span = min((length - period) // step, steps)
    matches = sums.unfold(0, span, 1).sum(1)
    best = int(power_of(matches).argmax())
    return Lock(best * step, matches[best].angle().item() / (2 * math.pi * period))


@lru_cache(maxsize=2)
def _matched_filters(ofdm: Ofdm, repeats: int, widest: int) -> Tensor:
    """The beacon's conjugate spectrum at each whole carrier offset from ``-widest`` to ``widest`` cycles per symbol.

    They are ``[offsets, bins]``, and scaled so that noise scores its own energy.
    """
    period = ofdm.symbol_length
    reference = beacon(ofdm, repeats)
    offsets = range(-widest, widest + 1)
    shifted = torch.stack([reference * rotation(offset / period, 0, len(reference)) for offset in offsets])
    scale = math.sqrt(len(reference) / energy_of(reference))
    return torch.fft.fft(shifted * scale, next_power_of_two(len(reference) + 2 * period)).conj_physical()


def earliest_path(profile: Tensor, peak: int, ofdm: Ofdm) -> int:
    """The first of a ``[positions]`` power profile, up to half a prefix before its peak, that is within 6 dB of it."""
    first = max(0, peak - ofdm.cyclic_prefix // 2)
    scores = profile[first : peak + 1].tolist()
    return next(position for position, score in enumerate(scores, first) if score >= scores[-1] / 4)


def _remaining_offset(found: Tensor, ofdm: Ofdm) -> tuple[float, float]:
    """The offset that the phases of a beacon's ``[samples]`` still show, and its standard error: cycles per sample."""
    repeats = found.view(-1, ofdm.symbol_length).narrow(1, ofdm.cyclic_prefix * 3 // 4, ofdm.fft_size)
    mean = repeats.sum(0) / len(repeats)
    phases = (repeats * mean.conj_physical()).sum(1).angle().tolist()
    times = [index - (len(phases) - 1) / 2 for index in range(len(phases))]
    leverage = sum(time**2 for time in times)
    slope = sum(phase * time for phase, time in zip(phases, times, strict=True)) / leverage
    noise = energy_of(repeats - mean) / (repeats.numel() - ofdm.fft_size)
    slope_error = math.sqrt(noise / (2 * energy_of(mean) * leverage))

    # The mean holds each repeat's own noise, which matches it at phase zero. Only the signal's share of the mean's
    # energy turns with an offset, so in a fade the slope is too small by that share, which is itself a measurement.
    noise_share = noise * ofdm.fft_size / len(repeats) / energy_of(mean)
    share_error = noise_share / math.sqrt(ofdm.fft_size)
    signal_share = max(1 - noise_share, share_error)
    slope_error = math.hypot(slope_error, slope * share_error / signal_share)
    slope_per_frequency = 2 * math.pi * ofdm.symbol_length * signal_share
    return slope / slope_per_frequency, slope_error / slope_per_frequency


def unless_noise(frequency: float, standard_error: float) -> float:
    """Radios that share a reference clock have no offset, and correcting for noise would give them one."""
    return frequency if abs(frequency) > SIGNIFICANCE * standard_error else 0.0
