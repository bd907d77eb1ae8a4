"""Sparing each repeat most of a calibration that would take as long as dozens of rounds.

With estimated CSI on a moving channel, each of its pilots has a window and a beacon of its own. The repeats send only a
few. What their few fades get wrong about a link is the same in every repeat, so the first finds the factor that gives
the power that the run measured, and all apply it. What a cause does to the pilots then still shows.
"""

from msgspec.structs import replace

from airfed.orchestrator.link.base import Link
from airfed.orchestrator.link.on_waveforms import OnWaveforms
from airfed.phy.calibration import Calibration
from airfed.studies.explain.past_run import PastRun
from airfed.studies.explain.updates import Updates

FADES = 8
LEAST_SNR = 3
"""On a weaker link, so few pilots would be measurably worse for the noise."""


class ShortCalibration:
    def __init__(self, run: PastRun) -> None:
        self.run = run
        self.factors: dict[tuple[int, int], float] = {}
        """By the round and the device."""

    @staticmethod
    def suits(run: PastRun, updates: Updates) -> bool:
        """Whether the run's calibration is slow, and has been sound."""
        scenario = run.scenario
        is_spread = scenario.fidelity == "waveform" and scenario.csi == "estimated" and scenario.pilot_spacing > 0
        if not is_spread or scenario.calibration.fades <= FADES or scenario.interferers or run.may_go_stale:
            return False
        least = LEAST_SNR * scenario.channel.noise / scenario.power
        rounds = updates.rounds.items()
        return all((run.calibrated_powers[number - 1, list(own.vectors)] > least).all() for number, own in rounds)

    @property
    def keys(self) -> Calibration:
        """The pilots span as long a time, over which the devices measure their clocks."""
        scenario = self.run.scenario
        spacing = scenario.pilot_spacing * (scenario.calibration.fades - 1) / (FADES - 1)
        return Calibration(interval=scenario.calibration.interval, fades=FADES, spacing=spacing)

    def correct(self, link: Link, rounds: dict[int, list[int]]) -> None:
        """After a calibration, given the devices of each round that follows it."""
        assert isinstance(link, OnWaveforms)
        sounder = link.sounder
        round_of = {device: number for number, devices in rounds.items() for device in devices}
        for device, number in round_of.items():
            if sounder.estimated and sounder.calibrated[device]:
                own = sounder.links[device]
                in_run = float(self.run.calibrated_powers[number - 1, device])
                factor = self.factors.setdefault((number, device), in_run / own.power)
                sounder.links[device] = replace(own, power=own.power * factor)
