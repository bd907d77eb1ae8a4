"""The clustered delay lines of 3GPP TR 38.901."""

from typing import Any, Literal

import torch
from torch import Tensor

from airfed.phy.channels.moving import DOUBLE_ON_CPU, SpreadChannel, as_vector, line_array, path_gains_of, random_angles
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
        models = self._models(setup)
        rotations = torch.exp(1j * random_angles(setup, "direct phase").float())[:, None, None]
        unrotated = path_gains_of(models, setup.seed)

        def gains(seconds: Tensor) -> Tensor:
            return unrotated(seconds) * rotations

        _, delays = models[0](batch_size=1, num_time_steps=1, sampling_frequency=1.0)
        return Paths(gains, delays.view(1, -1).expand(setup.devices, -1), self.doppler(setup))

    def _models(self, setup: Setup) -> list[Any]:
        """Sionna's model for each device. The device lies on its x axis, so the server's array is turned instead."""
        turns = random_angles(setup, "bearing")
        velocities = self.velocities(setup)
        if self._placement:
            turns = -self._placement.bearings(setup.seed, range(setup.devices))
            velocities = velocities * torch.exp(1j * turns)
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
                bs_orientation=torch.tensor([turn, 0.0, 0.0]),
                ut_velocity=as_vector(velocity).float(),
                **DOUBLE_ON_CPU,
            )
            for turn, velocity in zip(turns.tolist(), velocities, strict=True)
        ]
