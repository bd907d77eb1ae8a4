"""Large-scale gains from the devices' distances."""

import math

import torch
from pydantic import Field

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.core.options import Options, per_device
from airfed.phy.setup import Setup


class PathLoss(Options):
    """Log-distance path loss with log-normal shadowing, drawn once for the run."""

    distances: float | list[float] = 100.0
    """Metres: one number, or one per device."""
    reference: float = Field(100.0, gt=0)
    """The distance at which a link has 0 dB."""
    exponent: float = Field(3.0, ge=0, le=10)
    """Power falls as distance to the minus this."""
    shadowing_db: float = Field(0.0, ge=0, le=30)
    """Standard deviation."""

    def gains_db(self, setup: Setup) -> list[float]:
        """For each device, ``shadowing - 10·exponent·log10(distance / reference)``."""
        distances = per_device(self.distances, setup.devices, "channel.path_loss.distances")
        if min(distances) <= 0:
            raise InputError(f"channel.path_loss.distances: {min(distances)} is not a distance; give metres above 0")
        gains_db = []
        for device, distance in enumerate(distances):
            random = rng.generator(setup.seed, "shadowing", device)
            shadowing_db = self.shadowing_db * torch.randn((), generator=random).item()
            loss_db = 10 * self.exponent * math.log10(distance / self.reference)
            gains_db.append(shadowing_db - loss_db)
        return gains_db
