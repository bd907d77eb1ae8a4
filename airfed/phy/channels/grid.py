"""Channels that fade each resource element, as the papers' models do."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy import keyed
from airfed.phy.arrays import power_of
from airfed.phy.channels.base import Channel, Medium, correlation_root, oracle_csi
from airfed.phy.errors import InputError
from airfed.phy.frame import Block, Csi, Frame
from airfed.phy.library import seeded, sionna
from airfed.phy.setup import Setup
from airfed.phy.stream import Signal


class GridChannel(Channel):
    """Gaussian fading, with correlations that fall as ``r^|lag|`` on each axis."""

    coherence: Literal["symbol", "slot", "round"] = "symbol"
    """How long one draw holds."""
    time_correlation: float = Field(0.0, ge=0, le=1)
    """Amplitude correlation of consecutive draws, also from round to round."""
    frequency_correlation: float = Field(0.0, ge=0, le=1)
    """Of neighbouring subcarriers: 0 is independent, 1 is flat."""
    antenna_correlation: float = Field(0.0, ge=0, le=1)
    """Of neighbouring antennas."""

    @property
    def independent(self) -> bool:
        """Whether every element of every link has a zero-mean draw of its own."""
        return False

    def shape(self, scatter: Tensor, devices: tuple[int, ...], setup: Setup) -> Tensor:
        """Turn unit Rayleigh draws ``[devices, antennas, draws, subcarriers or 1]`` into this model's gains."""
        return scatter

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        enough = ("round",) if csi == "transmit" else ("slot", "round")
        if setup.csi == "estimated" and csi != "none" and self.coherence not in enough:
            raise InputError(
                f"channel.coherence: this scheme needs CSI, and pilots cannot measure a channel that changes with "
                f"every {self.coherence}; set it to {' or '.join(enough)}, or use csi: oracle"
            )

    def open(self, setup: Setup) -> Medium:
        return GridMedium(self, setup)


class Scatter:
    """Sionna's Rayleigh draws as an endless numbered row for each device, correlated across frequency and antennas."""

    def __init__(self, channel: GridChannel, setup: Setup) -> None:
        self.seed, self.antennas = setup.seed, setup.antennas
        self.width = 1 if channel.frequency_correlation == 1 else setup.ofdm.subcarriers
        self.page = max(1, min(1024, 2**13 // (self.antennas * self.width)))
        frequency, antenna = channel.frequency_correlation % 1, channel.antenna_correlation
        self.across_band = correlation_root(frequency, self.width) if frequency else None
        self.across_antennas = correlation_root(antenna, self.antennas) if antenna else None
        self.held: tuple[object, Tensor] = None, torch.empty(0)

    def take(self, row: str, devices: tuple[int, ...], first: int, count: int) -> Tensor:
        """``[devices, antennas, count, subcarriers or 1]``."""
        pieces = [
            self._page(row, devices, page)[:, :, max(first - page * self.page, 0) : first + count - page * self.page]
            for page in range(first // self.page, (first + count - 1) // self.page + 1)
        ]
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, 2)

    def _page(self, row: str, devices: tuple[int, ...], page: int) -> Tensor:
        """Draws come a page at a time, because a call to Sionna costs more than a small round."""
        if self.held[0] != (row, devices, page):
            model = sionna().channel.RayleighBlockFading(1, 1, 1, 1, device="cpu")
            draws = torch.empty(len(devices), self.antennas, self.page, self.width, dtype=torch.complex64)
            for own, device in zip(draws, devices, strict=True):
                with seeded(keyed.key(self.seed, row, device, page)):
                    own.copy_(model(own.numel(), 1)[0].view_as(own))
                if self.across_band is not None:
                    own.copy_(own @ self.across_band)
                if self.across_antennas is not None:
                    own.copy_((self.across_antennas @ own.flatten(1)).view_as(own))
            self.held = (row, devices, page), draws
        return self.held[1]


class GridMedium(Medium):
    """Transforms on the server's symbol boundaries, fades, sums and transforms back."""

    def __init__(self, channel: GridChannel, setup: Setup) -> None:
        self.channel, self.setup = channel, setup
        self.amplitudes = channel.amplitudes(setup)
        self.link_powers = self.amplitudes**2
        self.scatter = Scatter(channel, setup)
        self.everyone = tuple(range(setup.devices))
        self.state = {}

    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        setup, window, csi = self.setup, frame.window, oracle_csi(self.setup, frame)
        random = keyed.generator(setup.seed, "noise", window.round, window.index, compute=setup.compute)
        gains = (gains * self.amplitudes).to(setup.compute)
        if self.channel.independent and window.csi in ("none", "sum"):
            results = self._shortcut(frame, bursts, gains, random)
        else:
            results = self._superpose(frame, bursts, gains, random, csi)
        for received, known in results:
            yield setup.ofdm.modulate(received), known

    def _sent(self, frame: Frame, block: Block, bursts: Mapping[int, Signal]) -> Iterator[tuple[slice, Tensor]]:
        """The senders' ``[group, symbols, subcarriers]``, in groups small enough to stay in cache."""
        senders, first, count = frame.senders(block.turn), frame.offset(block), block.symbols * frame.ofdm.symbol_length
        size = max(1, 2**17 // count)
        for start in range(0, len(senders), size):
            samples = [bursts[device](first, count) for device in senders[start : start + size]]
            yield slice(start, start + size), frame.ofdm.demodulate(torch.stack(samples).to(self.setup.compute))

    def _superpose(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, random: torch.Generator, csi: Csi
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        for block, fades in self._fades(frame):
            shape = (self.setup.antennas, block.symbols, frame.ofdm.subcarriers)
            fades = fades.to(gains.device) * self._of(gains, frame.senders(block.turn)).view(-1, 1, 1, 1)
            received = keyed.complex_normal(shape, random, self.channel.noise)
            for group, sent in self._sent(frame, block, bursts):
                if shape[0] > 4 and fades.shape[2:] == (1, 1):
                    received.view(shape[0], -1).addmm_(fades[group, :, 0, 0].T, sent.flatten(1))
                else:
                    received += (fades[group] * sent[:, None]).sum(0)
            known = fades.sum(0, keepdim=True) if csi == "sum" else fades
            yield received, None if csi == "none" else known.expand(-1, -1, block.symbols, -1)

    def _shortcut(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, random: torch.Generator
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Under independent Rayleigh fading the sum is Gaussian, so it is drawn whole: exact in distribution.

        Given the summed channel H, it is x̄·H plus noise of the power Σ Ω_k·|x_k - x̄|² + σ², where x̄ is the mean
        of the x_k weighted by Ω_k. If nobody needs H, x̄ can be taken as zero.
        """
        powers, antennas = power_of(gains), self.setup.antennas
        for block in frame.blocks(min(frame.chunk_symbols, frame.block_symbols(antennas))):
            shape = (antennas, block.symbols, frame.ofdm.subcarriers)
            own = self._of(powers, frame.senders(block.turn))
            spread = torch.zeros(shape[1:], device=gains.device)
            received = keyed.complex_normal(shape, random)
            if frame.window.csi == "none":
                for group, sent in self._sent(frame, block, bursts):
                    spread += (power_of(sent) * own[group, None, None]).sum(0)
                yield received.mul_(spread.add_(self.channel.noise).sqrt_().to(torch.complex64)), None
                continue
            # Measuring from the first sender's symbols keeps the spread exact when all send the same.
            total, origin, moment = own.sum().item(), None, torch.zeros_like(received[0])
            for group, sent in self._sent(frame, block, bursts):
                origin = sent[0] if origin is None else origin
                spread += (power_of(sent - origin) * own[group, None, None]).sum(0)
                moment += ((sent - origin) * own[group, None, None]).sum(0) / total
            spread.sub_(power_of(moment), alpha=total).clamp_(min=0).add_(self.channel.noise)
            summed = keyed.complex_normal(shape, random, total)
            yield received.mul_(spread.sqrt_().to(torch.complex64)).addcmul_(summed, moment + origin), summed[None]

    def downlink(self, frame: Frame, burst: Signal) -> tuple[int, Tensor]:
        fades = torch.cat([part[:, 0].expand(-1, block.symbols, -1) for block, part in self._fades(frame)], 1)
        fades = fades * self._of(self.amplitudes, frame.window.devices).view(-1, 1, 1)
        # A grid channel has no delay to find, so the beacon's slot is faded flat, with the link's power at that time.
        fades[:, : frame.slot_symbols] = power_of(fades[:, :1]).mean(2, keepdim=True).sqrt() * fades[:, :1, :1].sgn()
        return 0, frame.ofdm.modulate(fades * frame.ofdm.demodulate(burst(0, frame.length)))

    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        state, amplitudes = self.state, self._of(self.amplitudes, frame.window.devices).view(-1, 1, 1)
        yield from ((block, fades[:, 0] * amplitudes) for block, fades in self._fades(frame))
        self.state = state

    def sample(self, count: int) -> Tensor:
        scatter = Scatter(self.channel, self.setup.model_copy(update={"seed": 0, "antennas": 1}))
        return self.channel.shape(scatter.take("sample", (0,), 0, count), (0,), self.setup)[0, 0]

    def _of(self, values: Tensor, devices: tuple[int, ...]) -> Tensor:
        return values if devices == self.everyone else values[list(devices)]

    def _fades(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        """Unit-power gains of each block's senders, ``[senders, antennas, symbols or 1, subcarriers or 1]``.

        Payloads take their draws from one correlated row. Calibration takes independent ones from another, as it
        would by spreading its pilots over time, and so leaves the payloads' fading as it is.
        """
        window, coherence, state = frame.window, self.channel.coherence, dict(self.state)
        main = window.purpose == "payload" or (coherence == "round" and window.purpose != "energy")
        row, correlation = ("fading", self.channel.time_correlation) if main else ("sounding", 0.0)
        whole_round = main and coherence == "round"
        hold = frame.burst_symbols if whole_round else 1 if coherence == "symbol" else frame.slot_symbols
        # A later window of the same round steps back to the draw that the round began with.
        again = whole_round and state.get("round") == window.round
        start = state.get(row, 0) - again
        memory = state.get("before" if again else "after") if correlation else None
        ends, size = [], frame.block_symbols(self.setup.antennas)
        if self.scatter.width > 1:
            size = min(
                size, frame.block_symbols(self.setup.antennas * (1 if window.turns else self.setup.devices), 2**22)
            )
        draws = previous = None
        for block in frame.blocks(min(size, frame.chunk_symbols)):
            senders = frame.senders(block.turn)
            drawn = senders if window.turns else self.everyone
            low, high = block.first // hold, (block.first + block.symbols - 1) // hold
            if not block.first:
                previous = None if memory is None else self._of(memory, drawn)
            carried = [draws[:, :, -1:]] if draws is not None and block.first % hold else []
            if high - low + 1 > len(carried):
                fresh = self.scatter.take(row, drawn, start + low + len(carried), high - low + 1 - len(carried))
                if correlation:
                    fresh = _autoregress(fresh, previous, correlation)
                    previous = fresh[:, :, -1]
                carried.append(fresh)
            draws = carried[0] if len(carried) == 1 else torch.cat(carried, 2)
            if correlation and block.first + block.symbols == frame.burst_symbols:
                ends.append((drawn, previous))
            fades = draws if window.turns else self._of(draws, senders)
            if hold > 1 and high > low:
                fades = fades.index_select(2, torch.arange(block.first, block.first + block.symbols) // hold - low)
            yield block, self.channel.shape(fades, senders, self.setup)
        state[row] = start + frame.burst_symbols // hold
        if main:
            state["round"] = window.round
        if correlation:
            if memory is not None:
                state["before"] = memory
            after = (self.scatter.take(row, self.everyone, start, 1)[:, :, 0] if memory is None else memory).clone()
            for devices, last in ends:
                after[list(devices)] = last
            state["after"] = after
        self.state = state


def _autoregress(fresh: Tensor, previous: Tensor | None, correlation: float) -> Tensor:
    """Correlate draws along their third axis: ``h[n] = r·h[n - 1] + √(1 - r²)·w[n]``."""
    draws = (fresh * math.sqrt(1 - correlation**2)).permute(2, 0, 1, 3).contiguous()
    for draw in draws:
        previous = draw.copy_(fresh[:, :, 0]) if previous is None else draw.add_(previous, alpha=correlation)
    return draws.permute(1, 2, 0, 3)
