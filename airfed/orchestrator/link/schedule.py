"""When each window of a round takes place, and how much air they use."""

import math
from collections.abc import Sequence

from torch import Tensor

from airfed.core.batching import Number
from airfed.phy import ranging
from airfed.phy.arrays import energy_of
from airfed.phy.frame import Frame
from airfed.phy.setup import Setup
from airfed.phy.window import Csi, Purpose, Window
from airfed.results.checkpoint import Clock

ELEMENTS_PER_ANTENNA = 64
"""A combiner from a covariance that is measured on so many loses less than 0.1 dB."""


class Schedule:
    """Times are in samples of the server's clock."""

    def __init__(self, setup: Setup, clock: Clock) -> None:
        self.setup = setup
        self.sample_rate = setup.ofdm.sample_rate
        self.now = clock.now
        self.next_round = clock.next_round
        self.last_window_end = 0

    @property
    def clock(self) -> Clock:
        return Clock(self.now, self.next_round)

    @property
    def downlink_samples(self) -> int:
        return sum(frame.length for frame in self.downlink_frames)

    def samples(self, seconds: float) -> int:
        return math.ceil(seconds * self.sample_rate - 1e-6)

    def begin(self, round_: int) -> None:
        self.round = round_
        self.windows = 0
        self.uplink_samples = 0
        self.downlink_frames: list[Frame] = []
        self.pilot_energy: Number = 0.0
        """That of all that the devices have sent besides their payloads' elements."""
        self.now = max(self.now, self.next_round)
        self.round_start = self.now
        self.next_round = self.now + self.samples(self.setup.round_interval)

    def wait(self, seconds: float) -> None:
        self.now += self.samples(seconds)

    def window(
        self,
        purpose: Purpose,
        devices: Sequence[int],
        slots: int,
        elements: int,
        turns: bool = False,
        csi: Csi = "none",
    ) -> Window:
        """The next window, at the earliest time that it could have. It takes no air until it is booked."""
        index = self.windows
        self.windows += 1
        if index:
            self.wait(self.setup.sync.turnaround)
        return Window(self.round, index, purpose, self.now, tuple(devices), slots, elements, turns, csi)

    def beacon(self, devices: Sequence[int], pilots: bool) -> Window:
        """The next window, for the beacon and any downlink pilots after it."""
        slots = 2 if pilots else 1
        return self.window("beacon", devices, slots, self.setup.sync.beacon_symbols * self.setup.ofdm.subcarriers)

    def pilots(self, purpose: Purpose, devices: Sequence[int], symbols: int) -> Window:
        """The next window, in which the devices send so many pilots in turn."""
        return self.window(purpose, devices, symbols, self.setup.ofdm.subcarriers, turns=True)

    def ranging(self, devices: Sequence[int]) -> Window:
        elements = ranging.turn_symbols(self.setup) * self.setup.ofdm.subcarriers
        return self.window("ranging", devices, 1, elements, turns=True)

    def model(self, devices: Sequence[int], elements: int) -> Window:
        """The next window, for a segment of the model. With estimated CSI it has the pilots of one channel."""
        return self.window("model", devices, 1, elements, csi="sum")

    def silence(self) -> Window:
        """The next window, in which nobody sends. It has enough elements for the antennas' covariance."""
        subcarriers = self.setup.ofdm.subcarriers
        symbols = math.ceil(ELEMENTS_PER_ANTENNA * self.setup.antennas / subcarriers)
        return self.window("silence", (), symbols, subcarriers)

    def book(self, window: Window, precoders: Tensor | None = None) -> None:
        """Count a window's air. Any ``[senders, subcarriers or 1]`` precoders scale its pilots too."""
        frame = Frame(self.setup, window)
        self.now = window.start + frame.length
        self.last_window_end = self.now
        if window.is_downlink:
            self.downlink_frames.append(frame)
            return
        self.uplink_samples += frame.length
        if symbols := self._pilot_symbols(frame):
            senders = len(window.devices) if precoders is None else energy_of(precoders[:, 0])
            self.pilot_energy = self.pilot_energy + senders * symbols * self.setup.ofdm.subcarriers * self.setup.power

    def _pilot_symbols(self, frame: Frame) -> int:
        """Those of each sender."""
        if frame.window.purpose == "payload":
            return frame.window.slots * frame.pilots.groups if frame.pilots else 0
        return self.setup.sync.beacon_symbols if frame.window.purpose == "ranging" else frame.burst_symbols
