"""Channels that fade each resource element, as the papers' models do."""

import math

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.channels.base import Channel
from airfed.phy.channels.fading import Coherence, Correlation, FadingModel
from airfed.phy.channels.grid_medium import GridMedium
from airfed.phy.channels.medium import Medium
from airfed.phy.setup import Setup
from airfed.phy.window import COHERENT, Csi

INTEGRATION_POINTS = 2**14
"""At least this many Rayleigh draws go into a link's mean power."""
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class GridChannel(Channel):
    """Gaussian fading, with correlations that fall as ``r^|lag|`` on each axis.

    A subclass overrides `shape` to turn the Rayleigh draws into its own gains.
    """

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
        """Whether every element of every link has a zero-mean Gaussian draw of its own.

        If so, the sum of the faded bursts may be drawn whole, which is faster and does not call `shape`.
        """
        return False

    def shape(self, scatter: Tensor, devices: tuple[int, ...], setup: Setup) -> Tensor:
        """Turn Rayleigh draws into this model's gains. By default they are left as they are.

        Args:
            scatter: Complex draws of unit power, ``[devices, antennas, draws, subcarriers or 1]``.
            devices: The device that each row belongs to.
            setup: The keys that all nodes share.

        Returns:
            Complex gains of the same shape. The links' large-scale gains are applied afterwards.
        """
        return scatter

    def mean_powers(self, setup: Setup) -> Tensor:
        """The mean power of `shape` for each device, ``[devices]``, integrated over evenly spread Rayleigh draws."""
        subcarriers = 1 if self.frequency_correlation == 1 else setup.ofdm.subcarriers
        draws = math.ceil(INTEGRATION_POINTS / (setup.antennas * subcarriers))
        points = _evenly_spread_rayleigh(setup.antennas * draws * subcarriers)
        scatter = points.view(1, setup.antennas, draws, subcarriers)
        powers = []
        for device in range(setup.devices):
            gains = self.shape(scatter.clone(), (device,), setup)  # A subclass may change its argument in place.
            powers.append(gains.abs().square().mean())
        return torch.stack(powers)

    def check(self, setup: Setup, csi: Csi) -> None:
        """Also refuse fading that changes too fast for pilots to measure the CSI that the scheme needs."""
        super().check(setup, csi)
        if setup.csi_age is not None:
            raise InputError(
                f"csi_age: {self.kind} is a row of draws, with no channel between them; "
                "use kind: tdl, which is flat Rayleigh fading with a tiny delay_spread"
            )
        if setup.csi != "estimated" or csi == "none":
            return
        measurable = ("round",) if csi in COHERENT else ("slot", "round")
        if self.coherence not in measurable:
            raise InputError(
                f"channel.coherence: this scenario needs CSI, and pilots cannot measure a channel that changes with "
                f"every {self.coherence}; set it to {' or '.join(measurable)}, or use csi: oracle"
            )

    def gains_per_link(self, setup: Setup, elements: int, csi: Csi) -> int:
        """As for any channel, but flat and independent fading need fewer."""
        if self.independent:
            return 0 if csi in ("none", "sum") else elements
        if self.frequency_correlation == 1 and csi != "each":
            return math.ceil(elements / setup.ofdm.subcarriers)
        return super().gains_per_link(setup, elements, csi)

    def open(self, setup: Setup) -> Medium:
        """Start the channel for a run, as a gain on each resource element."""
        amplitudes = self.amplitudes(setup)
        correlation = Correlation(self._time_correlation(setup), self.frequency_correlation, self.antenna_correlation)
        model = FadingModel(
            coherence=self.coherence,
            correlation=correlation,
            shape=self.shape,
            mean_powers=self.mean_powers(setup),
            independent=self.independent,
        )
        return self._with_travel(GridMedium(model, amplitudes, self.noise, setup), setup)

    def _time_correlation(self, setup: Setup) -> float:
        return self.time_correlation


def _evenly_spread_rayleigh(count: int) -> Tensor:
    """Points that cover the unit circular Gaussian more evenly than random draws, ``[count]``, in a fixed shuffle.

    Their powers are the quantiles of the exponential law, and their phases advance by the golden angle.
    """
    quantiles = (torch.arange(count) + 0.5) / count
    magnitudes = (-torch.log(quantiles)).sqrt()
    points = torch.polar(magnitudes, GOLDEN_ANGLE * torch.arange(count))
    order = torch.randperm(count, generator=rng.generator(0, "mean power"))
    return points[order]
