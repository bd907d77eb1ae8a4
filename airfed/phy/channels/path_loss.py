"""Large-scale gains from the devices' distances."""

import math

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.core.options import Options, per_device
from airfed.phy.setup import Setup
from airfed.phy.site.placement import SPEED_OF_LIGHT


class PathLoss(Options):
    """Log-distance path loss with log-normal shadowing, drawn once for the run."""

    distances: float | list[float] = 100.0
    """Metres: one number, or one per device. A `placement` takes their place."""
    reference: float = Field(100.0, gt=0)
    """The distance at which a link has `reference_loss_db`."""
    reference_loss_db: float | None = Field(None, ge=0, le=300)
    """By default 0, and with a `link_budget` the loss of free space at that distance and `ofdm.carrier`."""
    exponent: float = Field(3.0, ge=0, le=10)
    """Power falls as distance to the minus this."""
    shadowing_db: float = Field(0.0, ge=0, le=30)
    """Standard deviation."""

    def own_distances(self, setup: Setup) -> Tensor:
        """``[devices]``, from its key."""
        distances = per_device(self.distances, setup.devices, "channel.path_loss.distances")
        if min(distances) <= 0:
            raise InputError(f"channel.path_loss.distances: {min(distances)} is not a distance; give metres above 0")
        return torch.tensor(distances, dtype=torch.float64)

    def beyond_reference_db(self, distances: Tensor) -> Tensor:
        """``10·exponent·log10(distance / reference)``."""
        return 10 * self.exponent * (distances / self.reference).log10()

    def gains_db(self, distances: Tensor, setup: Setup, absolute: bool) -> Tensor:
        """For ``[devices]`` at these distances: their shadowing, less the loss up to the reference and beyond it."""
        randoms = (rng.generator(setup.seed, "shadowing", device) for device in range(setup.devices))
        shadowing_db = self.shadowing_db * torch.stack([torch.randn((), generator=own) for own in randoms]).double()
        return shadowing_db - self._to_reference_db(setup, absolute) - self.beyond_reference_db(distances)

    def _to_reference_db(self, setup: Setup, absolute: bool) -> float:
        if self.reference_loss_db is not None or not absolute:
            return self.reference_loss_db or 0.0
        wavelength = SPEED_OF_LIGHT / setup.ofdm.carrier
        return 20 * math.log10(4 * math.pi * self.reference / wavelength)
