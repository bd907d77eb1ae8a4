"""Channels that convolve the samples, and know nothing of the frame."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.arrays import power_of
from airfed.phy.channels.base import Channel, Medium, oracle_csi
from airfed.phy.filtering import convolve
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup
from airfed.phy.stream import Signal
from airfed.phy.window import Csi

SINC_TAIL = 6
"""Taps kept before the first path and after the last, as in Sionna."""
KNOT_RADIANS = 0.15
"""The most that a path turns between two knots of the filter. Linear interpolation then errs by -54 dB at worst."""
STEP_RADIANS = 1.0
"""The same between two samples of the paths, which a polynomial through eight of them joins to -62 dB."""
FADING_DB = 0.5
"""A link fades if its power typically bends by more than this from one coherence time to the next."""


@dataclass(frozen=True)
class Paths:
    """The propagation paths of all links."""

    gains: Callable[[Tensor], Tensor]
    """Takes times in seconds and gives complex ``[times, devices, antennas, paths]``."""
    delays: Tensor
    """Seconds, ``[devices, paths]``."""
    doppler: float = 0.0
    """The largest Doppler shift in hertz; 0 for paths that never change."""
    powers: Tensor | Callable[[float], Tensor] | None = None
    """Each link's mean power, ``[devices]``, or a function that gives it at a time in seconds. If it is not given, it
    is measured from the gains, as far as it can be told from their fading."""


class TapChannel(Channel):
    """A channel that is given by its paths."""

    stationary: ClassVar[bool] = False
    """Whether the links' mean powers are known never to change, so that any change in the gains is fading."""

    @abstractmethod
    def paths(self, setup: Setup) -> Paths: ...

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        if self.stationary or (paths := self.paths(setup)).doppler:
            return
        gains = paths.gains(torch.tensor([0, 0.0137, 1.37, 137], dtype=torch.float64))
        if not (gains == gains[0]).all():
            raise InputError(
                f"channel: the gains of {self.kind} change with time, and its doppler is 0, which would freeze them; "
                "give its Paths the fastest rate of change in hertz as doppler"
            )

    def memory(self, setup: Setup) -> int:
        return 2**16 * setup.devices * setup.antennas

    def open(self, setup: Setup) -> "TapMedium":
        return TapMedium(self, setup)


class TapMedium(Medium):
    """Samples the paths as slowly as their Doppler allows, and applies them by FFT."""

    def __init__(self, channel: TapChannel, setup: Setup) -> None:
        self.channel, self.setup, self.paths = channel, setup, channel.paths(setup)
        delays = self.paths.delays.double() * setup.ofdm.sample_rate
        tail = 0 if torch.allclose(delays, delays.round(), rtol=0, atol=1e-6) else SINC_TAIL
        self.lags = range(math.floor(delays.min() + 1e-6) - tail, math.ceil(delays.max() - 1e-6) + tail + 1)
        lags = torch.arange(self.lags.start, self.lags.stop)
        self.amplitudes = channel.amplitudes(setup)
        pulses = torch.sinc(lags - delays[..., None]) * self.amplitudes[:, None, None]
        self.pulses, self.to_subcarriers = pulses.to(torch.complex64), setup.ofdm.delay(lags)
        radians_per_sample = 2 * math.pi * self.paths.doppler / setup.ofdm.sample_rate
        self.knot_spacing = KNOT_RADIANS / radians_per_sample if radians_per_sample else math.inf
        self.step = self.knot_spacing * STEP_RADIANS / KNOT_RADIANS
        self.page_size = max(8, 64 // setup.antennas)
        self.page = lru_cache(maxsize=4)(self._page)

    def taps(self, times: Tensor) -> Tensor:
        """The impulse responses at rising times in samples: ``[times, antennas, devices, lags]``."""
        if not self.paths.doppler:
            return self._static.expand(len(times), -1, -1, -1)
        position = times / self.step
        nodes = position.floor().long()[:, None] + torch.arange(-3, 5)
        pages = range(int(nodes[0, 0]) // self.page_size, int(nodes[-1, -1]) // self.page_size + 1)
        samples = torch.cat([self.page(page) for page in pages]) if len(pages) > 1 else self.page(pages[0])
        used = samples[
            int(nodes[0, 0]) - pages[0] * self.page_size : int(nodes[-1, -1]) + 1 - pages[0] * self.page_size
        ]
        weights = torch.zeros(len(times), len(used)).scatter_(1, nodes - nodes[0, 0], _lagrange(position % 1))
        taps = weights @ torch.view_as_real(used).flatten(1)
        return torch.view_as_complex(taps.view(len(times), *used.shape[1:], 2))

    def _exact(self, seconds: Tensor) -> Tensor:
        gains = self.paths.gains(seconds).to(torch.complex64)
        return torch.einsum("tkap,kpl->takl", gains, self.pulses).contiguous()

    def _page(self, page: int) -> Tensor:
        steps = torch.arange(page * self.page_size, (page + 1) * self.page_size, dtype=torch.float64)
        return self._exact(steps * self.step / self.setup.ofdm.sample_rate)

    @cached_property
    def _static(self) -> Tensor:
        return self._exact(torch.zeros(1, dtype=torch.float64))

    def _typical(self, count: int) -> Iterator[Tensor]:
        """Gains at independent times, in pieces of ``[times, antennas, devices, subcarriers]``."""
        if not self.paths.doppler:
            yield self._static @ self.to_subcarriers
            return
        seconds = torch.arange(count, dtype=torch.float64) * (7.3 / self.paths.doppler)
        yield from (self._exact(piece) @ self.to_subcarriers for piece in seconds.split(self.page_size))

    @cached_property
    def link_powers(self) -> Tensor:  # type: ignore[override]
        return self.mean_powers(0)

    def mean_powers(self, time: int) -> Tensor:
        powers = self.true_powers(time)
        return powers.where(~self._unknown, self._long_run_powers) if self._unknown.any() else powers

    def true_powers(self, time: int) -> Tensor:
        stated, seconds = self.paths.powers, time / self.setup.ofdm.sample_rate
        # A link that never moves keeps the fade it has, and so that is its mean power.
        if not self.paths.doppler:
            return self._long_run_powers
        if stated is not None:
            return torch.as_tensor(stated(seconds) if callable(stated) else stated).float() * self.amplitudes**2
        if self.channel.stationary:
            return self._long_run_powers
        powers = self._path_powers(torch.tensor([seconds], dtype=torch.float64))[0] * self._response_per_path_power
        return powers.float().where(~self._unknown, math.nan)

    @cached_property
    def _long_run_powers(self) -> Tensor:
        pieces = self._typical(max(16, 512 // self.setup.antennas))
        return torch.cat([power_of(gains).mean((1, 3)) for gains in pieces]).mean(0)

    def _path_powers(self, seconds: Tensor) -> Tensor:
        """The paths' total power, averaged over the antennas: ``[times, devices]``."""
        return self.paths.gains(seconds).abs().double().square().sum(3).mean(2)

    @cached_property
    def _probes(self) -> Tensor:
        """Times in seconds, about a coherence time apart."""
        return torch.arange(64, dtype=torch.float64) * (0.37 / self.paths.doppler)

    @cached_property
    def _response_per_path_power(self) -> Tensor:
        """What link gains and the paths' interference across the band make of their total power, ``[devices]``."""
        responses = [power_of(self._exact(times) @ self.to_subcarriers).mean((1, 3)) for times in self._probes.split(8)]
        ratios = torch.cat(responses) / self._path_powers(self._probes)
        return ratios.where(ratios.isfinite() & (ratios > 0), math.nan).nanmean(0)

    @cached_property
    def _unknown(self) -> Tensor:
        """The links that fade about a mean power that the channel does not state, ``[devices]``."""
        if self.paths.powers is not None or self.channel.stationary or not self.paths.doppler:
            return torch.zeros(self.setup.devices, dtype=torch.bool)
        levels_db = 10 * self._path_powers(self._probes).log10()
        return levels_db.diff(n=2, dim=0).abs().nanmedian(0).values > FADING_DB

    def sample(self, count: int) -> Tensor:
        gains = torch.cat([piece[:, 0] for piece in self._typical(-(-count // self.setup.devices))])
        return (gains / self.link_powers.sqrt()[:, None]).flatten(0, 1)

    def _response(self, frame: Frame, block: Block) -> Tensor:
        """The senders' gains in the middle of each symbol: ``[senders, antennas, symbols, subcarriers]``."""
        ofdm = frame.ofdm
        middle = frame.window.start + frame.offset(block) + ofdm.cyclic_prefix * 0.75 + (ofdm.fft_size - 1) / 2
        taps = self.taps(middle + torch.arange(block.symbols, dtype=torch.float64) * ofdm.symbol_length)
        return taps[:, :, list(frame.senders(block.turn))].permute(2, 1, 0, 3)

    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, precoders: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        setup, window, csi = self.setup, frame.window, oracle_csi(self.setup, frame)
        random = rng.generator(setup.seed, "noise", window.round, window.index, compute=setup.compute)
        devices = list(window.devices)

        def taps(times: Tensor) -> Tensor:
            return self.taps(times + window.start)[:, :, devices] * gains[devices, None]

        inputs = [bursts[device] for device in devices]
        budget = min(2**18, 2**22 // len(devices)) if setup.compute == "cpu" else 2**20
        for faded in convolve(inputs, taps, self.lags, frame.length, self.knot_spacing, setup.compute, budget):
            yield rng.complex_normal(faded.shape, random, self.channel.noise).add_(faded), None
        if csi != "none":
            for block in frame.blocks(frame.block_symbols(len(devices) * setup.antennas, 2**21)):
                own = self._response(frame, block) * gains[list(frame.senders(block.turn))].view(-1, 1, 1, 1)
                if precoders is None:
                    known = (own.sum(0, keepdim=True) if csi == "sum" else own) @ self.to_subcarriers
                else:
                    precoded = self.to_subcarriers * frame.of_senders(precoders, block.turn)[:, None]
                    known = torch.einsum("kasl,klf->asf" if csi == "sum" else "kasl,klf->kasf", own, precoded)
                    known = known[None] if csi == "sum" else known
                yield torch.empty(setup.antennas, 0, dtype=torch.complex64), known

    def downlink(self, frame: Frame, burst: Signal) -> tuple[int, Tensor]:
        first, devices = self.lags.start, list(frame.window.devices)

        def taps(times: Tensor) -> Tensor:
            return self.taps(times + frame.window.start + first)[:, 0, devices, None]

        chunks = convolve([burst], taps, range(len(self.lags)), frame.length + len(self.lags), self.knot_spacing)
        return first, torch.cat(list(chunks), 1)

    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        for block in frame.blocks(frame.block_symbols(len(frame.window.devices), 2**21)):
            yield block, self._response(frame, block)[:, 0] @ self.to_subcarriers


def _lagrange(fraction: Tensor) -> Tensor:
    """Weights of the samples at -3 to 4 for points between 0 and 1: ``[points, 8]``."""
    return (fraction[:, None] ** torch.arange(8) @ _FROM_POWERS).float()


_FROM_POWERS = torch.linalg.inv(torch.arange(-3.0, 5.0, dtype=torch.float64)[:, None] ** torch.arange(8))
