"""What all channels share: noise, and the links' large-scale gains and distances."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

import torch
from pydantic import Field, PrivateAttr, model_validator
from torch import Tensor

from airfed.core.components import Component
from airfed.core.errors import BadKeyError, InputError
from airfed.core.options import per_device
from airfed.phy.channels.medium import Medium
from airfed.phy.channels.path_loss import PathLoss
from airfed.phy.channels.travel import TravelMedium
from airfed.phy.setup import Setup
from airfed.phy.site.placement import SPEED_OF_LIGHT, Placement
from airfed.phy.window import Csi

DEFAULT_SNR_DB = 20
MAX_GAIN_DB = 180
"""How far a link may be from 0 dB, either way."""
ABSOLUTE_DB = -60
"""If no link is stronger, the gains are absolute ones."""
HOPELESS_SNR_DB = -30
RELATIVE_DB = -15
"""If no link is weaker, they are not: even a metre of free space takes more at any usual carrier."""


class Channel(Component):
    """A model of the air between the devices and the server's antennas.

    Its fields are its keys under ``channel`` in a scenario. To write one, subclass `TapChannel` or `GridChannel`.
    """

    family: ClassVar[str] = "channel"
    """The scenario's key that chooses one."""
    default_kind: ClassVar[str] = "rayleigh"
    """The channel of a scenario that names none."""
    rival_keys: ClassVar[tuple[str, ...]] = ("snr_db", "noise_power")
    """Keys that say one thing in different ways. Overriding one drops the others."""

    snr_db: float | None = Field(None, ge=-150, le=300)
    """Receive SNR of a device with power 1 on a 0 dB link; 20 if no noise is given."""
    noise_power: float | None = Field(None, ge=0, le=1e15)
    """Complex noise variance per resource element and antenna, in place of `snr_db`."""
    gains_db: float | list[float] = 0.0
    """Mean link power: one number, or one per device."""
    path_loss: PathLoss | None = None
    """Added to `gains_db`. With a `placement`, that with the default keys applies unless the channel has its own."""
    _placement: Placement | None = PrivateAttr(None)
    _budget_noise: float | None = PrivateAttr(None)
    """That of a link budget. With it, gains are absolute."""

    @model_validator(mode="after")
    def _one_noise(self) -> Self:
        if self.snr_db is not None and self.noise_power is not None:
            raise BadKeyError("snr_db", "it and noise_power say the same thing; give only one")
        return self

    @property
    def noise(self) -> float:
        """The complex noise variance per resource element and antenna, whichever key gave it."""
        if self._budget_noise is not None:
            return self._budget_noise
        if self.noise_power is not None:
            return self.noise_power
        snr_db = DEFAULT_SNR_DB if self.snr_db is None else self.snr_db
        return 10 ** (-snr_db / 10)

    def at_site(self, placement: Placement | None, budget_noise: float | None) -> Self:
        """A copy that follows the scenario's `placement` and `link_budget`. airfed calls it."""
        sited = self.model_copy()
        sited._placement = placement
        sited._budget_noise = budget_noise
        return sited

    def amplitudes(self, setup: Setup) -> Tensor:
        """Each link's large-scale amplitude gain from `gains_db` and `path_loss`, ``[devices]``."""
        gains_db = torch.tensor(per_device(self.gains_db, setup.devices, "channel.gains_db"))
        if path_loss := self._path_loss():
            placement = self._placement
            distances = placement.tracks(setup).distances(0) if placement else path_loss.own_distances(setup)
            gains_db = gains_db + path_loss.gains_db(distances, setup, absolute=self._budget_noise is not None).float()
        farthest_db = gains_db.abs().max()
        if farthest_db > MAX_GAIN_DB:
            key = "channel.path_loss" if path_loss else "channel.gains_db"
            raise InputError(f"{key}: a link is {farthest_db:.0f} dB from 0 dB; keep it within {MAX_GAIN_DB}")
        return 10 ** (gains_db / 20)

    def check(self, setup: Setup, csi: Csi) -> None:
        """Raise `InputError` if the scenario, or the CSI that its scheme needs, does not suit this channel."""
        self.amplitudes(setup)
        if self._placement and self.path_loss and self.path_loss.distances != PathLoss().distances:
            raise InputError("channel.path_loss.distances: the placement gives the distances; remove one of the two")
        if self.path_loss and self._has_own_loss and (self._placement or self._budget_noise is not None):
            raise InputError(f"channel.path_loss: {self.kind} has its own here, so it would count twice; remove it")

    def check_units(self, link_powers: Tensor) -> None:
        """Refuse absolute gains beside a relative noise, and the reverse. airfed calls it with the links' powers."""
        gains_db = 10 * link_powers[link_powers > 0].log10()
        if not len(gains_db):
            return
        if self._budget_noise is not None:
            if gains_db.min() > RELATIVE_DB:
                raise InputError(
                    f"link_budget: it needs the links' absolute gains, and the weakest is {gains_db.min():.0f} dB; "
                    "give a placement, channel.path_loss.distances or channel.gains_db such as -110"
                )
        elif self.noise_power is None and gains_db.max() < ABSOLUTE_DB:
            snr_db = gains_db.max() - 10 * math.log10(self.noise)
            if snr_db < HOPELESS_SNR_DB:
                raise InputError(
                    f"channel: the links have absolute gains of {gains_db.max():.0f} dB and less, and the noise is "
                    f"that for links of 0 dB, which leaves an SNR of {snr_db:.0f} dB; give link_budget: "
                    "{tx_power_dbm: 23, noise_figure_db: 7} or channel.noise_power, or for a file normalize: true"
                )

    def coherence_time(self, setup: Setup) -> float:
        """Seconds to wait for an independent fade; 0 if waiting brings none."""
        return 0.0

    def memory(self, setup: Setup) -> int:
        """About how many bytes applying the channel takes."""
        bytes_per_gain = 64
        gains_per_device = max(2**11, setup.antennas * setup.ofdm.subcarriers)
        return bytes_per_gain * setup.devices * gains_per_device

    def gains_per_link(self, setup: Setup, elements: int, csi: Csi) -> int:
        """About how many gains are worked out for each device and antenna when a grid is sent without a waveform."""
        return max(elements, setup.ofdm.subcarriers)

    @abstractmethod
    def open(self, setup: Setup) -> Medium:
        """Start the channel for a run. The emulator passes every burst through what this returns."""

    @property
    def _has_own_loss(self) -> bool:
        """Whether the links' path loss is in the model's gains."""
        return False

    def _path_loss(self) -> PathLoss | None:
        return self.path_loss or (PathLoss() if self._placement and not self._has_own_loss else None)

    def _loss_by_distance(self, setup: Setup) -> Callable[[Tensor], Tensor]:
        """From the placed devices' distances to their losses in dB, up to a constant for each."""
        path_loss = self._path_loss()
        assert path_loss
        return path_loss.beyond_reference_db

    def _with_travel(self, medium: Medium, setup: Setup, own_delays: Tensor | None = None) -> Medium:
        """Add the placement's movement and travel times, and ``[devices]`` samples that the paths have left out."""
        placement = self._placement
        if placement is None:
            return medium if own_delays is None else TravelMedium(medium, setup, lambda seconds: own_delays)
        tracks = placement.tracks(setup)

        def delays(seconds: float) -> Tensor:
            travel = tracks.distances(seconds) * (setup.ofdm.sample_rate / SPEED_OF_LIGHT)
            return travel if own_delays is None else travel + own_delays

        if not placement.moves:
            return TravelMedium(medium, setup, delays)
        loss_db = self._loss_by_distance(setup)
        first_loss_db = loss_db(tracks.distances(0))

        def amplitudes(seconds: float) -> Tensor:
            return 10 ** ((first_loss_db - loss_db(tracks.distances(seconds))).float() / 20)

        return TravelMedium(medium, setup, delays, amplitudes)
