"""The urban system-level models of 3GPP TR 38.901."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.channels.impulse_responses import INDEPENDENT_PERIODS
from airfed.phy.channels.moving import DOUBLE_ON_CPU, MovingChannel, as_vector, line_array, only_link
from airfed.phy.channels.taps import Paths
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import frequencies_for, seeded, sionna
from airfed.phy.window import Csi

TABULATED_METRES = torch.logspace(0, 5, 101, dtype=torch.float64)
"""Where a moving device's path loss is looked up."""


class _Topology(NamedTuple):
    """The arguments of Sionna's ``set_topology``. All but the last are ``[1, devices or 1, 3]``."""

    device_places: Tensor
    server_place: Tensor
    device_facings: Tensor
    server_facing: Tensor
    velocities: Tensor
    indoors: Tensor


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
    """One drop of devices in a sector. Unless a `placement` moves them, `speed` only sets their Doppler."""

    indoor_probability: float = Field(0.0, ge=0, le=1)
    """The share of devices that are indoors."""
    equal_links: bool = False
    """Leave out the drop's path loss and shadowing. Otherwise they are kept: relative to the median link, or as
    they are with a `link_budget`."""

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        if not 0.5e9 <= setup.ofdm.carrier <= 100e9:
            raise InputError(
                f"ofdm.carrier: {self.kind} is defined from 0.5e9 to 100e9 Hz, not at {setup.ofdm.carrier:g}"
            )
        if self._placement and self._placement.height:
            raise InputError(f"placement.height: {self.kind} has the heights of TR 38.901; remove it")

    def paths(self, setup: Setup) -> Paths:
        models = self._drops(setup)
        is_relative = not self.equal_links and self._budget_noise is None
        fades = max(2, 64 // setup.antennas)  # Each antenna adds to a link's mean power too.
        far_apart = torch.arange(fades, dtype=torch.float64) * INDEPENDENT_PERIODS / (self.doppler(setup) or 1)
        survey = _links_at(far_apart, models, setup.seed)
        most_paths = max(len(link.delays) for link in survey)
        median_amplitude = torch.stack([link.power() for link in survey]).median().sqrt()

        def gains(seconds: Tensor) -> Tensor:
            links = _links_at(seconds, models, setup.seed)
            stacked = torch.stack([_padded(link.gains, most_paths) for link in links], 1)
            return stacked / median_amplitude if is_relative else stacked

        delays = torch.stack([_padded(link.delays_in_use(), most_paths) for link in survey])
        return Paths(gains, delays, self.doppler(setup))

    @property
    def _has_own_loss(self) -> bool:
        return not self.equal_links

    def _loss_by_distance(self, setup: Setup) -> Callable[[Tensor], Tensor]:
        """A device keeps its line of sight, or its lack of one, and its shadowing."""
        if self.equal_links:
            return super()._loss_by_distance(setup)
        in_sight = torch.cat([model._scenario.outdoor_los.flatten() for model in self._drops(setup)])
        with_sight = self._basic_losses_db(setup, in_sight=True)
        without_sight = self._basic_losses_db(setup, in_sight=False)

        def loss_db(distances: Tensor) -> Tensor:
            levels = np.log(distances.numpy())
            known = np.log(TABULATED_METRES.numpy())
            losses = np.where(in_sight, np.interp(levels, known, with_sight), np.interp(levels, known, without_sight))
            return torch.from_numpy(losses)

        return loss_db

    def _basic_losses_db(self, setup: Setup, in_sight: bool) -> Tensor:
        """Sionna's for an outdoor device at each of `TABULATED_METRES`."""
        with seeded(rng.key(setup.seed, "path loss")):
            model = self._model(setup)
            drop = self._topology(len(TABULATED_METRES), indoor_probability=0)
            drop.device_places[0, :, :2] = torch.stack((TABULATED_METRES, torch.zeros_like(TABULATED_METRES)), 1)
            model.set_topology(*drop, los=in_sight)
        return model._scenario.basic_pathloss.flatten()

    def _drops(self, setup: Setup) -> list[Any]:
        return [self._drop(setup, device, velocity) for device, velocity in enumerate(self.velocities(setup))]

    def _drop(self, setup: Setup, device: int, velocity: Tensor) -> Any:
        """Sionna's model of one link. Without a placement, the device is at a random place in the sector."""
        # Of an orientation only the bearing is kept: upright antennas at both ends lose nothing to polarisation.
        upright = torch.tensor([1.0, 0.0, 0.0])
        with seeded(rng.key(setup.seed, "drop", device)):
            model = self._model(setup)
            drop = self._topology(1, self.indoor_probability)
            drop.velocities[0, 0] = as_vector(velocity)
            drop.device_facings.mul_(upright)
            drop.server_facing.mul_(0 if self._placement else upright)
            if self._placement:
                drop.device_places[0, :, :2] = torch.view_as_real(self._placement.starts(setup.seed, [device]))
            model.set_topology(*drop)
        return model

    def _model(self, setup: Setup) -> Any:
        models = sionna().channel.tr38901
        model_class = models.UMi if self.kind == "umi" else models.UMa
        carrier = setup.ofdm.carrier
        return model_class(
            carrier,
            o2i_model="low",
            ut_array=line_array(1, carrier),
            bs_array=line_array(setup.antennas, carrier),
            direction="uplink",
            enable_pathloss=not self.equal_links,
            enable_shadow_fading=not self.equal_links,
            **DOUBLE_ON_CPU,
        )

    def _topology(self, devices: int, indoor_probability: float) -> _Topology:
        topology = sionna().channel.gen_single_sector_topology(
            batch_size=1, num_ut=devices, scenario=self.kind, indoor_probability=indoor_probability, **DOUBLE_ON_CPU
        )
        return _Topology(*(part.clone() for part in topology))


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
