"""The tapped delay lines of 3GPP TR 38.901."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from airfed.core.errors import InputError
from airfed.phy.channels.correlation import correlate
from airfed.phy.channels.moving import DOUBLE, SpreadChannel, replay
from airfed.phy.channels.taps import Paths
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import sionna
from airfed.phy.window import Csi


class Tdl(SpreadChannel):
    """Sionna's TDL-A to E: multipath with a classical Doppler spectrum. D and E have a direct path."""

    kind: str = "tdl"
    profile: Literal["A", "B", "C", "D", "E"] = "A"
    """The delay profile."""
    antenna_correlation: float = Field(0.0, ge=0, le=1)
    """Of neighbouring antennas; for profiles A to C."""

    def paths(self, setup: Setup) -> Paths:
        model = sionna().channel.tr38901.TDL(
            self.profile,
            self.delay_spread,
            setup.ofdm.carrier,
            min_speed=self.speed,
            num_rx_ant=setup.antennas,
            **DOUBLE,
        )
        independent = replay([model] * setup.devices, setup.seed)

        def correlated(seconds: Tensor) -> Tensor:
            return correlate(independent(seconds), 2, self.antenna_correlation)

        delays = model.delays.expand(setup.devices, -1)
        gains = correlated if self.antenna_correlation else independent
        return Paths(gains, delays, self.doppler(setup), torch.ones(setup.devices))

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        if self.antenna_correlation and self.profile in "DE":
            raise InputError(
                f"channel.antenna_correlation: the direct path of TDL-{self.profile} is the same at every antenna, "
                "and mixing it would change the link power; use profile A, B or C, or kind: cdl"
            )
