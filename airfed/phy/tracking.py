"""A device's sense of the server's time and carrier, kept from beacon to beacon."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from torch import Tensor

from airfed.phy import sync
from airfed.phy.calibration import Downlink
from airfed.phy.filtering import rotation
from airfed.phy.frame import Frame
from airfed.phy.setup import Setup

LEAST_BASELINE = 4
"""Multipath moves a beacon by a few samples, so a clock's rate is trusted only if it was measured over this many times
the span for which it is needed."""


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """A beacon that was heard."""

    time: int
    """When it was sent, in samples of the server's clock."""
    shift: int
    """How many samples more the device's clock then showed."""


class TrackerState(msgspec.Struct, frozen=True):
    first: Sighting | None = None
    latest: Sighting | None = None


class Span(NamedTuple):
    """In samples of the device's clock."""

    start: int
    samples: int


class Tracker:
    """Until it has heard a beacon, and so always with oracle CSI, it corrects nothing."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.state = TrackerState()
        self.frequency = 0.0
        """The server's carrier less the device's, in cycles per sample."""
        self.downlink_gains: Tensor | None = None
        """``[subcarriers]``, if pilots followed the latest beacon."""

    def shift(self, time: int) -> int:
        """The device's clock less the server's, at one of the server's times. It goes on from the latest beacon."""
        first = self.state.first
        latest = self.state.latest
        if first is None or latest is None:
            return 0
        baseline = latest.time - first.time
        elapsed = time - latest.time
        if not baseline > LEAST_BASELINE * elapsed > 0:
            return latest.shift
        return latest.shift + round((latest.shift - first.shift) * elapsed / baseline)

    def search(self, frame: Frame) -> Span:
        """Where to listen for a beacon."""
        margin = self.setup.sync.search + self.setup.ofdm.cyclic_prefix
        expected = frame.window.start + self.shift(frame.window.start)
        return Span(expected - margin, frame.length + 2 * margin)

    def hear(self, frame: Frame, samples: Tensor) -> bool:
        """Lock to the beacon in the samples that `search` asked for, and measure the channel if pilots follow it."""
        window = frame.window
        beacon_length = frame.slot_symbols * self.setup.ofdm.symbol_length
        pilots_length = frame.length - beacon_length
        lock = sync.find_beacon(samples[: len(samples) - pilots_length], self.setup)
        if lock is None:
            return False
        heard_at = self.search(frame).start + lock.position
        sighting = Sighting(window.start, heard_at - window.start)
        self.state = TrackerState(first=self.state.first or sighting, latest=sighting)
        self.frequency = lock.frequency
        self.downlink_gains = None
        if pilots_length:
            self.downlink_gains = self._measure(frame, samples[lock.position : lock.position + frame.length])
        return True

    def _measure(self, frame: Frame, burst: Tensor) -> Tensor:
        """Least squares over the pilots of a beacon's ``[samples]``."""
        ofdm = self.setup.ofdm
        symbols = ofdm.demodulate(burst * rotation(-self.frequency, 0, frame.length))
        received = symbols[frame.slot_symbols :]
        sent = sync.downlink_pilots(ofdm.subcarriers, len(received))
        return (received * sent.conj()).mean(0) / math.sqrt(self.setup.power)

    def downlink(self, advance: int) -> Downlink:
        """The channel that came with the latest beacon, for a burst that is sent ``advance`` samples early."""
        assert self.downlink_gains is not None and self.state.latest
        return Downlink.retimed(self.downlink_gains, self.state.latest.shift, advance, self.setup.ofdm)

    def burst_start(self, time: int, advance: int) -> int:
        """When, on the device's clock, to start a burst that is due at the server's ``time``."""
        if self.state.latest is None:
            return time
        if self.downlink_gains is None:
            return time + self.shift(time) - advance
        # A coherent burst keeps the timing that its channel was measured with.
        return time + self.state.latest.shift - advance

    def on_servers_carrier(self, start: int, chunks: Iterable[Tensor]) -> Iterable[Tensor]:
        """A burst from the device's time ``start``, times ``exp(2πj·frequency·t)`` with t counted from the beacon."""
        latest = self.state.latest
        if latest is None or not self.frequency:
            return chunks
        return self._rotated(chunks, start - (latest.time + latest.shift))

    def _rotated(self, chunks: Iterable[Tensor], since_beacon: int) -> Iterator[Tensor]:
        for chunk in chunks:
            yield chunk * rotation(self.frequency, since_beacon, len(chunk))
            since_beacon += len(chunk)
