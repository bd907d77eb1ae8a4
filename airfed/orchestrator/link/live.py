"""The real air. The radios' clocks run on, so each window is announced ahead, and nobody knows the true channel."""

from typing import Any

import msgspec
from torch import Tensor

from airfed.core.errors import InputError
from airfed.nodes.emulator import TransmitCsi
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.link.air import Air
from airfed.orchestrator.scenario import Scenario
from airfed.phy.tracking import TrackerState
from airfed.phy.window import Window

NO_ORACLE = "csi: only the emulator has an oracle; on real radios set csi: estimated"


class LiveAir(Air):
    own_nodes = ()
    repeatable = False

    @staticmethod
    def check(scenario: Scenario, in_process: bool) -> None:
        if scenario.csi == "oracle":
            raise InputError(NO_ORACLE)
        if in_process:
            raise InputError("real radios run in real time, and need a process each; leave out --in-process")

    def survey(self, time: int) -> None:
        return None

    def transmit_csi(self, window: Window, calibrated_at: list[int]) -> TransmitCsi:
        raise InputError(NO_ORACLE)

    def true_powers(self) -> None:
        return None

    def admit(self, newcomers: list[str]) -> None:
        """A radio that was reopened has a new clock, and must find the beacon anew."""
        devices = self.states.devices
        for name in devices.keys() & newcomers:
            devices[name] = msgspec.structs.replace(devices[name], tracker=TrackerState())
        super().admit(newcomers)

    def _timed(self, window: Window) -> Window:
        wait = self.schedule.samples(self.scenario.radio.lead_time or 0)
        if window.index:  # Only the gap since the last window counts, because the clocks may have been set since.
            wait = max(wait, window.start - self.schedule.last_window_end)
        return msgspec.structs.replace(window, start=self.cluster.ask("server", "now") + wait)

    def _carry(self, window: Window, first: list[Call], last: list[Call], precoders: Tensor | None) -> dict[str, Any]:
        return self.cluster.call(first + last)
