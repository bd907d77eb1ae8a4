"""The scenario's keys for the faults of radios."""

from pydantic import Field

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.core.options import Options, per_device
from airfed.phy.setup import Setup

LARGEST_OFFSETS = {"timing_offset": 1e6, "cfo_ppm": 1e3, "clock_ppm": 1e3}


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

    @property
    def flawless(self) -> bool:
        return all(getattr(self, name) == field.default for name, field in Analogue.model_fields.items())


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
        """Each device's own value of one of the offsets."""
        given = getattr(self, name)
        if isinstance(given, list):
            return per_device(given, setup.devices, f"impairments.{name}")
        return [given * rng.uniform(setup.seed, name, device) for device in range(setup.devices)]

    def check(self, setup: Setup) -> None:
        for name, limit in LARGEST_OFFSETS.items():
            if max(map(abs, self.offsets(name, setup))) > limit:
                raise InputError(f"impairments.{name}: {getattr(self, name)} is beyond ±{limit:g}; lower it")
