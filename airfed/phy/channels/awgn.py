"""A channel without fading."""

import torch
from torch import Tensor

from airfed.phy.channels.taps import Paths, TapChannel
from airfed.phy.setup import Setup


class Awgn(TapChannel):
    """No fading: bursts add up with their link gains, and noise is added."""

    kind: str = "awgn"

    def paths(self, setup: Setup) -> Paths:
        """One path for each link, with the gain 1 and no delay."""

        def gains(seconds: Tensor) -> Tensor:
            return torch.ones(len(seconds), setup.devices, setup.antennas, 1)

        return Paths(gains, delays=torch.zeros(setup.devices, 1))
