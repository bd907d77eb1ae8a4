"""When each window of a round takes place, and how much air they use."""

import math
from collections.abc import Sequence

from airfed.phy import ranging
from airfed.phy.frame import Frame
from airfed.phy.setup import Setup
from airfed.phy.window import Csi, Purpose, Window
from airfed.results.checkpoint import Clock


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

    def samples(self, seconds: float) -> int:
        return math.ceil(seconds * self.sample_rate - 1e-6)

    def begin(self, round_: int) -> None:
        self.round = round_
        self.windows = 0
        self.uplink_samples = 0
        self.downlink_samples = 0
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

    def book(self, window: Window) -> None:
        length = Frame(self.setup, window).length
        self.now = window.start + length
        self.last_window_end = self.now
        if window.purpose == "beacon":
            self.downlink_samples += length
        else:
            self.uplink_samples += length
