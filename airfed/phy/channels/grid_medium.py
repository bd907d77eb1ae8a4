"""Applying a gain to each resource element of the bursts."""

import copy
from collections.abc import Iterator, Mapping

import msgspec
import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.arrays import power_of
from airfed.phy.channels.fading import FadingModel, FadingProcess, FadingState, RayleighDraws
from airfed.phy.channels.gaussian_sum import SenderGroup, draw_received, draw_received_and_channel
from airfed.phy.channels.grid_symbols import GridSymbols
from airfed.phy.channels.medium import DownlinkBurst, Medium, UplinkChunk, oracle_csi
from airfed.phy.channels.symbol_fading import Chance, SymbolFading
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup, State
from airfed.phy.stream import Signal

GROUP_SAMPLES = 2**17
"""Senders are transformed in groups of about this many samples, which stay in cache."""
FEW_ANTENNAS = 4
"""With more antennas than this, flat fading is applied as a matrix product."""


class GridMedium(Medium):
    """Transforms on the server's symbol boundaries, fades, sums and transforms back."""

    def __init__(self, model: FadingModel, amplitudes: Tensor, noise_power: float, setup: Setup) -> None:
        self.model = model
        self.amplitudes = amplitudes
        self.noise_power = noise_power
        self.setup = setup
        self.link_powers = amplitudes**2 * model.mean_powers
        self.fading = FadingProcess(model.coherence, model.correlation, setup)
        self.fading_state = FadingState()

    def state(self) -> State:
        return msgspec.structs.asdict(self.fading_state)

    def restore(self, state: State) -> None:
        self.fading_state = FadingState(**state)

    def rewound(self, state: State, share: float) -> State:
        """Rounds that are alike take as many draws each. A time correlation goes on from the latest draw."""
        latest = FadingState(**state)
        earlier = FadingState(round(latest.fading * share), round(latest.sounding * share), after=latest.after)
        return msgspec.structs.asdict(earlier) if share else {}

    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, precoders: Tensor | None = None
    ) -> Iterator[UplinkChunk]:
        setup = self.setup
        window = frame.window
        random = rng.generator(setup.seed, "noise", window.round, window.index, compute=setup.compute)
        link_gains = (gains * self.amplitudes).to(setup.compute)
        if window.purpose == "ranging":
            return self._unfaded(frame, bursts, link_gains, random)
        if precoders is not None:
            precoders = precoders.to(setup.compute)
        precoders_are_flat = precoders is None or precoders.shape[1] == 1
        if self.model.independent and window.csi in ("none", "sum") and precoders_are_flat:
            return self._draw_sum(frame, bursts, link_gains, precoders, random)
        return self._superpose(frame, bursts, link_gains, precoders, random)

    def downlink(self, frame: Frame, burst: Signal) -> DownlinkBurst:
        blocks = self._fades(frame, self.fading_state)
        at_first_antenna = [fades[:, 0].expand(-1, block.symbols, -1) for block, fades in blocks]
        amplitudes = self.fading.select(self.amplitudes, frame.window.devices)
        gains = torch.cat(at_first_antenna, 1) * amplitudes.view(-1, 1, 1)
        if frame.window.purpose == "beacon":
            # A grid channel has no delay to find, so the first slot is faded flat, with the link's power at that time.
            first_symbol = gains[:, :1]
            magnitudes = power_of(first_symbol).mean(2, keepdim=True).sqrt()
            gains[:, : frame.slot_symbols] = magnitudes * first_symbol[:, :, :1].sgn()
        sent = frame.ofdm.demodulate(burst(0, frame.length))
        return DownlinkBurst(start=0, samples=frame.ofdm.modulate(gains * sent))

    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        # A copy of the state, so that the uplink will take the same draws.
        for block, fades in self._fades(frame, copy.copy(self.fading_state)):
            yield block, fades * self.fading.select(self.amplitudes, frame.senders(block.turn)).view(-1, 1, 1, 1)

    def on_symbols(self, chance: Chance, held: Tensor | None) -> SymbolFading:
        return GridSymbols(self.model, self.amplitudes, self.setup, chance, held)

    def sample(self, count: int) -> Tensor:
        first_device = (0,)
        draws = RayleighDraws(self.model.correlation, self.setup.model_copy(update={"seed": 0, "antennas": 1}))
        scatter = draws.take("sample", first_device, 0, count)
        gains = self.model.shape(scatter, first_device, self.setup)[0, 0]
        return gains * (self.amplitudes[0] / self.link_powers[0].sqrt())

    def _unfaded(
        self, frame: Frame, bursts: Mapping[int, Signal], link_gains: Tensor, random: torch.Generator
    ) -> Iterator[UplinkChunk]:
        """A grid channel has no delay to find, so preambles pass at their links' mean power, however late they are."""
        amplitudes = link_gains * self.model.mean_powers.sqrt().to(link_gains.device)
        for block in frame.blocks(frame.block_symbols(self.setup.antennas)):
            count = block.symbols * frame.ofdm.symbol_length
            received = rng.complex_normal((self.setup.antennas, count), random, self.noise_power)
            (device,) = frame.senders(block.turn)
            received += bursts[device](frame.offset(block), count).to(received.device) * amplitudes[device]
            yield UplinkChunk(received, None)

    def _superpose(
        self,
        frame: Frame,
        bursts: Mapping[int, Signal],
        link_gains: Tensor,
        precoders: Tensor | None,
        random: torch.Generator,
    ) -> Iterator[UplinkChunk]:
        """``y = Σ h_k·x_k + noise`` on each element, with a draw for every link."""
        antennas = self.setup.antennas
        csi = oracle_csi(self.setup, frame)
        for block, fades in self._fades(frame, self.fading_state):
            senders_gains = self.fading.select(link_gains, frame.senders(block.turn))
            channels = fades.to(link_gains.device) * senders_gains.view(-1, 1, 1, 1)
            shape = (antennas, block.symbols, frame.ofdm.subcarriers)
            received = rng.complex_normal(shape, random, self.noise_power)
            for rows, sent in self._sender_groups(frame, block, bursts):
                if antennas > FEW_ANTENNAS and channels.shape[2:] == (1, 1):
                    received.view(antennas, -1).addmm_(channels[rows, :, 0, 0].T, sent.flatten(1))
                else:
                    received += (channels[rows] * sent[:, None]).sum(0)
            samples = frame.ofdm.modulate(received)
            if csi == "none":
                yield UplinkChunk(samples, None)
                continue
            if precoders is not None:
                channels = channels * frame.of_senders(precoders, block.turn)[:, None, None]
            if csi == "sum":
                channels = channels.sum(0, keepdim=True)
            yield UplinkChunk(samples, channels.expand(-1, -1, block.symbols, -1))

    def _draw_sum(
        self,
        frame: Frame,
        bursts: Mapping[int, Signal],
        link_gains: Tensor,
        precoders: Tensor | None,
        random: torch.Generator,
    ) -> Iterator[UplinkChunk]:
        """The shortcut for independent Rayleigh fading, with no draw for any one link."""
        antennas = self.setup.antennas
        link_powers = power_of(link_gains)
        for block in frame.blocks(min(frame.chunk_symbols, frame.block_symbols(antennas))):
            shape = (antennas, block.symbols, frame.ofdm.subcarriers)
            powers = self.fading.select(link_powers, frame.senders(block.turn))
            groups = self._sender_groups(frame, block, bursts)
            if frame.window.csi == "none":
                received = draw_received(groups, powers, self.noise_power, shape, random)
                yield UplinkChunk(frame.ofdm.modulate(received), None)
                continue
            if precoders is not None:
                # The summed channel is to include them, so they count as part of the links and not of the symbols.
                factors = frame.of_senders(precoders, block.turn)
                powers = powers * power_of(factors[:, 0])
                groups = (SenderGroup(rows, sent / factors[rows, None]) for rows, sent in groups)
            received, summed_channel = draw_received_and_channel(groups, powers, self.noise_power, shape, random)
            yield UplinkChunk(frame.ofdm.modulate(received), summed_channel[None])

    def _fades(self, frame: Frame, state: FadingState) -> Iterator[tuple[Block, Tensor]]:
        """The model's gains for each block's senders, ``[senders, antennas, symbols or 1, subcarriers or 1]``."""
        for block, scatter in self.fading.of_window(frame, state):
            yield block, self.model.shape(scatter, frame.senders(block.turn), self.setup)

    def _sender_groups(self, frame: Frame, block: Block, bursts: Mapping[int, Signal]) -> Iterator[SenderGroup]:
        senders = frame.senders(block.turn)
        first_sample = frame.offset(block)
        length = block.symbols * frame.ofdm.symbol_length
        group_size = max(1, GROUP_SAMPLES // length)
        for start in range(0, len(senders), group_size):
            rows = slice(start, start + group_size)
            samples = torch.stack([bursts[device](first_sample, length) for device in senders[rows]])
            yield SenderGroup(rows, frame.ofdm.demodulate(samples.to(self.setup.compute)))
