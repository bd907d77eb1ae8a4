"""The clustered delay lines of 3GPP TR 38.901."""

import math
from typing import Any, Literal

import torch

from airfed.core import rng
from airfed.phy.channels.moving import DOUBLE, SpreadChannel, line_array, replay
from airfed.phy.channels.taps import Paths
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import sionna


class Cdl(SpreadChannel):
    """Sionna's CDL-A to E: rays with angles, seen by a line of antennas. D and E have a direct path."""

    kind: str = "cdl"
    profile: Literal["A", "B", "C", "D", "E"] = "A"
    """The cluster profile."""

    def paths(self, setup: Setup) -> Paths:
        carrier = setup.ofdm.carrier
        arrays = line_array(1, carrier), line_array(setup.antennas, carrier)

        def angles(purpose: str) -> list[float]:
            return [math.pi * rng.uniform(setup.seed, purpose, device) for device in range(setup.devices)]

        # The profile's angles and direct phase are fixed, so devices would fade alike without their own of each.
        def link(bearing: float, heading: float) -> Any:
            return sionna().channel.tr38901.CDL(
                self.profile,
                self.delay_spread,
                carrier,
                *arrays,
                "uplink",
                bs_orientation=torch.tensor([bearing, 0.0, 0.0]),
                ut_velocity=self.speed * torch.tensor([math.cos(heading), math.sin(heading), 0.0]),
                **DOUBLE,
            )

        models = list(map(link, angles("bearing"), angles("heading")))
        gains, turn = replay(models, setup.seed), torch.exp(1j * torch.tensor(angles("direct phase")))[:, None, None]
        delays = models[0](1, 1, 1.0)[1].view(1, -1).expand(setup.devices, -1)
        return Paths(lambda seconds: gains(seconds) * turn, delays, self.doppler(setup))
