"""A device's sense of the server's time and carrier, kept from beacon to beacon."""

import cmath
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from airfed.phy import sync
from airfed.phy.arrays import energy_of
from airfed.phy.calibration import Downlink
from airfed.phy.filtering import rotation
from airfed.phy.frame import Frame
from airfed.phy.ofdm import phase_step
from airfed.phy.pilots import known_symbol
from airfed.phy.resampling import resample
from airfed.phy.setup import Setup
from airfed.phy.stream import reader

TIMING_JITTER = 2
"""Samples by which fading and noise move a beacon's mean delay."""
LONGEST_REACH = 8
"""A clock's measured rate is trusted for this many times the span over which it was measured."""
LONGEST_BASELINE = 20.0
"""Seconds. A crystal's rate changes with its temperature, so older beacons are forgotten."""
WIDEST_SEARCH = 2**20
RECEIVE_MARGIN = 32
"""Samples on each side of a burst that resampling it needs."""
WANDER = 3e-9
"""The relative offset between two crystals is taken to be a random walk, which goes so far in a second."""
TOLERANCE = 1.0
"""Samples by which a burst may be off before it is resampled."""
COHERENT_TOLERANCE = 0.005
"""The same with transmit CSI. It turns the band's edge by a hundredth of a radian."""


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """A beacon that was heard."""

    time: int
    """When it was sent, in samples of the server's clock."""
    shift: int
    """How many samples more the device's clock showed when its first path came."""
    delay: float = 0.0
    """Samples from then to the mean of its paths."""
    frequency: float = 0.0
    """The server's carrier less the device's, in cycles per sample, as this beacon and those before it show."""
    frequency_variance: float | None = None


class TrackerState(msgspec.Struct, frozen=True):
    first: Sighting | None = None
    latest: Sighting | None = None

    @property
    def baseline(self) -> int:
        """Samples from the first beacon to the latest."""
        return self.latest.time - self.first.time if self.first and self.latest else 0

    @property
    def gained(self) -> float:
        """Samples that the device's clock has gained over the baseline."""
        if self.first is None or self.latest is None:
            return 0.0
        return (self.latest.shift - self.first.shift) + (self.latest.delay - self.first.delay)


class ChannelChange(msgspec.Struct, array_like=True):
    """How far a downlink channel was from what the beacon before let the device expect."""

    lag: int
    """Samples between the two."""
    error: float
    """Over the channel's power. The measurements' own noise is taken off, so it can be negative."""
    noise: float
    """Over the channel's power: that of one measurement and of one resource element."""


class Span(NamedTuple):
    """In samples of the device's clock."""

    start: int
    samples: int


class Burst(NamedTuple):
    """As the device's radio must send it."""

    span: Span
    chunks: Iterable[Tensor]


@dataclass(frozen=True)
class _Measured:
    """The downlink channel that came with a beacon."""

    round: int
    gains: Tensor
    """``[subcarriers]``."""
    noise: float
    """The variance of each."""


class Tracker:
    """Until it has heard a beacon, and so always with oracle CSI, it corrects nothing."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.state = TrackerState()
        self.measured: _Measured | None = None
        self.change: ChannelChange | None = None
        """Between the latest two beacons, if both had pilots and were in one round."""

    def clock_rate(self, elapsed: int) -> float:
        """Samples that the device's clock gains for each of the server's, over so many after the latest beacon.

        It is the slope of the beacons' arrivals. While they span too little, it is the carrier's relative offset,
        which is the same where one crystal drives both.
        """
        latest = self.state.latest
        if latest is None:
            return 0.0
        if LONGEST_REACH * self.state.baseline > abs(elapsed):
            return self.state.gained / self.state.baseline
        return -latest.frequency * self.setup.ofdm.sample_rate / self.setup.ofdm.carrier

    def search(self, frame: Frame) -> Span:
        """Where to listen for a beacon. While the clock's rate is uncertain, the longer since the last, the wider."""
        expected = frame.window.start
        margin = self.setup.sync.search + self.setup.ofdm.cyclic_prefix
        if latest := self.state.latest:
            elapsed = frame.window.start - latest.time
            expected += latest.shift + round(self.clock_rate(elapsed) * elapsed)
            if elapsed > LONGEST_REACH * self.state.baseline:
                margin += min(math.ceil(2 * self.setup.sync.max_ppm * 1e-6 * elapsed), WIDEST_SEARCH)
        return Span(expected - margin, frame.length + 2 * margin)

    def hear(self, frame: Frame, start: int, samples: Tensor) -> bool:
        """Lock to the beacon in ``[samples]`` from the device's time ``start``, and measure the channel."""
        ofdm = self.setup.ofdm
        pilots_length = frame.length - frame.slot_symbols * ofdm.symbol_length
        lock = sync.find_beacon(samples[: len(samples) - pilots_length], self.setup)
        if lock is None:
            return False
        frequency, frequency_variance = self._carrier(lock, frame.window.start)
        burst = samples[lock.position : lock.position + frame.length]
        if frequency:
            burst = burst * rotation(-frequency, 0, frame.length)
        symbols = ofdm.demodulate(burst)
        beacon_gains = symbols[: frame.slot_symbols].mean(0) * known_symbol(ofdm.subcarriers, 1).conj()
        sighting = Sighting(
            time=frame.window.start,
            shift=start + lock.position - frame.window.start,
            delay=ofdm.mean_delay(phase_step(beacon_gains)),
            frequency=frequency,
            frequency_variance=frequency_variance,
        )
        measured = self._measure(frame, symbols[frame.slot_symbols :]) if pilots_length else None
        self.change = self._change(measured, sighting)
        self.measured = measured
        self.state = TrackerState(self._oldest(sighting), sighting)
        return True

    def _carrier(self, lock: sync.Lock, time: int) -> tuple[float, float]:
        """The offset and its variance, by a scalar Kalman filter. A beacon that contradicts it starts it afresh."""
        latest = self.state.latest
        variance = lock.frequency_error**2
        if latest is None or latest.frequency_variance is None:
            return lock.frequency, variance
        ofdm = self.setup.ofdm
        seconds = (time - latest.time) / ofdm.sample_rate
        prior_variance = latest.frequency_variance + (WANDER * ofdm.carrier / ofdm.sample_rate) ** 2 * seconds
        innovation = lock.frequency - latest.frequency
        if innovation**2 > 5**2 * (prior_variance + variance):
            return lock.frequency, variance
        gain = prior_variance / (prior_variance + variance)
        return sync.unless_noise(latest.frequency + gain * innovation, lock.frequency_error), gain * variance

    def _measure(self, frame: Frame, received: Tensor) -> _Measured:
        """Least squares over the ``[symbols, subcarriers]`` of the downlink pilots."""
        count, subcarriers = received.shape
        each = received * sync.downlink_pilots(subcarriers, count).conj() / math.sqrt(self.setup.power)
        gains = each.mean(0)
        noise = energy_of(each - gains) / (subcarriers * (count - 1) * count)
        return _Measured(frame.window.round, gains, noise)

    def _change(self, now: _Measured | None, sighting: Sighting) -> ChannelChange | None:
        before = self.measured
        previous = self.state.latest
        if not (now and before and previous and before.round == now.round):
            return None
        lag = sighting.time - previous.time
        window_moved = sighting.shift - previous.shift
        delay = self.clock_rate(lag) * lag - window_moved
        turn = cmath.exp(2j * math.pi * previous.frequency * (lag + window_moved))
        expected = before.gains * self.setup.ofdm.delay(delay) * turn
        power = (energy_of(now.gains) + energy_of(before.gains)) / (2 * len(expected))
        error = energy_of(now.gains - expected) / len(expected) - now.noise - before.noise
        noise = now.noise * (1 + self.setup.sync.beacon_symbols)
        return ChannelChange(lag, error / power, noise / power)

    def _oldest(self, latest: Sighting) -> Sighting:
        """The beacon from which the rate is measured. When it is too old, a point half way takes its place."""
        first = self.state.first
        if first is None:
            return latest
        if latest.time - first.time <= LONGEST_BASELINE * self.setup.ofdm.sample_rate:
            return first
        shift, odd = divmod(first.shift + latest.shift, 2)
        return Sighting((first.time + latest.time) // 2, shift, (first.delay + latest.delay + odd) / 2)

    def downlink(self, advance: int) -> Downlink:
        """The channel that came with the latest beacon, for a burst that is sent ``advance`` samples early."""
        assert self.measured and self.state.latest
        return Downlink.retimed(self.measured.gains, self.state.latest.shift, advance, self.setup.ofdm)

    def listening_for(self, time: int, length: int) -> Span:
        """Where to listen for ``length`` samples that the server sends from its sample ``time``."""
        if self.state.latest is None:
            return Span(time, length)
        start, rate = self._arrival(time, length)
        return Span(math.floor(start) - RECEIVE_MARGIN, math.ceil(length * (1 + rate)) + 2 * RECEIVE_MARGIN)

    def retimed(self, time: int, length: int, samples: Tensor) -> Tensor:
        """What was heard in `listening_for`, on the server's clock and carrier: ``[length]``."""
        beacon = self.state.latest
        if beacon is None:
            return samples
        start, rate = self._arrival(time, length)
        derotated = reader([samples * rotation(-beacon.frequency, 0, len(samples))])
        return torch.cat(list(resample(derotated, -(RECEIVE_MARGIN + start % 1), -rate, length)))

    def _arrival(self, time: int, length: int) -> tuple[float, float]:
        """The device's time at the server's sample ``time``, and its `clock_rate` from there on."""
        beacon = self.state.latest
        assert beacon
        rate = self.clock_rate(time + length - beacon.time)
        return time + beacon.shift + rate * (time - beacon.time), rate

    def noise_power(self) -> float:
        """Per resource element, as the pilots of the latest beacon show it."""
        assert self.measured
        return self.measured.noise * self.setup.sync.beacon_symbols * self.setup.power

    def corrected(self, time: int, length: int, advance: int, chunks: Iterable[Tensor]) -> Burst:
        """Put a burst of ``length`` samples, due at the server's sample ``time``, on the device's clock and carrier.

        The server's sample t is the device's ``t + shift + rate·(t - beacon)``, so the burst is resampled to that, and
        multiplied by ``exp(2πj·frequency·t)`` with t counted from the beacon.
        """
        beacon = self.state.latest
        if beacon is None:
            return Burst(Span(time, length), chunks)
        rate = self.clock_rate(time + length - beacon.time)
        gained = rate * (time - beacon.time)
        whole = round(gained)
        fraction = gained - whole
        tolerance = COHERENT_TOLERANCE if self.measured else TOLERANCE
        if max(abs(fraction), abs(fraction + rate * length)) > tolerance:
            length = math.ceil(length * (1 + rate)) + 1
            chunks = resample(reader(chunks), fraction, rate, length)
        since_beacon = time - beacon.time + whole - advance
        if beacon.frequency:
            chunks = _rotated(chunks, beacon.frequency, since_beacon)
        return Burst(Span(beacon.time + beacon.shift + since_beacon, length), chunks)


def _rotated(chunks: Iterable[Tensor], frequency: float, time: int) -> Iterator[Tensor]:
    for chunk in chunks:
        yield chunk * rotation(frequency, time, len(chunk))
        time += len(chunk)
