"""Applying a tap channel's impulse responses to the samples."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.channels.impulse_responses import ImpulseResponses
from airfed.phy.channels.link_powers import LinkPowers
from airfed.phy.channels.medium import DownlinkBurst, Medium, UplinkChunk, oracle_csi
from airfed.phy.channels.symbol_fading import Chance, SymbolFading
from airfed.phy.channels.tap_symbols import TapSymbols, check_prefix
from airfed.phy.filtering import convolve
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup
from airfed.phy.stream import Signal
from airfed.phy.window import Csi

CPU_CHUNK_SAMPLES = 2**18
CPU_INPUT_SAMPLES = 2**22
"""With many senders a chunk is shorter, so that all their samples for it stay within this."""
GPU_CHUNK_SAMPLES = 2**20
CSI_BLOCK_SAMPLES = 2**21
"""CSI is worked out for blocks of this many samples, counted over all links."""


class TapMedium(Medium):
    """Convolves each burst with its link's time-varying taps, by FFT."""

    def __init__(self, responses: ImpulseResponses, powers: LinkPowers, noise_power: float, setup: Setup) -> None:
        self.responses = responses
        self.powers = powers
        self.noise_power = noise_power
        self.setup = setup
        self.lags = responses.lags
        self.doppler = responses.doppler

    @cached_property
    def link_powers(self) -> Tensor:  # type: ignore[override]
        return self.mean_powers(0)

    def mean_powers(self, time: int) -> Tensor:
        return self.powers.true_or_long_run(time)

    def true_powers(self, time: int) -> Tensor:
        return self.powers.true(time)

    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, precoders: Tensor | None = None
    ) -> Iterator[UplinkChunk]:
        """All samples come first, and then any CSI."""
        setup = self.setup
        window = frame.window
        random = rng.generator(setup.seed, "noise", window.round, window.index, compute=setup.compute)
        for faded in self._faded_sum(frame, bursts, gains):
            noise = rng.complex_normal(faded.shape, random, self.noise_power)
            yield UplinkChunk(noise.add_(faded), None)
        csi = oracle_csi(setup, frame)
        if csi == "none":
            return
        no_samples = torch.empty(setup.antennas, 0, dtype=torch.complex64)
        links = len(window.devices) * setup.antennas
        for block in frame.blocks(frame.block_symbols(links, CSI_BLOCK_SAMPLES)):
            yield UplinkChunk(no_samples, self._oracle_gains(frame, block, csi, gains, precoders))

    def downlink(self, frame: Frame, burst: Signal) -> DownlinkBurst:
        # The output starts at the earliest lag, which may be negative, so the filter counts its lags from there.
        start = self.lags.start
        lags = range(len(self.lags))
        devices = list(frame.window.devices)

        def taps(times: Tensor) -> Tensor:
            """With the devices as the filter's outputs, and the first antenna as its one input."""
            return self.responses.at(times + frame.window.start + start)[:, 0, devices, None]

        chunks = convolve([burst], taps, lags, frame.length + len(lags), self.responses.knot_spacing)
        return DownlinkBurst(start, torch.cat(list(chunks), 1))

    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        links = len(frame.window.devices) * self.setup.antennas
        for block in frame.blocks(frame.block_symbols(links, CSI_BLOCK_SAMPLES)):
            yield block, self._taps_of_symbols(frame, block) @ self.responses.to_subcarriers

    def check_symbols(self, trials: int) -> None:
        check_prefix(self.responses, self.setup.ofdm)
        if trials > 1 and self.responses.doppler and not self.powers.fade_about_constants:
            raise InputError(
                "trials: this channel's mean powers change with time, so its fading cannot be cut into a stretch for "
                "each trial; use seeds in a sweep"
            )

    def on_symbols(self, chance: Chance, held: Tensor | None) -> SymbolFading:
        return TapSymbols(self.responses, self.powers.fade_about_constants, chance)

    def sample(self, count: int) -> Tensor:
        fades = self.responses.independent_fades(math.ceil(count / self.setup.devices))
        at_first_antenna = torch.cat([gains[:, 0] for gains in fades])
        heard = self.link_powers > 0
        return (at_first_antenna[:, heard] / self.link_powers[heard].sqrt()[:, None]).flatten(0, 1)

    def _faded_sum(self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor) -> Iterator[Tensor]:
        """What arrives before any noise, in chunks of ``[antennas, samples]``."""
        devices = list(frame.window.devices)
        compute = self.setup.compute

        def taps(times: Tensor) -> Tensor:
            return self.responses.at(times + frame.window.start)[:, :, devices] * gains[devices, None]

        inputs = [bursts[device] for device in devices]
        budget = min(CPU_CHUNK_SAMPLES, CPU_INPUT_SAMPLES // len(devices)) if compute == "cpu" else GPU_CHUNK_SAMPLES
        return convolve(inputs, taps, self.lags, frame.length, self.responses.knot_spacing, compute, budget)

    def _oracle_gains(self, frame: Frame, block: Block, csi: Csi, gains: Tensor, precoders: Tensor | None) -> Tensor:
        """The server's CSI for a block, ``[1 or senders, antennas, symbols, subcarriers]``."""
        senders = list(frame.senders(block.turn))
        taps = self._taps_of_symbols(frame, block) * gains[senders].view(-1, 1, 1, 1)
        to_subcarriers = self.responses.to_subcarriers
        if precoders is None:
            if csi == "sum":
                taps = taps.sum(0, keepdim=True)
            return taps @ to_subcarriers
        precoded = to_subcarriers * frame.of_senders(precoders, block.turn)[:, None]
        if csi == "sum":
            return torch.einsum("kasl,klf->asf", taps, precoded)[None]
        return torch.einsum("kasl,klf->kasf", taps, precoded)

    def _taps_of_symbols(self, frame: Frame, block: Block) -> Tensor:
        """The senders' taps as the oracle knows them, ``[senders, antennas, symbols, lags]``.

        They are those in the middle of each symbol's FFT window, unless its knowledge has an age.
        """
        ofdm = frame.ofdm
        senders = list(frame.senders(block.turn))
        if self.setup.csi_age is not None:
            then = torch.tensor([frame.window.start - self.setup.csi_age * ofdm.sample_rate], dtype=torch.float64)
            return self.responses.at(then)[:, :, senders].permute(2, 1, 0, 3).expand(-1, -1, block.symbols, -1)
        block_start = frame.window.start + frame.offset(block)
        first_middle = block_start + ofdm.symbol_middle
        middles = first_middle + torch.arange(block.symbols, dtype=torch.float64) * ofdm.symbol_length
        return self.responses.at(middles)[:, :, senders].permute(2, 1, 0, 3)
