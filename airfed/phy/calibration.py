"""Calibrating a link: what a device sends, what the server measures, and what follows from it.

*Energy pilots*, repeated over many fades, give a link's mean power, and centre the timing advance that `ranging` has
found. They are all that a noncoherent scheme needs.

*Reciprocity pilots* let a device turn the downlink channel d[k], which it measures, into its uplink channel

    h[k] = gain · exp(-2πj·f_k·delay) · d[k],

where the gain and delay come from the two radios' transmit and receive chains. The device sends its pilot times the
conjugate of d[k], and what the server then receives has only those two left in its phase.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

import msgspec
import torch
from pydantic import Field
from torch import Tensor

from airfed.core.batching import Number
from airfed.core.options import Options
from airfed.phy.arrays import energy_of, power_of
from airfed.phy.frame import Block, Frame
from airfed.phy.ofdm import Ofdm, phase_step
from airfed.phy.pilots import known_symbol
from airfed.phy.setup import Setup

DETECTION_SIGMAS = 4
"""By how many standard errors a link's pilots must stand above the noise."""
DELAY_OVERSAMPLING = 16

Symbols = Iterable[tuple[Block, Tensor]]
"""A window's blocks of ``[antennas, symbols, subcarriers]``."""


class Calibration(Options):
    """Measuring the links over the air. It is done with `csi: estimated`, and whenever something drifts."""

    interval: int = Field(0, ge=0)
    """Rounds between calibrations; 0 calibrates only before round 1."""
    fades: int = Field(64, ge=1, le=4096)
    """Energy pilots for each device."""
    spacing: float | None = Field(None, ge=0)
    """Seconds between them. By default the channel's coherence time, and 0 on real radios."""

    def windows_and_slots(self, spacing: float) -> tuple[int, int]:
        """The energy pilots go in windows that are spaced in time, or else all in one."""
        return (self.fades, 1) if spacing else (1, self.fades)

    def is_due(self, last: "Calibrated | None", round_: int) -> bool:
        """Whether a link has not been calibrated since the current interval began."""
        if last is None:
            return True
        if not self.interval:
            return False
        return last.round < round_ - (round_ - 1) % self.interval


class Calibrated(msgspec.Struct, frozen=True, array_like=True):
    """When a link was calibrated."""

    round: int
    time: int
    """In samples of the server's clock."""


class Gain(msgspec.Struct, frozen=True, array_like=True):
    """A complex number in a form that can be sent and stored."""

    real: float
    imag: float

    def __complex__(self) -> complex:
        return complex(self.real, self.imag)


class Link(msgspec.Struct, frozen=True, array_like=True):
    """What calibration has found out about a device's link."""

    power: float = 1.0
    """The mean of |h|²."""
    advance: int = 0
    """Samples by which to send early."""
    gain: Gain = Gain(1.0, 0.0)
    """Of the uplink over the downlink."""
    delay: float = 0.0
    """Likewise, in samples."""


class CalibrationState(msgspec.Struct):
    """What is known of all links. The lists have an entry for each device."""

    links: list[Link]
    noise: float
    """The server's, per resource element."""
    calibrated: list[Calibrated | None]


# Energy pilots


class Energy(msgspec.Struct, array_like=True):
    """What the server measures in one turn of an energy window."""

    power: float
    """Per resource element, noise included."""
    delay: float
    """In samples."""


def energy_pilot(setup: Setup) -> Tensor:
    """``[subcarriers]``, at the device's power."""
    return known_symbol(setup.ofdm.subcarriers) * math.sqrt(setup.power)


def measure_energy(frame: Frame, symbols: Symbols) -> list[Energy]:
    """Each turn's mean power and mean delay."""
    ofdm = frame.ofdm
    energies = [0.0] * frame.turns
    steps = [0j] * frame.turns
    for block, received in symbols:
        gains = received * known_symbol(ofdm.subcarriers).conj()
        energies[block.turn] += energy_of(gains)
        steps[block.turn] += phase_step(gains)
    elements = frame.setup.antennas * frame.burst_symbols * ofdm.subcarriers
    measured = []
    for energy, step in zip(energies, steps, strict=True):
        delay = 0.0
        if abs(step) > 0.5 * energy:  # Where neighbours fade independently, or noise prevails, it says nothing.
            delay = ofdm.mean_delay(step)
        measured.append(Energy(energy / elements, delay))
    return measured


def is_detected(signal: Number, noise: Number, elements: int) -> Number:
    """Whether a power that was measured on so many elements stands out from their noise."""
    return signal > DETECTION_SIGMAS * noise / math.sqrt(elements)


@dataclass
class EnergySeries:
    """One link's measurements over many fades."""

    elements_each: int
    """How many resource elements each is the mean of."""
    measured: list[Energy] = field(default_factory=list)

    def signal_power(self, noise: float) -> float | None:
        """The mean received power less the noise, unless that is within the measurement's own error."""
        signal = fmean(energy.power for energy in self.measured) - noise
        elements = len(self.measured) * self.elements_each
        return signal if is_detected(signal, noise, elements) else None

    def lateness(self) -> int:
        """Samples by which the pilots arrived late."""
        return round(fmean(energy.delay for energy in self.measured))


# Reciprocity pilots


@dataclass(frozen=True)
class Downlink:
    """A device's measured downlink channel, on the timing with which it sends: ``d[k] = level · shape[k]``."""

    shape: Tensor
    """``[subcarriers]``, with an RMS of 1."""
    level: float

    @classmethod
    def retimed(cls, gains: Tensor, clock_shift: int, advance: int, ofdm: Ofdm) -> "Downlink":
        """From the ``[subcarriers]`` gains of a beacon that came ``clock_shift`` samples late on the device's clock.

        A timing error delays the downlink and the uplink in opposite senses, so the device takes out both its shifts.
        """
        level = math.sqrt(energy_of(gains) / len(gains))
        delay = (2 * clock_shift - advance) % ofdm.fft_size
        return cls(gains * ofdm.delay(delay) / level, level)

    def reciprocity_pilot(self, setup: Setup) -> Tensor:
        """``[subcarriers]``, at the device's power."""
        return energy_pilot(setup) * self.shape.conj()

    def uplink_gains(self, link: Link, ofdm: Ofdm) -> Tensor:
        """h[k], ``[subcarriers]``."""
        return self.shape * ofdm.delay(link.delay) * (self.level * complex(link.gain))


class Reciprocity(msgspec.Struct, array_like=True):
    """What the server measures in one turn of a reciprocity window."""

    gain: Gain
    """The link's, times the level of its downlink."""
    delay: float
    """In samples."""

    def applied_to(self, link: Link, downlink_level: float) -> Link:
        gain = Gain(self.gain.real / downlink_level, self.gain.imag / downlink_level)
        return msgspec.structs.replace(link, gain=gain, delay=self.delay)


def mean_pilots(frame: Frame, symbols: Symbols) -> Tensor:
    """``y·x* / |x|``, averaged over each turn's pilots: ``[turns, antennas, subcarriers]``."""
    totals = torch.zeros(frame.turns, frame.setup.antennas, frame.ofdm.subcarriers, dtype=torch.complex64)
    for block, received in symbols:
        totals[block.turn] += received.sum(1)
    return totals * known_symbol(frame.ofdm.subcarriers).conj() / frame.burst_symbols


def measure_reciprocity(frame: Frame, symbols: Symbols) -> list[Reciprocity]:
    """Each turn's delay, and its mean gain at the first antenna once that delay is taken out."""
    ofdm = frame.ofdm
    received = mean_pilots(frame, symbols)[:, 0]
    delays = peak_delays(received[:, None], ofdm)
    gains = (received * ofdm.delay(-delays)).mean(1) / math.sqrt(frame.setup.power)
    return [
        Reciprocity(Gain(gain.real, gain.imag), delay)
        for gain, delay in zip(gains.tolist(), delays.tolist(), strict=True)
    ]


def peak_delays(responses: Tensor, ofdm: Ofdm) -> Tensor:
    """Where the delay profiles of ``[links, antennas, subcarriers]`` peak, in samples up to the FFT's size.

    It is the vertex of a parabola through the three highest points of the oversampled profile.
    """
    bins = torch.zeros(*responses.shape[:2], DELAY_OVERSAMPLING * ofdm.fft_size, dtype=torch.complex64)
    bins[..., (ofdm.frequencies * ofdm.fft_size).round().long()] = responses
    profile = power_of(torch.fft.ifft(bins)).double().sum(1)
    peak = profile.argmax(1, keepdim=True)
    around = (peak + torch.tensor([-1, 0, 1])) % profile.shape[1]
    before, top, after = profile.gather(1, around).unbind(1)
    vertex = ((before - after) / (2 * (before - 2 * top + after))).nan_to_num(0, 0, 0)
    return (peak[:, 0] + vertex) / DELAY_OVERSAMPLING
