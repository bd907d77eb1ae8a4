"""The urban system-level models of 3GPP TR 38.901."""

import math
from typing import Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.channels.impulse_responses import INDEPENDENT_PERIODS
from airfed.phy.channels.moving import DOUBLE_ON_CPU, MovingChannel, line_array, only_link
from airfed.phy.channels.taps import Paths
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import frequencies_for, seeded, sionna
from airfed.phy.window import Csi


class _Link(NamedTuple):
    """One device's paths. Their number differs from device to device."""

    gains: Tensor
    """``[times, antennas, paths]``."""
    delays: Tensor
    """Seconds, ``[paths]``."""

    def power(self) -> Tensor:
        """The paths' total, as a ratio and averaged over times and antennas."""
        return self.gains.abs().square().sum(2).mean()

    def delays_in_use(self) -> Tensor:
        """Sionna fills up its list of clusters with empty ones, whose delays mean nothing. Here they are 0."""
        in_use = self.gains.abs().amax((0, 1)) > 0
        return self.delays.where(in_use, 0)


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
        fades = max(2, 64 // setup.antennas)  # Each antenna adds to a link's mean power too.
        far_apart = torch.arange(fades, dtype=torch.float64) * INDEPENDENT_PERIODS / (self.doppler(setup) or 1)
        survey = _links_at(far_apart, models, setup.seed)
        most_paths = max(len(link.delays) for link in survey)
        median_amplitude = torch.stack([link.power() for link in survey]).median().sqrt()

        def gains(seconds: Tensor) -> Tensor:
            links = _links_at(seconds, models, setup.seed)
            stacked = torch.stack([_padded(link.gains, most_paths) for link in links], 1)
            return stacked if self.equal_links else stacked / median_amplitude

        delays = torch.stack([_padded(link.delays_in_use(), most_paths) for link in survey])
        return Paths(gains, delays, self.doppler(setup))

    def _drop(self, setup: Setup, device: int) -> Any:
        """Sionna's model of one link, with the device at a random place in the sector."""
        sionna_channel = sionna().channel
        model_class = sionna_channel.tr38901.UMi if self.kind == "umi" else sionna_channel.tr38901.UMa
        carrier = setup.ofdm.carrier
        device_array = line_array(1, carrier)
        server_array = line_array(setup.antennas, carrier)
        heading = math.pi * rng.uniform(setup.seed, "heading", device)
        velocity = self.speed * torch.tensor([[[math.cos(heading), math.sin(heading), 0.0]]], dtype=torch.float64)
        # Of an orientation only the bearing is kept: upright antennas at both ends lose nothing to polarisation.
        upright = torch.tensor([1.0, 0.0, 0.0])
        with seeded(rng.key(setup.seed, "drop", device)):
            model = model_class(
                carrier,
                o2i_model="low",
                ut_array=device_array,
                bs_array=server_array,
                direction="uplink",
                enable_pathloss=not self.equal_links,
                enable_shadow_fading=not self.equal_links,
                **DOUBLE_ON_CPU,
            )
            topology = sionna_channel.gen_single_sector_topology(
                batch_size=1, num_ut=1, scenario=self.kind, indoor_probability=self.indoor_probability, **DOUBLE_ON_CPU
            )
            device_place, server_place, device_facing, server_facing, _, indoors = topology
            model.set_topology(
                device_place, server_place, device_facing * upright, server_facing * upright, velocity, indoors
            )
        return model


class Umi(Urban):
    """Sionna's urban microcell: a drop with its own line of sight, path loss and shadowing for each device."""

    kind: str = "umi"


class Uma(Urban):
    """Sionna's urban macrocell: a drop with its own line of sight, path loss and shadowing for each device."""

    kind: str = "uma"


def _links_at(seconds: Tensor, models: list[Any], seed: int) -> list[_Link]:
    """Run each device's model, always from the same seed, so that all calls see one trajectory."""
    frequencies = frequencies_for(seconds)
    links = []
    for device, model in enumerate(models):
        with seeded(rng.key(seed, "paths", device)):
            gains, delays = model(len(frequencies), frequencies)
        links.append(_Link(only_link(gains).permute(2, 0, 1), delays.flatten()))
    return links


def _padded(values: Tensor, paths: int) -> Tensor:
    return torch.nn.functional.pad(values, (0, paths - values.shape[-1]))
