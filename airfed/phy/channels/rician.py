"""Rician fading."""

import math

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.phy.channels.scatter import Scatter
from airfed.phy.setup import Setup


class Rician(Scatter):
    """Rayleigh scatter plus a fixed direct path, which has its own phase and angle for each device."""

    kind: str = "rician"
    k_factor_db: float = Field(6.0, ge=-100, le=100)
    """Power of the direct path over that of the scatter."""

    def shape(self, scatter: Tensor, devices: tuple[int, ...], setup: Setup) -> Tensor:
        """``h = (scatter + √K·exp(jπ·(phase + n·sin(angle)))) / √(K + 1)`` at antenna n, shaped like the scatter.

        The antennas stand in a line, half a wavelength apart.
        """
        k_factor = 10 ** (self.k_factor_db / 10)
        phases = torch.tensor([rng.uniform(setup.seed, "direct phase", device) for device in devices])
        angles = self._angles(devices, setup)
        antenna_numbers = torch.arange(scatter.shape[1])
        half_turns = phases.view(-1, 1) + angles.sin().view(-1, 1) * antenna_numbers
        direct = math.sqrt(k_factor) * torch.exp(1j * math.pi * half_turns)
        return (scatter + direct[..., None, None]) / math.sqrt(k_factor + 1)

    def _angles(self, devices: tuple[int, ...], setup: Setup) -> Tensor:
        if self._placement:
            return self._placement.bearings(setup.seed, devices)
        return torch.tensor([rng.uniform(setup.seed, "direct angle", device) for device in devices]) * math.pi

    def mean_powers(self, setup: Setup) -> Tensor:
        return torch.ones(setup.devices)
