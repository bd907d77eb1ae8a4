"""The air of one round of one trial: its schedule, and the gains that each window meets."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.core import rng
from airfed.orchestrator.link.schedule import Schedule
from airfed.orchestrator.symbols.deployment import Deployment, TrialState
from airfed.phy.arrays import power_of
from airfed.phy.channels.symbol_fading import Chance, Devices, rows_of
from airfed.phy.frame import Frame
from airfed.phy.symbol_layout import SymbolLayout
from airfed.phy.window import Window
from airfed.results.checkpoint import Clock


class Moment(NamedTuple):
    """When pilots meet the channel, in samples. As on waveforms, drift holds from their window's start."""

    window_start: int
    middle: int


class SymbolAir:
    """A window names its senders by their places, since only their number matters to its length."""

    def __init__(self, deployment: Deployment, state: TrialState, round_: int, chance: Chance) -> None:
        self.deployment = deployment
        self.scenario = deployment.scenario
        self.chance = chance
        self.schedule = Schedule(self.scenario, Clock(state.start, state.start))
        self.schedule.begin(round_)
        self.fading = deployment.medium.on_symbols(chance, state.fading)
        self.noise_power = self.scenario.channel.noise
        self.random = chance.generator("noise")
        self.interfering = chance.generator("interferers")
        interference = deployment.interference
        self.interferers_links = interference.links(self.interfering) if interference else None
        drift = deployment.drift
        # A cached method would make a cycle, and so keep the round's tensors until the next collection.
        self.drift_at = cache(lambda time: drift.gains(time, chance.trial) if drift else None)

    def layout(self, window: Window) -> SymbolLayout:
        return SymbolLayout(Frame(self.scenario, window), lambda: self.chance.generator("subcarriers"))

    def book(self, window: Window, factors: Tensor | None = None) -> Moment:
        """Count a window's air."""
        self.schedule.book(window, factors)
        return Moment(window.start, (window.start + self.schedule.now) // 2)

    def of_payload(self, layout: SymbolLayout) -> Callable[[Devices], Tensor]:
        """As `SymbolFading.of_payload`, with any drift."""
        faded = self.fading.of_payload(layout)
        drift = self.drift_at(layout.frame.window.start)
        if drift is None:
            return faded
        return lambda devices: faded(devices) * rows_of(drift.uplink, devices).view(-1, 1, 1, 1, 1)

    def uplink(self, moment: Moment, devices: Devices) -> Tensor:
        """``[devices, antennas, subcarriers]``."""
        gains = self.fading.at(moment.middle, devices).expand(-1, -1, self.scenario.ofdm.subcarriers)
        drift = self.drift_at(moment.window_start)
        return gains * rows_of(drift.uplink, devices)[:, None, None] if drift else gains

    def downlink(self, moment: Moment, devices: Devices) -> Tensor:
        """From the first antenna, ``[devices, subcarriers]``."""
        gains = self.fading.at(moment.middle, devices)[:, 0].expand(-1, self.scenario.ofdm.subcarriers)
        drift = self.drift_at(moment.window_start)
        return gains * rows_of(drift.downlink, devices)[:, None] if drift else gains

    def outdated(self, time: int, devices: Devices) -> Tensor | None:
        """What an oracle with an age knows of a payload at that time, ``[devices, antennas, subcarriers]``."""
        if self.scenario.csi_age is None:
            return None
        gains = self.fading.at(time - self.schedule.samples(self.scenario.csi_age), devices)
        drift = self.drift_at(time)
        return gains * rows_of(drift.uplink, devices)[:, None, None] if drift else gains

    def interfered(self, grid: Tensor, layout: SymbolLayout) -> Tensor:
        interference = self.deployment.interference
        if interference is None or self.interferers_links is None:
            return grid
        return grid + interference.on_grid(self.interferers_links, layout, self.interfering)

    def covariance(self) -> Tensor:
        """As `Emulator.covariance`."""
        covariance = self.noise_power * torch.eye(self.scenario.antennas, dtype=torch.complex128)
        interference = self.deployment.interference
        if interference is None or self.interferers_links is None:
            return covariance
        return covariance + interference.covariance(self.interferers_links)

    def true_powers(self, time: int, devices: Devices) -> Tensor:
        """The links' mean powers, ``[devices]``; NaN where that cannot be told from the fading."""
        return self.drifted(rows_of(self.deployment.medium.true_powers(time), devices), time, devices)

    def drifted(self, powers: Tensor, time: int, devices: Devices) -> Tensor:
        drift = self.drift_at(time)
        return powers * power_of(rows_of(drift.uplink, devices)) if drift else powers

    def noise(self, shape: tuple[int, ...], pilots: int) -> Tensor:
        """That of a channel's estimate from so many pilots."""
        return rng.complex_normal(shape, self.random, self.noise_power / (pilots * self.scenario.power))

    def gaussian(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape, generator=self.random)
