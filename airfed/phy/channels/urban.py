"""The urban system-level models of 3GPP TR 38.901."""

import math
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.channels.moving import DOUBLE, MovingChannel, line_array
from airfed.phy.channels.taps import Paths
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import frequencies_for, seeded, sionna
from airfed.phy.window import Csi


class Urban(MovingChannel):
    """One drop of devices in a sector. Each keeps its place, and `speed` only sets its Doppler."""

    indoor_probability: float = Field(0.0, ge=0, le=1)
    """The share of devices that are indoors."""
    equal_links: bool = False
    """Leave out the drop's path loss and shadowing. Otherwise they are kept, relative to the median link."""

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        if not 0.5e9 <= setup.ofdm.carrier <= 100e9:
            raise InputError(
                f"ofdm.carrier: {self.kind} is defined from 0.5e9 to 100e9 Hz, not at {setup.ofdm.carrier:g}"
            )

    def paths(self, setup: Setup) -> Paths:
        models = [self._drop(setup, device) for device in range(setup.devices)]

        def draw(device: int, seconds: Tensor) -> tuple[Tensor, Tensor]:
            with seeded(rng.key(setup.seed, "paths", device)):
                gains, delays = models[device](len(seconds) + 1, frequencies_for(seconds))
            return gains[0, 0, :, 0, 0, :, 1:].permute(2, 0, 1), delays.flatten()

        spread_out = torch.arange(64, dtype=torch.float64) * 7.3 / (self.doppler(setup) or 1)
        firsts = [draw(device, spread_out[: max(2, 64 // setup.antennas)]) for device in range(setup.devices)]
        width = max(len(delays) for _, delays in firsts)
        median = torch.stack([gains.abs().square().sum(2).mean() for gains, _ in firsts]).median().sqrt()

        def padded(values: Tensor) -> Tensor:
            return torch.nn.functional.pad(values, (0, width - values.shape[-1]))

        def gains(seconds: Tensor) -> Tensor:
            links = torch.stack([padded(draw(device, seconds)[0]) for device in range(setup.devices)], 1)
            return links if self.equal_links else links / median

        # Sionna fills up its list of clusters with empty ones, whose delays mean nothing.
        delays = torch.stack([padded(delays * (gains.abs().amax((0, 1)) > 0)) for gains, delays in firsts])
        return Paths(gains, delays, self.doppler(setup))

    def _drop(self, setup: Setup, device: int) -> Any:
        library, carrier = sionna().channel, setup.ofdm.carrier
        arrays = line_array(1, carrier), line_array(setup.antennas, carrier)
        kind, losses = library.tr38901.UMi if self.kind == "umi" else library.tr38901.UMa, not self.equal_links
        with seeded(rng.key(setup.seed, "drop", device)):
            model = kind(carrier, "low", *arrays, "uplink", losses, losses, **DOUBLE)
            place, station, facing, station_facing, _, indoors = library.gen_single_sector_topology(
                1, 1, self.kind, indoor_probability=self.indoor_probability, **DOUBLE
            )
            heading = math.pi * rng.uniform(setup.seed, "heading", device)
            velocity = self.speed * torch.tensor([[[math.cos(heading), math.sin(heading), 0.0]]], dtype=torch.float64)
            # Upright antennas at both ends lose nothing to polarisation.
            upright = torch.tensor([1.0, 0.0, 0.0])
            model.set_topology(place, station, facing * upright, station_facing * upright, velocity, indoors)
        return model


class Umi(Urban):
    """Sionna's urban microcell: a drop with its own line of sight, path loss and shadowing for each device."""

    kind: str = "umi"


class Uma(Urban):
    """Sionna's urban macrocell: a drop with its own line of sight, path loss and shadowing for each device."""

    kind: str = "uma"
