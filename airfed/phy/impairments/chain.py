"""A radio's faults in the order in which samples meet them."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.filtering import SINC_HALF_WIDTH
from airfed.phy.impairments.amplifier import amplify
from airfed.phy.impairments.clock import SampleClock
from airfed.phy.impairments.converter import convert
from airfed.phy.impairments.keys import Analogue, Impairments
from airfed.phy.impairments.mixer import mix
from airfed.phy.impairments.oscillator import Oscillator
from airfed.phy.resampling import resample
from airfed.phy.setup import Setup
from airfed.phy.stream import Signal, reader
from airfed.phy.window import Window

SERVER = -1
"""Stands for the server wherever a device's index is expected."""


class Chain:
    """One radio between its samples and the air. Transmitter and receiver share its clock and oscillator."""

    def __init__(self, setup: Setup, radio: int, faults: Analogue, clock: SampleClock, cfo_ppm: float) -> None:
        self.setup = setup
        self.radio = radio
        self.faults = faults
        self.clock = clock
        frequency = cfo_ppm * 1e-6 * setup.ofdm.carrier / setup.ofdm.sample_rate
        frequency *= 1 + clock.slip  # A device counts its own samples, while its carrier runs on in true time.
        phase = math.pi * rng.uniform(setup.seed, "oscillator", radio) if faults.random_phase else 0.0
        self.oscillator = Oscillator(frequency, phase, faults.phase_noise_hz, setup.ofdm.sample_rate)
        self.flawless = faults.flawless and not frequency

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> Signal:
        """Send ``count`` samples from the radio's time ``start``. The result's time counts from the window's start."""
        if not self.flawless:
            chunks = self._transmitter(window, start, chunks)
        delay = self.clock.lateness(window, start) + self._jitter(window)
        slip = self.clock.slip
        if not slip and delay == round(delay):
            return reader(chunks, start - window.start + round(delay))
        # The interpolator rings for a few samples before and after the burst.
        lead = math.floor(delay) - SINC_HALF_WIDTH
        length = math.ceil(count * (1 + slip)) + 2 * SINC_HALF_WIDTH + 2
        return reader(resample(reader(chunks), delay - lead, slip, length), start - window.start + lead)

    def receive(self, window: Window, start: int, count: int, air: Signal, power: float) -> Iterable[Tensor]:
        """Sample ``air``, whose time counts from the window's start and whose nominal power is ``power``."""
        first = start - window.start + self.clock.lateness(window, start)
        return self.digitize(window, start, resample(air, -first, -self.clock.slip, count), power)

    def digitize(self, window: Window, start: int, chunks: Iterable[Tensor], power: float) -> Iterable[Tensor]:
        """The receiver alone, for ``[..., samples]`` that are on the radio's clock already."""
        return chunks if self.flawless else self._receiver(window, start, chunks, power)

    def _transmitter(self, window: Window, start: int, chunks: Iterable[Tensor]) -> Iterator[Tensor]:
        level = self._level(self.setup.power)
        for samples, carrier in self._with_carrier(window, start, chunks):
            samples = convert(samples, level, self.faults)
            samples = mix(samples, level, self.faults)
            samples = amplify(samples, level, self.faults)
            yield samples * carrier

    def _receiver(self, window: Window, start: int, chunks: Iterable[Tensor], power: float) -> Iterator[Tensor]:
        level = self._level(power)
        for samples, carrier in self._with_carrier(window, start, chunks):
            samples = samples * carrier.conj_physical()
            samples = mix(samples, level, self.faults)
            yield convert(samples, level, self.faults)

    def _with_carrier(self, window: Window, time: int, chunks: Iterable[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        random = rng.generator(self.setup.seed, "phase noise", *window.tag, self.radio, time)
        for samples in chunks:
            yield samples, self.oscillator.carrier(time, samples.shape[-1], random)
            time += samples.shape[-1]

    def _jitter(self, window: Window) -> float:
        if not self.clock.jitter:
            return 0.0
        random = rng.generator(self.setup.seed, "jitter", *window.tag, self.radio)
        return self.clock.jitter * torch.randn((), generator=random).item()

    def _level(self, power: float) -> float:
        """The RMS of samples whose resource elements have ``power``."""
        return math.sqrt(power * self.setup.ofdm.subcarriers / self.setup.ofdm.fft_size)


def chains_of(impairments: Impairments, setup: Setup) -> dict[int, Chain]:
    """Every radio's chain, by device; `SERVER` has the server's."""
    timing_offsets = impairments.offsets("timing_offset", setup)
    cfo_ppm = impairments.offsets("cfo_ppm", setup)
    clock_ppm = impairments.offsets("clock_ppm", setup)
    chains = {}
    for device in range(setup.devices):
        clock = SampleClock(
            offset=timing_offsets[device],
            slip=-clock_ppm[device] * 1e-6,
            jitter=impairments.timing_jitter,
            free_running=setup.csi == "estimated",
        )
        chains[device] = Chain(setup, device, impairments, clock, cfo_ppm[device])
    chains[SERVER] = Chain(setup, SERVER, impairments.server, SampleClock(), cfo_ppm=0.0)
    return chains
