"""What distance adds to any channel: the time that signals travel, and a gain that changes as devices move.

Both are taken at the start of each window. The oracle gives each device a perfect timing advance, and the symbol link
has perfect timing, so signals are late only on waveforms with ``csi: estimated``, where ranging must find that out.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor

from airfed.phy.channels.medium import DownlinkBurst, Medium, UplinkChunk
from airfed.phy.channels.symbol_fading import Chance, Devices, SymbolFading, rows_of
from airfed.phy.filtering import SINC_HALF_WIDTH
from airfed.phy.frame import Block, Frame
from airfed.phy.resampling import delayed
from airfed.phy.setup import Setup, State
from airfed.phy.stream import Signal, reader
from airfed.phy.symbol_layout import SymbolLayout

ByDevice = Callable[[float], Tensor]
"""Takes seconds, and gives ``[devices]``."""


class TravelMedium(Medium):
    """Another medium, with each link's ``delays`` in samples and its ``amplitudes`` over those at the start."""

    def __init__(self, near: Medium, setup: Setup, delays: ByDevice, amplitudes: ByDevice | None = None) -> None:
        self.near = near
        self.setup = setup
        self.delays = delays
        self.amplitudes = amplitudes
        self.lags = near.lags
        self.doppler = near.doppler

    @property
    def link_powers(self) -> Tensor:  # type: ignore[override]
        return self.near.link_powers

    def state(self) -> State:
        return self.near.state()

    def restore(self, state: State) -> None:
        self.near.restore(state)

    def rewound(self, state: State, share: float) -> State:
        return self.near.rewound(state, share)

    def mean_powers(self, time: int) -> Tensor:
        return self.near.mean_powers(time) * self._amplitudes(time).square()

    def true_powers(self, time: int) -> Tensor:
        return self.near.true_powers(time) * self._amplitudes(time).square()

    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, precoders: Tensor | None = None
    ) -> Iterator[UplinkChunk]:
        if self.setup.csi == "estimated":
            delays = self._delays(frame.window.start)
            bursts = {device: delayed(burst, delays[device]) for device, burst in bursts.items()}
        return self.near.uplink(frame, bursts, gains * self._amplitudes(frame.window.start), precoders)

    def downlink(self, frame: Frame, burst: Signal) -> DownlinkBurst:
        window = frame.window
        start, faded = self.near.downlink(frame, burst)
        faded = faded * rows_of(self._amplitudes(window.start), window.devices)[:, None]
        if self.setup.csi != "estimated":
            return DownlinkBurst(start, faded)
        all_delays = self._delays(window.start)
        delays = [all_delays[device] for device in window.devices]
        first = math.floor(min(delays)) - SINC_HALF_WIDTH
        count = faded.shape[1] + math.ceil(max(delays)) + SINC_HALF_WIDTH - first
        late = [delayed(reader([samples]), delay)(first, count) for samples, delay in zip(faded, delays, strict=True)]
        return DownlinkBurst(start + first, torch.stack(late))

    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        amplitudes = self._amplitudes(frame.window.start)
        for block, gains in self.near.preview(frame):
            yield block, gains * rows_of(amplitudes, frame.senders(block.turn)).view(-1, 1, 1, 1)

    def check_symbols(self, trials: int) -> None:
        self.near.check_symbols(trials)

    def on_symbols(self, chance: Chance, held: Tensor | None) -> SymbolFading:
        fading = self.near.on_symbols(chance, held)
        return _MovedSymbols(fading, self._amplitudes) if self.amplitudes else fading

    def sample(self, count: int) -> Tensor:
        return self.near.sample(count)

    def _amplitudes(self, time: int) -> Tensor:
        if self.amplitudes is None:
            return torch.ones(self.setup.devices)
        return self.amplitudes(time / self.setup.ofdm.sample_rate)

    def _delays(self, time: int) -> list[float]:
        return self.delays(time / self.setup.ofdm.sample_rate).tolist()


class _MovedSymbols(SymbolFading):
    def __init__(self, near: SymbolFading, amplitudes: Callable[[int], Tensor]) -> None:
        self.near = near
        self.amplitudes = amplitudes
        self.flat = near.flat
        self.independent = near.independent

    @property
    def held(self) -> Tensor | None:  # type: ignore[override]
        return self.near.held

    def of_payload(self, layout: SymbolLayout) -> Callable[[Devices], Tensor]:
        faded = self.near.of_payload(layout)
        amplitudes = self.amplitudes(layout.frame.window.start)
        return lambda devices: faded(devices) * rows_of(amplitudes, devices).view(-1, 1, 1, 1, 1)

    def at(self, time: int, devices: Devices) -> Tensor:
        return self.near.at(time, devices) * rows_of(self.amplitudes(time), devices).view(-1, 1, 1)

    def fade_powers(self, times: list[int], fades: int, devices: Devices) -> Tensor:
        powers = torch.stack([rows_of(self.amplitudes(time), devices).square() for time in times])
        return self.near.fade_powers(times, fades, devices) * powers
