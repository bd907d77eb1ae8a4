"""Rician fading."""

import math

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.phy.channels.grid import GridChannel
from airfed.phy.setup import Setup


class Rician(GridChannel):
    """Rayleigh scatter plus a fixed direct path, which has its own phase and angle for each device."""

    kind: str = "rician"
    k_factor_db: float = Field(6.0, ge=-100, le=100)
    """Power of the direct path over that of the scatter."""

    def shape(self, scatter: Tensor, devices: tuple[int, ...], setup: Setup) -> Tensor:
        ratio = 10 ** (self.k_factor_db / 10)
        phase = torch.tensor([rng.uniform(setup.seed, "direct phase", device) for device in devices])
        angle = torch.tensor([rng.uniform(setup.seed, "direct angle", device) for device in devices]) * math.pi
        # Antennas stand in a line, half a wavelength apart.
        half_turns = phase.view(-1, 1) + angle.sin().view(-1, 1) * torch.arange(scatter.shape[1])
        direct = math.sqrt(ratio) * torch.exp(1j * math.pi * half_turns)
        return (scatter + direct[..., None, None]) / math.sqrt(ratio + 1)

    def mean_powers(self, setup: Setup) -> Tensor:
        return torch.ones(setup.devices)
