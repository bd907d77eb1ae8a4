"""Resource-element energy difference (Chen and Bozorgasl, arXiv 2605.07263)."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import number, reciprocal
from airfed.core.errors import BadKeyError
from airfed.phy.arrays import added, energy_of, power_of, reduced
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.messages import Plan, Report, stacked
from airfed.phy.schemes.views import DeviceView, ServerView, Truth
from airfed.phy.setup import Setup

VALUES_AT_ONCE = 2**18
"""The closed form takes the senders in groups, and so makes no copy of all their values."""


class Reed(Scheme):
    """Noncoherent: a value is the difference of the energies on two elements. Needs only mean link powers.

    A device puts the energy ``gain·|value| / (chips·link_power)`` on a value's positive or its negative element, once
    in each slot. A slot holds all positive elements and then all negative ones.
    """

    kind: str = "reed"
    separable: ClassVar[bool] = True
    rival_keys: ClassVar[tuple[str, ...]] = ("energy", "gain")

    chips: int = Field(1, ge=1, le=4096)
    """Pairs of elements for each value, sent in consecutive slots."""
    dither: bool = True
    """Give each device and chip its own random phase."""
    energy: float | None = Field(None, gt=0)
    """Mean energy per value of the device that needs most; 2·chips·power by default."""
    gain: float | None = Field(None, gt=0)
    """Received energy per unit of update, fixed in place of `energy`."""

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        if self.energy is not None and self.gain is not None:
            raise BadKeyError("gain", "it and energy both set the transmit level; give only one")
        return self

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return self.chips, 2 * length

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The mean magnitude, to which the device's energy is proportional."""
        return {} if self.gain else {"size": number(reduced(torch.sum, values.abs())) / values.numel()}

    def plan(self, view: ServerView) -> Plan:
        if self.gain:
            return {}
        energy_at_unit_gain = number((view.reported("size") / stacked(view.link_powers)).amax())
        energy = self.energy or 2 * self.chips * view.setup.power
        # With nothing to send the gain is zero, and so is the estimate.
        return {"gain": energy * reciprocal(energy_at_unit_gain)}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        energy_per_unit = self._gain(view) / (self.chips * view.link_power)
        # Roots of zeros are slow, so they come before the split.
        amplitudes = (values.abs() * energy_per_unit).sqrt_()
        positive = amplitudes.copysign(values).relu()
        negative = amplitudes - positive
        if not self.dither:
            return torch.cat((positive, negative)).to(torch.complex64).expand(self.chips, -1)
        # A device uses one element of a pair, so the pair can share a phase.
        phases = rng.phasors(self.chips * values.numel(), view.generator("dither")).view(self.chips, -1)
        return torch.cat((phases * positive, phases * negative), 1)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        """The energy difference, which is unbiased because both elements carry the same noise power."""
        antennas = len(grid)
        positive, negative = power_of(grid).sum((0, 1)).view(2, -1)
        return (positive - negative) * reciprocal(antennas * self._gain(view))

    def theory(self, view: ServerView, truth: Truth) -> float | Tensor | None:
        """Stale calibration's squared bias, plus the variance of fading, noise, their product and correlated chips.

        S₊ and S₋ are the sums of a value's positive and of its negative parts over the senders, as they arrive.
        """
        model = truth.model
        if not isinstance(model, Rayleigh):
            return None
        chips = self.chips
        antennas = view.setup.antennas
        calibration_errors = (stacked(truth.link_powers) / stacked(view.link_powers)).float()
        at_once = max(1, VALUES_AT_ONCE // view.length)
        senders_squares = 0.0
        signed_sums = None  # S₊ - S₋
        magnitude_sums = None  # S₊ + S₋
        for first in range(0, len(view.devices), at_once):
            arriving = truth.values[first : first + at_once] * calibration_errors[first : first + at_once, None]
            senders_squares += energy_of(arriving)
            signed_sums = added(signed_sums, arriving.sum(0))
            magnitude_sums = added(magnitude_sums, arriving.abs_().sum(0))
        assert signed_sums is not None and magnitude_sums is not None
        squared_sums = (energy_of(signed_sums) + energy_of(magnitude_sums)) / 2  # S₊² + S₋²
        bias = signed_sums - truth.values.sum(0)

        # Dither decorrelates the products of different senders from chip to chip, and leaves each one's own square.
        shared_by_chips = senders_squares if self.dither else squared_sums
        chip_covariance = shared_by_chips * _pair_correlations(_chip_correlation(model, truth.slot_symbols), chips)
        antenna_factor = 1 + _pair_correlations(model.antenna_correlation, antennas) / antennas
        fading = (squared_sums / chips + chip_covariance / chips**2) * antenna_factor
        noise = model.noise * reciprocal(self._gain(view))
        signal_times_noise = 2 * noise * number(magnitude_sums.sum())
        variance = (fading + signal_times_noise) / view.length + 2 * chips * noise**2
        return variance / antennas + energy_of(bias) / view.length

    def _gain(self, view: DeviceView | ServerView) -> float:
        return self.gain or view.plan["gain"]


def _chip_correlation(model: Rayleigh, slot_symbols: int) -> float:
    """The amplitude correlation of the fading on two consecutive chips, which are one slot apart."""
    if model.coherence == "round":
        return 1.0
    if model.coherence == "slot":
        return model.time_correlation
    return model.time_correlation**slot_symbols


def _pair_correlations(correlation: float, count: int) -> float:
    """The sum of the power correlations ``correlation^(2·|i - j|)`` over all ordered pairs i ≠ j in a row."""
    if not correlation:
        return 0.0
    return sum(2 * (count - lag) * correlation ** (2 * lag) for lag in range(1, count))
