"""A device's sense of the server's time and carrier, kept from beacon to beacon."""

import math
from collections.abc import Iterable, Iterator

from torch import Tensor

from airfed.phy import sync
from airfed.phy.arrays import energy_of
from airfed.phy.filtering import rotation
from airfed.phy.frame import Frame
from airfed.phy.setup import Setup, State


class Tracker:
    """Until it has heard a beacon, and so always with oracle CSI, it corrects nothing."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.state: State = {}
        """The first and the latest beacon: when each was sent, and how much later the device's clock saw it."""
        self.frequency = 0.0
        self.downlink: Tensor | None = None

    def shift(self, time: int) -> int:
        """The device's clock less the server's, at one of the server's times."""
        if not self.state:
            return 0
        (first, first_shift), (latest, shift) = self.state["first"], self.state["latest"]
        # Multipath moves a beacon by a few samples, so a clock's rate is trusted only over a long baseline.
        steady = latest - first > 4 * (time - latest) > 0
        return shift + (round((shift - first_shift) * (time - latest) / (latest - first)) if steady else 0)

    def search(self, frame: Frame) -> tuple[int, int]:
        """Where to listen for a beacon: the start and the count."""
        margin = self.setup.sync.search + self.setup.ofdm.cyclic_prefix
        return frame.window.start + self.shift(frame.window.start) - margin, frame.length + 2 * margin

    def hear(self, frame: Frame, samples: Tensor) -> bool:
        """Lock to the beacon in the samples that `search` asked for, and measure the channel if pilots follow it."""
        window, ofdm = frame.window, self.setup.ofdm
        lock = sync.find_beacon(
            samples[: len(samples) - frame.length + frame.slot_symbols * ofdm.symbol_length], self.setup
        )
        if lock is None:
            return False
        seen = [window.start, self.search(frame)[0] + lock.position - window.start]
        self.state, self.frequency = {"first": self.state.get("first", seen), "latest": seen}, lock.frequency
        self.downlink = None
        if window.slots > 1:
            burst = samples[lock.position : lock.position + frame.length] * rotation(-lock.frequency, 0, frame.length)
            pilots = ofdm.demodulate(burst)[frame.slot_symbols :]
            self.downlink = (pilots * sync.downlink_pilots(ofdm.subcarriers, len(pilots)).conj()).mean(0) / math.sqrt(
                self.setup.power
            )
        return True

    def uplink_shape(self, advance: int) -> tuple[Tensor, float]:
        """The uplink's gains at unit RMS, but for a factor and a delay that calibration measures; and their RMS.

        A timing error delays the downlink and the uplink in opposite senses, so the device takes out both its shifts.
        """
        assert self.downlink is not None
        level = math.sqrt(energy_of(self.downlink) / len(self.downlink))
        delay = (2 * self.state["latest"][1] - advance) % self.setup.ofdm.fft_size
        return self.downlink * self.setup.ofdm.delay(delay) / level, level

    def correct(self, start: int, advance: int, chunks: Iterable[Tensor]) -> tuple[int, Iterable[Tensor]]:
        """When to start a burst on the device's clock, and its samples with the carrier offset taken out."""
        if not self.state:
            return start, chunks
        # A coherent burst keeps the timing that its channel was measured with.
        start += (self.shift(start) if self.downlink is None else self.state["latest"][1]) - advance
        return start, self._rotated(chunks, start - sum(self.state["latest"])) if self.frequency else chunks

    def _rotated(self, chunks: Iterable[Tensor], since_beacon: int) -> Iterator[Tensor]:
        for chunk in chunks:
            yield chunk * rotation(self.frequency, since_beacon, len(chunk))
            since_beacon += len(chunk)
