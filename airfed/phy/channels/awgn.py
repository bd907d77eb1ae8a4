"""A channel without fading."""

import torch

from airfed.phy.channels.taps import Paths, TapChannel
from airfed.phy.setup import Setup


class Awgn(TapChannel):
    """No fading: bursts add up with their link gains, and noise is added."""

    kind: str = "awgn"

    def paths(self, setup: Setup) -> Paths:
        shape = (setup.devices, setup.antennas, 1)
        return Paths(lambda times: torch.ones(len(times), *shape), torch.zeros(setup.devices, 1))
