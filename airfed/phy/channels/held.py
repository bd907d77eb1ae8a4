"""A moving channel that stands still within each round.

A speed of zero would give every round the fades of the first. Here each round keeps those that it begins with, and a
calibration still meets a new fade with each pilot.
"""

import copy
from collections.abc import Callable, Iterator, Mapping

from torch import Tensor

from airfed.phy.channels.medium import DownlinkBurst, Medium, UplinkChunk
from airfed.phy.channels.symbol_fading import Chance, Devices, SymbolFading
from airfed.phy.channels.tap_medium import TapMedium
from airfed.phy.channels.travel import TravelMedium
from airfed.phy.frame import Block, Frame
from airfed.phy.stream import Signal
from airfed.phy.symbol_layout import SymbolLayout
from airfed.phy.window import Window


def held(medium: Medium) -> Medium:
    if isinstance(medium, TravelMedium):
        travelling = copy.copy(medium)
        travelling.near = held(medium.near)
        return travelling
    return _HeldMedium(medium) if isinstance(medium, TapMedium) else medium


class _HeldMedium(TapMedium):
    def __init__(self, moving: TapMedium) -> None:
        super().__init__(moving.responses, moving.powers, moving.noise_power, moving.setup)
        self.moving = moving
        self.held_round: int | None = None

    def _hold(self, window: Window) -> None:
        if window.round != self.held_round or window.purpose == "energy":
            self.responses = self.moving.responses.frozen(window.start)
        self.held_round = None if window.purpose == "energy" else window.round

    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, precoders: Tensor | None = None
    ) -> Iterator[UplinkChunk]:
        self._hold(frame.window)
        return super().uplink(frame, bursts, gains, precoders)

    def downlink(self, frame: Frame, burst: Signal) -> DownlinkBurst:
        self._hold(frame.window)
        return super().downlink(frame, burst)

    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        self._hold(frame.window)
        return super().preview(frame)

    def on_symbols(self, chance: Chance, held: Tensor | None) -> SymbolFading:
        return _HeldSymbols(self.moving.on_symbols(chance, held))


class _HeldSymbols(SymbolFading):
    """It holds the channel of the first time that it is asked for."""

    def __init__(self, moving: SymbolFading) -> None:
        self.moving = moving
        self.flat = moving.flat
        self.time: int | None = None

    def of_payload(self, layout: SymbolLayout) -> Callable[[Devices], Tensor]:
        return lambda devices: layout.on_columns(self.at(layout.frame.window.start, devices))[:, :, None, None]

    def at(self, time: int, devices: Devices) -> Tensor:
        if self.time is None:
            self.time = time
        return self.moving.at(self.time, devices)

    def fade_powers(self, times: list[int], fades: int, devices: Devices) -> Tensor:
        return self.moving.fade_powers(times, fades, devices)
