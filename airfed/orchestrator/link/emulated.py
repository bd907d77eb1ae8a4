"""The emulator's air. Its clock follows the schedule, and it knows the true channel."""

from typing import Any

from torch import Tensor

from airfed.nodes.emulator import Carried, Survey, TransmitCsi
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.link.air import Air
from airfed.orchestrator.scenario import Scenario
from airfed.phy.window import Window
from airfed.results.checkpoint import Checkpoint


class EmulatedAir(Air):
    own_nodes = ("emulator",)
    repeatable = True
    chances = 1
    carried: Carried
    """How the last window went."""

    def __init__(self, scenario: Scenario, cluster: Cluster, checkpoint: Checkpoint) -> None:
        super().__init__(scenario, cluster, checkpoint)
        self.first_survey: Survey | None = None

    @staticmethod
    def check(scenario: Scenario, in_process: bool) -> None:
        scenario.check_air(scenario.scheme.csi)

    def survey(self, time: int) -> Survey:
        return self.cluster.ask("emulator", "survey", time)

    def transmit_csi(self, window: Window, calibrated_at: list[int]) -> TransmitCsi:
        return self.cluster.ask("emulator", "oracle", window, calibrated_at)

    def uplink_gains(self, window: Window) -> Tensor:
        return self.cluster.ask("emulator", "uplink_gains", window)

    def true_powers(self) -> list[float]:
        if self.carried.link_powers:
            return self.carried.link_powers
        self.first_survey = self.first_survey or self.survey(0)
        return self.first_survey.link_powers

    def _timed(self, window: Window) -> Window:
        return window

    def _carry(self, window: Window, first: list[Call], last: list[Call], precoders: Tensor | None) -> dict[str, Any]:
        calls = [*first, Call("emulator", "carry", (window, precoders)), *last, Call("emulator", "finish")]
        return self.cluster.call(calls, together=True)

    def _play(
        self, window: Window, first: list[Call], last: list[Call], precoders: Tensor | None = None
    ) -> dict[str, Any]:
        results = super()._play(window, first, last, precoders)
        self.carried = results["emulator"]
        self.states.emulator = self.carried.state
        if self.carried.rejected:
            self.cluster.record("emulator", "rejected frames", str(self.carried.rejected))
        return results

    def _broken_streams(self) -> dict[str, str]:
        return self.carried.broken
