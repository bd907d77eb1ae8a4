"""A grid channel's gains without a waveform."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.arrays import added, power_of
from airfed.phy.channels.correlation import correlate
from airfed.phy.channels.fading import FadingModel
from airfed.phy.channels.symbol_fading import Chance, Devices, SymbolFading, rows_of
from airfed.phy.setup import Setup
from airfed.phy.symbol_layout import SymbolLayout

GAINS_AT_ONCE = 256
"""A calibration draws about so many for each link at a time."""


class GridSymbols(SymbolFading):
    """The law is that of `FadingProcess`, and the draws are others."""

    def __init__(
        self, model: FadingModel, amplitudes: Tensor, setup: Setup, chance: Chance, held: Tensor | None
    ) -> None:
        self.model = model
        self.correlation = model.correlation
        self.amplitudes = amplitudes
        self.setup = setup
        self.held = held
        self.random = chance.generator("fading")
        self.everyone = range(setup.devices)
        self.flat = model.correlation.frequency == 1
        self.independent = model.independent
        self.band = 1 if self.flat else setup.ofdm.subcarriers

    def of_payload(self, layout: SymbolLayout) -> Callable[[Devices], Tensor]:
        if self.model.coherence == "round":
            return lambda devices: layout.on_columns(rows_of(self._of_round, devices))[:, :, None]
        slots = layout.frame.window.slots
        draws = slots if self.model.coherence == "slot" else layout.frame.burst_symbols
        if self.correlation.time:
            gains = layout.on_columns(self._next(draws)).unflatten(2, (slots, -1))
            return lambda devices: rows_of(gains, devices)

        def drawn(devices: Devices) -> Tensor:
            if self.correlation.frequency:
                return layout.on_columns(self._fresh(devices, draws, self.band)).unflatten(2, (slots, -1))
            return self._fresh(devices, draws, layout.columns).unflatten(2, (slots, -1))

        return drawn

    def at(self, time: int, devices: Devices) -> Tensor:
        """Pilots are refused for fading that does not hold for the round."""
        return rows_of(self._of_round, devices)[:, :, 0]

    def fade_powers(self, times: list[int], fades: int, devices: Devices) -> Tensor:
        if self.independent:  # The mean of so many exponential powers is as good as Gaussian.
            deviation = 1 / math.sqrt(fades * self.setup.antennas * self.band)
            relative = torch.normal(1, deviation, (1, len(devices)), generator=self.random)
            return relative * rows_of(self.amplitudes, devices).square()
        at_once = max(1, GAINS_AT_ONCE // (self.setup.antennas * self.band))
        total = None
        for first in range(0, fades, at_once):
            gains = self._fresh(devices, min(at_once, fades - first), self.band)
            total = added(total, power_of(gains).mean((1, 3)).sum(1))
        assert total is not None
        return total[None] / fades

    @cached_property
    def _of_round(self) -> Tensor:
        return self._next(1)

    def _next(self, draws: int) -> Tensor:
        """All devices' next gains, ``[devices, antennas, draws, subcarriers or 1]``."""
        scatter = self._scatter(self.setup.devices, draws, self.band)
        if self.correlation.time:
            scatter = correlate(scatter, 2, self.correlation.time, self.held)
            self.held = scatter[:, :, -1].clone()
        return self._shaped(scatter, self.everyone)

    def _fresh(self, devices: Devices, draws: int, width: int) -> Tensor:
        """Gains that owe nothing to earlier ones, ``[devices, antennas, draws, width]``."""
        if isinstance(devices, Tensor):  # A channel's `shape` needs plain numbers.
            return rows_of(self._fresh(self.everyone, draws, width), devices)
        return self._shaped(self._scatter(len(devices), draws, width), devices)

    def _scatter(self, devices: int, draws: int, width: int) -> Tensor:
        scatter = rng.complex_normal((devices, self.setup.antennas, draws, width), self.random)
        if 0 < self.correlation.frequency < 1:
            scatter = correlate(scatter, 3, self.correlation.frequency)
        if self.correlation.antenna:
            scatter = correlate(scatter, 1, self.correlation.antenna)
        return scatter

    def _shaped(self, scatter: Tensor, devices: Devices) -> Tensor:
        gains = self.model.shape(scatter, tuple(devices), self.setup)
        amplitudes = rows_of(self.amplitudes, devices)
        return gains if (amplitudes == 1).all() else gains * amplitudes.view(-1, 1, 1, 1)
