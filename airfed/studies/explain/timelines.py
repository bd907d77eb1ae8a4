"""Taking an open link to any time of its run, without the rounds in between."""

from abc import ABC, abstractmethod

import torch
from msgspec.structs import replace

from airfed.nodes.emulator import Emulator
from airfed.orchestrator.cluster.in_process import InProcessCluster
from airfed.orchestrator.link.air import SpoiledError
from airfed.orchestrator.link.base import Link
from airfed.orchestrator.link.on_waveforms import OnWaveforms
from airfed.orchestrator.symbols.on_symbols import OnSymbols
from airfed.orchestrator.symbols.trial import TrialRound
from airfed.phy.channels.held import held
from airfed.phy.channels.medium import Medium
from airfed.results.checkpoint import Checkpoint

CALIBRATION_STREAMS = (1,)
"""A calibration on symbols would otherwise take the very draws that the payload of its round takes after it."""


class Timeline(ABC):
    """Times are in samples."""

    medium: Medium

    @abstractmethod
    def hold_channel(self) -> None:
        """Have it stand still within each round."""

    @abstractmethod
    def go_to(self, round_: int, time: int) -> None:
        """Have a round begin at that time, with the fading that it had in the run."""

    @abstractmethod
    def calibrate(self, round_: int, devices: list[int]) -> int:
        """Play only the calibration of the round that has been gone to, and give the time at which it ends."""


def timeline_of(link: Link, latest: Checkpoint) -> Timeline:
    """For a link in this process, and its run's ``latest`` checkpoint."""
    if isinstance(link, OnSymbols):
        return _OnSymbols(link, latest)
    assert isinstance(link, OnWaveforms)
    return _OnWaveforms(link, latest)


class _OnWaveforms(Timeline):
    def __init__(self, link: OnWaveforms, latest: Checkpoint) -> None:
        assert isinstance(link.cluster, InProcessCluster)
        emulator = link.cluster.nodes["emulator"]
        assert isinstance(emulator, Emulator)
        self.link = link
        self.latest = latest
        self.emulator = emulator
        self.medium = emulator.medium

    def hold_channel(self) -> None:
        self.medium = self.emulator.medium = held(self.medium)

    def go_to(self, round_: int, time: int) -> None:
        schedule = self.link.air.schedule
        schedule.now = schedule.next_round = time
        share = (round_ - 1) / max(self.latest.round, 1)
        self.medium.restore(self.medium.rewound(self.latest.nodes.emulator.medium, share))

    def calibrate(self, round_: int, devices: list[int]) -> int:
        """As in a run, it is tried again without any device that spoils it."""
        self.link.begin(round_, None)
        while devices:
            try:
                self.link.sounder.sound(devices, may_calibrate=True)
                break
            except SpoiledError as spoiled:
                devices = [device for device in devices if device not in (spoiled.devices or devices)]
        return self.link.air.schedule.now


class _OnSymbols(Timeline):
    def __init__(self, link: OnSymbols, latest: Checkpoint) -> None:
        self.link = link
        self.latest_fading = latest.symbols.get("fading")
        self.medium = link.deployment.medium

    def hold_channel(self) -> None:
        self.medium = self.link.deployment.medium = held(self.medium)

    def go_to(self, round_: int, time: int) -> None:
        """A time correlation goes on from the run's latest draw, as on waveforms."""
        self.link.state = replace(self.link.state, start=time, fading=self.latest_fading if round_ > 1 else None)

    def calibrate(self, round_: int, devices: list[int]) -> int:
        link = self.link
        playing = TrialRound(link.deployment, link.state, round_, torch.tensor(0), CALIBRATION_STREAMS, together=False)
        if ready := playing.sounder.calibrate(devices):
            playing.sounder.sound(ready)
        link.state = replace(link.state, links=playing.sounder.links)
        return playing.air.schedule.now
