"""The tapped delay lines of 3GPP TR 38.901."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from airfed.core.errors import InputError
from airfed.phy.channels.correlation import correlate
from airfed.phy.channels.moving import DOUBLE_ON_CPU, SpreadChannel, path_gains_of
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
        speeds = self.speeds(setup)
        models = {speed: self._model(setup, speed) for speed in set(speeds)}
        independent = path_gains_of([models[speed] for speed in speeds], setup.seed)

        def correlated(seconds: Tensor) -> Tensor:
            return correlate(independent(seconds), axis=2, correlation=self.antenna_correlation)

        delays = models[speeds[0]].delays.expand(setup.devices, -1)
        gains = correlated if self.antenna_correlation else independent
        return Paths(gains, delays, self.doppler(setup), powers=torch.ones(setup.devices))

    def _model(self, setup: Setup, speed: float) -> Any:
        return sionna().channel.tr38901.TDL(
            self.profile,
            self.delay_spread,
            setup.ofdm.carrier,
            min_speed=speed,
            num_rx_ant=setup.antennas,
            **DOUBLE_ON_CPU,
        )

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        if self.antenna_correlation and self.profile in ("D", "E"):
            raise InputError(
                f"channel.antenna_correlation: the direct path of TDL-{self.profile} is the same at every antenna, "
                "and mixing it would change the link power; use profile A, B or C, or kind: cdl"
            )
