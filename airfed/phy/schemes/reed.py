"""Resource-element energy difference (Chen and Bozorgasl, arXiv 2605.07263)."""

import math
from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import BadKeyError
from airfed.phy.arrays import energy_of, power_of
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.schemes.base import DeviceView, Plan, Report, Scheme, ServerView, Truth
from airfed.phy.setup import Setup


class Reed(Scheme):
    """Noncoherent: a value is the difference of the energies on two elements. Needs only mean link powers."""

    kind: str = "reed"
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
        return {} if self.gain else {"size": values.abs().mean().item()}

    def plan(self, view: ServerView) -> Plan:
        if self.gain:
            return {}
        need = max(report["size"] / power for report, power in zip(view.reports, view.link_powers, strict=True))
        # With nothing to send the gain is infinite, and the estimate exactly zero.
        return {"gain": (self.energy or 2 * self.chips * view.setup.power) / need if need else math.inf}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        gain = self.gain or view.plan["gain"]
        scale = gain / (self.chips * view.link_power) if gain < math.inf else 0.0
        signed = values.abs().mul_(scale).sqrt_().copysign_(values)
        amplitudes = torch.stack((signed, -signed)).relu_().to(torch.complex64)
        if not self.dither:
            return amplitudes.view(1, -1).expand(self.chips, -1)
        # A device uses one element of a pair, so the pair can share a phase.
        phases = rng.phasors(self.chips * len(values), view.generator("dither"))
        return (phases.view(self.chips, 1, -1) * amplitudes).view(self.chips, -1)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        positive, negative = power_of(grid).sum((0, 1)).view(2, -1)
        return (positive - negative) / (len(grid) * (self.gain or view.plan["gain"]))

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        """Stale calibration's squared bias, plus the variance of fading, noise, their product and correlated chips."""
        model, chips, antennas = truth.model, self.chips, view.setup.antennas
        if not isinstance(model, Rayleigh):
            return None
        stale = torch.tensor(
            [true / believed for true, believed in zip(truth.link_powers, view.link_powers, strict=True)]
        )
        arriving = truth.values * stale[:, None]
        signed, squares = arriving.sum(0), energy_of(arriving)
        bias, size = signed - truth.values.sum(0), arriving.abs_().sum(0)
        sums = (energy_of(signed) + energy_of(size)) / 2  # S₊² + S₋²
        step = {"symbol": model.time_correlation**truth.slot_symbols, "slot": model.time_correlation, "round": 1.0}
        shared = (squares if self.dither else sums) * _pairs(step[model.coherence], chips)
        fading = (sums / chips + shared / chips**2) * (1 + _pairs(model.antenna_correlation, antennas) / antennas)
        noise = model.noise / (self.gain or view.plan["gain"])
        variance = (fading + 2 * noise * size.sum().item()) / view.length + 2 * chips * noise**2
        return variance / antennas + energy_of(bias) / view.length


def _pairs(correlation: float, count: int) -> float:
    """The sum of the power correlations over all ordered pairs in a row."""
    return sum(2 * (count - lag) * correlation ** (2 * lag) for lag in range(1, count)) if correlation else 0.0
