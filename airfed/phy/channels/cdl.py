"""The clustered delay lines of 3GPP TR 38.901."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.channels.moving import DOUBLE_ON_CPU, SpreadChannel, line_array, path_gains_of
from airfed.phy.channels.taps import Paths
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import sionna


class Cdl(SpreadChannel):
    """Sionna's CDL-A to E: rays with angles, seen by a line of antennas. D and E have a direct path."""

    kind: str = "cdl"
    profile: Literal["A", "B", "C", "D", "E"] = "A"
    """The cluster profile."""

    def paths(self, setup: Setup) -> Paths:
        # The profile's angles and direct phase are fixed, so devices would fade alike without their own of each.
        models = self._models(setup, _angles(setup, "bearing"), _angles(setup, "heading"))
        rotations = torch.exp(1j * torch.tensor(_angles(setup, "direct phase")))[:, None, None]
        unrotated = path_gains_of(models, setup.seed)

        def gains(seconds: Tensor) -> Tensor:
            return unrotated(seconds) * rotations

        _, delays = models[0](batch_size=1, num_time_steps=1, sampling_frequency=1.0)
        return Paths(gains, delays.view(1, -1).expand(setup.devices, -1), self.doppler(setup))

    def _models(self, setup: Setup, bearings: list[float], headings: list[float]) -> list[Any]:
        """Sionna's model for each device: the server's array is turned by its bearing, and it moves on its heading."""
        carrier = setup.ofdm.carrier
        device_array = line_array(1, carrier)
        server_array = line_array(setup.antennas, carrier)
        return [
            sionna().channel.tr38901.CDL(
                self.profile,
                self.delay_spread,
                carrier,
                ut_array=device_array,
                bs_array=server_array,
                direction="uplink",
                bs_orientation=torch.tensor([bearing, 0.0, 0.0]),
                ut_velocity=self.speed * torch.tensor([math.cos(heading), math.sin(heading), 0.0]),
                **DOUBLE_ON_CPU,
            )
            for bearing, heading in zip(bearings, headings, strict=True)
        ]


def _angles(setup: Setup, purpose: str) -> list[float]:
    """One for each device, uniform in [-π, π)."""
    return [math.pi * rng.uniform(setup.seed, purpose, device) for device in range(setup.devices)]
