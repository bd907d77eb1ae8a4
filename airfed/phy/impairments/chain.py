"""What real radios do to samples."""

import math
from collections.abc import Iterable, Iterator

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.core.options import Options, per_device
from airfed.phy.arrays import power_of
from airfed.phy.filtering import resample, rotation
from airfed.phy.frame import Window
from airfed.phy.setup import Setup, State
from airfed.phy.stream import Signal, reader

SERVER = -1
"""Stands for the server wherever a device's index is expected."""


class Analogue(Options):
    """The faults of one radio's analogue parts and converters. Levels are relative to its nominal signal."""

    random_phase: bool = False
    """The oscillator starts at an arbitrary phase."""
    phase_noise_hz: float = Field(0.0, ge=0)
    """The oscillator's 3 dB linewidth; its phase is a random walk."""
    iq_gain_db: float = Field(0.0, ge=-20, le=20)
    """Gain of the quadrature branch over the in-phase branch."""
    iq_phase_deg: float = Field(0.0, ge=-45, le=45)
    """How far the branches are from a right angle."""
    dc_offset_db: float | None = Field(None, le=60)
    """Power of the carrier leak."""
    amplifier_backoff_db: float | None = Field(None, ge=-60, le=100)
    """How far the transmit amplifier's saturation lies above the nominal power (Rapp model)."""
    amplifier_smoothness: float = Field(2.0, ge=0.5, le=10)
    """The Rapp model's exponent; higher is closer to a hard limit."""
    clipping_db: float | None = Field(None, ge=-60, le=100)
    """How far the converters' full scale lies above a branch's nominal level; 12 if only bits are given."""
    converter_bits: int | None = Field(None, ge=1, le=24)
    """The converters' resolution."""


class Impairments(Analogue):
    """Faults of each device's radio. Each draws an offset within ± a number, or takes its own from a list."""

    timing_offset: float | list[float] = 0.0
    """Samples by which a device's clock is late; may be fractional."""
    timing_jitter: float = Field(0.0, ge=0, le=1e6)
    """Standard deviation, in samples, of a further offset for each burst."""
    cfo_ppm: float | list[float] = 0.0
    """Carrier offset."""
    clock_ppm: float | list[float] = 0.0
    """Sample-clock offset. Without a beacon, devices regain their timing at the start of each window."""
    server: Analogue = Analogue()
    """The server's radio, with the keys from `random_phase` to `converter_bits`. Its clock is the reference."""

    def offsets(self, name: str, setup: Setup) -> list[float]:
        given = getattr(self, name)
        if isinstance(given, list):
            return per_device(given, setup.devices, f"impairments.{name}")
        return [given * rng.uniform(setup.seed, name, device) for device in range(setup.devices)]

    def check(self, setup: Setup) -> None:
        for name, limit in (("timing_offset", 1e6), ("cfo_ppm", 1e3), ("clock_ppm", 1e3)):
            if max(map(abs, self.offsets(name, setup))) > limit:
                raise InputError(f"impairments.{name}: {getattr(self, name)} is beyond ±{limit:g}; lower it")

    def chains(self, setup: Setup) -> dict[int, "Chain"]:
        """Every radio's chain, by device; `SERVER` has the server's."""
        offsets = zip(*(self.offsets(name, setup) for name in ("timing_offset", "cfo_ppm", "clock_ppm")), strict=True)
        chains = {
            device: Chain(setup, device, self, timing, cfo_ppm, clock_ppm, self.timing_jitter)
            for device, (timing, cfo_ppm, clock_ppm) in enumerate(offsets)
        }
        return chains | {SERVER: Chain(setup, SERVER, self.server)}


class Chain:
    """One radio between its samples and the air. Transmitter and receiver share its clock and oscillator."""

    def __init__(
        self,
        setup: Setup,
        radio: int,
        faults: Analogue,
        timing: float = 0.0,
        cfo_ppm: float = 0.0,
        clock_ppm: float = 0.0,
        jitter: float = 0.0,
    ) -> None:
        self.setup, self.radio, self.faults = setup, radio, faults
        self.timing, self.jitter, self.slip = timing, jitter, -clock_ppm * 1e-6
        self.frequency = cfo_ppm * 1e-6 * setup.ofdm.carrier / setup.ofdm.sample_rate
        self.phase = math.pi * rng.uniform(setup.seed, "oscillator", radio) if faults.random_phase else 0.0
        self.clean = not self.frequency and all(
            getattr(faults, name) == field.default for name, field in Analogue.model_fields.items()
        )
        self.state: State = {}

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> Signal:
        """Send ``count`` samples from the radio's time ``start``. The result's time counts from the window's start."""
        if not self.clean:
            chunks = self._analogue(window, start, chunks, self._level(self.setup.power), sending=True)
        delay = self._lateness(window, start)
        if self.jitter:
            random = rng.generator(self.setup.seed, "jitter", window.round, window.index, self.radio)
            delay += self.jitter * torch.randn((), generator=random).item()
        if not self.slip and delay == round(delay):
            return reader(chunks, start - window.start + round(delay))
        # The interpolator rings for a few samples before and after the burst.
        lead, length = math.floor(delay) - 16, math.ceil(count * (1 + self.slip)) + 34
        return reader(resample(reader(chunks), delay - lead, self.slip, length), start - window.start + lead)

    def receive(self, window: Window, start: int, count: int, air: Signal, power: float) -> Iterable[Tensor]:
        """Sample ``air``, whose time counts from the window's start and whose nominal power is ``power``."""
        early = start - window.start + self._lateness(window, start)
        return self.digitize(window, start, resample(air, -early, -self.slip, count), power)

    def digitize(self, window: Window, start: int, chunks: Iterable[Tensor], power: float) -> Iterable[Tensor]:
        return chunks if self.clean else self._analogue(window, start, chunks, self._level(power), sending=False)

    def _level(self, power: float) -> float:
        """The RMS of samples whose resource elements have ``power``."""
        return math.sqrt(power * self.setup.ofdm.subcarriers / self.setup.ofdm.fft_size)

    def _lateness(self, window: Window, time: int) -> float:
        return self.timing + self.slip * (time if self.setup.csi == "estimated" else time - window.start)

    def _analogue(
        self, window: Window, time: int, chunks: Iterable[Tensor], level: float, *, sending: bool
    ) -> Iterator[Tensor]:
        random = rng.generator(self.setup.seed, "phase noise", window.round, window.index, self.radio, time)
        for chunk in chunks:
            carrier = self._oscillator(time, chunk.shape[-1], random)
            if sending:
                yield self._amplify(self._mix(self._convert(chunk, level), level), level) * carrier
            else:
                yield self._convert(self._mix(chunk * carrier.conj_physical(), level), level)
            time += chunk.shape[-1]

    def _oscillator(self, time: int, count: int, random: torch.Generator) -> Tensor:
        # A device counts its own samples, while its carrier runs on in true time.
        rate = self.frequency * (1 + self.slip)
        carrier = rotation(rate, time, count) * complex(math.cos(self.phase), math.sin(self.phase))
        if not self.faults.phase_noise_hz:
            return carrier
        spread = math.sqrt(2 * math.pi * self.faults.phase_noise_hz / self.setup.ofdm.sample_rate)
        steps = torch.randn(count, generator=random) * spread
        steps[0] = steps[0] * math.sqrt(abs(time - self.state.get("time", 0)) + 1) + self.state.get("phase", 0.0)
        walk = steps.cumsum(0)
        self.state = {"time": time + count, "phase": walk[-1].item() % (2 * math.pi)}
        return carrier * torch.complex(walk.cos(), walk.sin())

    def _mix(self, samples: Tensor, level: float) -> Tensor:
        faults = self.faults
        if faults.iq_gain_db or faults.iq_phase_deg:
            angle = math.radians(faults.iq_phase_deg)
            skew = 10 ** (faults.iq_gain_db / 20) * complex(math.cos(angle), math.sin(angle))
            samples = (samples * ((1 + skew) / 2)).add_(samples.conj_physical(), alpha=(1 - skew) / 2)
        return samples if faults.dc_offset_db is None else samples + level * 10 ** (faults.dc_offset_db / 20)

    def _amplify(self, samples: Tensor, level: float) -> Tensor:
        if self.faults.amplifier_backoff_db is None:
            return samples
        drive = power_of(samples) / (level**2 * 10 ** (self.faults.amplifier_backoff_db / 10))
        exponent = self.faults.amplifier_smoothness
        return samples * drive.pow_(exponent).add_(1).log_().mul_(-0.5 / exponent).exp_()

    def _convert(self, samples: Tensor, level: float) -> Tensor:
        headroom, bits = self.faults.clipping_db, self.faults.converter_bits
        if headroom is None and bits is None:
            return samples
        full_scale = level / math.sqrt(2) * 10 ** ((12 if headroom is None else headroom) / 20)
        branches = torch.view_as_real(samples).clamp(-full_scale, full_scale)
        if bits is not None:
            half = 2 ** (bits - 1)
            branches.mul_(half / full_scale).floor_().clamp_(max=half - 1).add_(0.5).mul_(full_scale / half)
        return torch.view_as_complex(branches)
