"""Channels that fade each resource element, as the papers' models do."""

import copy
import math
from collections.abc import Iterator, Mapping

import msgspec
import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.arrays import power_of
from airfed.phy.channels.base import Channel, Medium, oracle_csi
from airfed.phy.channels.fading import Coherence, Correlation, FadingProcess, FadingState, RayleighDraws
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup, State
from airfed.phy.stream import Signal
from airfed.phy.window import Csi


class GridChannel(Channel):
    """Gaussian fading, with correlations that fall as ``r^|lag|`` on each axis."""

    coherence: Coherence = "symbol"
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

    def _correlation(self) -> Correlation:
        return Correlation(self.time_correlation, self.frequency_correlation, self.antenna_correlation)

    def shape(self, scatter: Tensor, devices: tuple[int, ...], setup: Setup) -> Tensor:
        """Turn unit Rayleigh draws ``[devices, antennas, draws, subcarriers or 1]`` into this model's gains."""
        return scatter

    def mean_powers(self, setup: Setup) -> Tensor:
        """The mean power of `shape` for each device, ``[devices]``, integrated over evenly spread Rayleigh draws."""
        width = 1 if self.frequency_correlation == 1 else setup.ofdm.subcarriers
        draws = -(-(2**14) // (setup.antennas * width))
        count = setup.antennas * draws * width
        magnitudes = (-torch.log((torch.arange(count) + 0.5) / count)).sqrt()
        golden_angle = math.pi * (3 - math.sqrt(5))
        points = torch.polar(magnitudes, golden_angle * torch.arange(count))
        order = torch.randperm(count, generator=rng.generator(0, "mean power"))
        scatter = points[order].view(1, setup.antennas, draws, width)
        return torch.stack(
            [self.shape(scatter.clone(), (device,), setup).abs().square().mean() for device in range(setup.devices)]
        )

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


class GridMedium(Medium):
    """Transforms on the server's symbol boundaries, fades, sums and transforms back."""

    def __init__(self, channel: GridChannel, setup: Setup) -> None:
        self.channel, self.setup = channel, setup
        self.amplitudes = channel.amplitudes(setup)
        self.link_powers = self.amplitudes**2 * channel.mean_powers(setup)
        self.fades = FadingProcess(channel.coherence, channel._correlation(), setup)
        self.fading_state = FadingState()

    def state(self) -> State:
        return msgspec.structs.asdict(self.fading_state)

    def restore(self, state: State) -> None:
        self.fading_state = FadingState(**state)

    def _gains(self, frame: Frame, state: FadingState) -> Iterator[tuple[Block, Tensor]]:
        """The model's gains for each block's senders, ``[senders, antennas, symbols or 1, subcarriers or 1]``."""
        for block, scatter in self.fades.of_window(frame, state):
            yield block, self.channel.shape(scatter, frame.senders(block.turn), self.setup)

    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, precoders: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        setup, window, csi = self.setup, frame.window, oracle_csi(self.setup, frame)
        random = rng.generator(setup.seed, "noise", window.round, window.index, compute=setup.compute)
        gains = (gains * self.amplitudes).to(setup.compute)
        flat_precoders = precoders is None or precoders.shape[1] == 1
        precoders = None if precoders is None else precoders.to(setup.compute)
        if self.channel.independent and window.csi in ("none", "sum") and flat_precoders:
            results = self._shortcut(frame, bursts, gains, random, precoders)
        else:
            results = self._superpose(frame, bursts, gains, random, csi, precoders)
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
        self,
        frame: Frame,
        bursts: Mapping[int, Signal],
        gains: Tensor,
        random: torch.Generator,
        csi: Csi,
        precoders: Tensor | None,
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        for block, fades in self._gains(frame, self.fading_state):
            shape = (self.setup.antennas, block.symbols, frame.ofdm.subcarriers)
            fades = fades.to(gains.device) * self.fades.select(gains, frame.senders(block.turn)).view(-1, 1, 1, 1)
            received = rng.complex_normal(shape, random, self.channel.noise)
            for group, sent in self._sent(frame, block, bursts):
                if shape[0] > 4 and fades.shape[2:] == (1, 1):
                    received.view(shape[0], -1).addmm_(fades[group, :, 0, 0].T, sent.flatten(1))
                else:
                    received += (fades[group] * sent[:, None]).sum(0)
            if precoders is not None:
                fades = fades * frame.of_senders(precoders, block.turn)[:, None, None]
            known = fades.sum(0, keepdim=True) if csi == "sum" else fades
            yield received, None if csi == "none" else known.expand(-1, -1, block.symbols, -1)

    def _shortcut(
        self,
        frame: Frame,
        bursts: Mapping[int, Signal],
        gains: Tensor,
        random: torch.Generator,
        precoders: Tensor | None,
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Under independent Rayleigh fading the sum is Gaussian, so it is drawn whole: exact in distribution.

        Given the summed channel H, it is x̄·H plus noise of the power Σ Ω_k·|x_k - x̄|² + σ², where x̄ is the mean
        of the x_k weighted by Ω_k. If nobody needs H, x̄ can be taken as zero. Where H is to include the precoders,
        they count as part of the links and not of the x_k.
        """
        powers, antennas = power_of(gains), self.setup.antennas
        for block in frame.blocks(min(frame.chunk_symbols, frame.block_symbols(antennas))):
            shape = (antennas, block.symbols, frame.ofdm.subcarriers)
            own = self.fades.select(powers, frame.senders(block.turn))
            spread = torch.zeros(shape[1:], device=gains.device)
            received = rng.complex_normal(shape, random)
            if frame.window.csi == "none":
                for group, sent in self._sent(frame, block, bursts):
                    spread += (power_of(sent) * own[group, None, None]).sum(0)
                yield received.mul_(spread.add_(self.channel.noise).sqrt_().to(torch.complex64)), None
                continue
            # Measuring from the first sender's symbols keeps the spread exact when all send the same.
            factors = None if precoders is None else frame.of_senders(precoders, block.turn)
            own = own if factors is None else own * power_of(factors[:, 0])
            total, origin, moment = own.sum().item(), torch.empty(0), torch.zeros_like(received[0])
            for group, sent in self._sent(frame, block, bursts):
                sent = sent if factors is None else sent / factors[group, None]
                origin = origin if group.start else sent[0]
                spread += (power_of(sent - origin) * own[group, None, None]).sum(0)
                moment += ((sent - origin) * own[group, None, None]).sum(0) / total
            spread.sub_(power_of(moment), alpha=total).clamp_(min=0).add_(self.channel.noise)
            summed = rng.complex_normal(shape, random, total)
            yield received.mul_(spread.sqrt_().to(torch.complex64)).addcmul_(summed, moment + origin), summed[None]

    def downlink(self, frame: Frame, burst: Signal) -> tuple[int, Tensor]:
        fades = torch.cat(
            [part[:, 0].expand(-1, block.symbols, -1) for block, part in self._gains(frame, self.fading_state)], 1
        )
        fades = fades * self.fades.select(self.amplitudes, frame.window.devices).view(-1, 1, 1)
        # A grid channel has no delay to find, so the beacon's slot is faded flat, with the link's power at that time.
        fades[:, : frame.slot_symbols] = power_of(fades[:, :1]).mean(2, keepdim=True).sqrt() * fades[:, :1, :1].sgn()
        return 0, frame.ofdm.modulate(fades * frame.ofdm.demodulate(burst(0, frame.length)))

    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        amplitudes = self.fades.select(self.amplitudes, frame.window.devices).view(-1, 1, 1)
        return ((block, fades[:, 0] * amplitudes) for block, fades in self._gains(frame, copy.copy(self.fading_state)))

    def sample(self, count: int) -> Tensor:
        fades = RayleighDraws(self.channel._correlation(), self.setup.model_copy(update={"seed": 0, "antennas": 1}))
        gains = self.channel.shape(fades.take("sample", (0,), 0, count), (0,), self.setup)[0, 0]
        return gains * (self.amplitudes[0] / self.link_powers[0].sqrt())
