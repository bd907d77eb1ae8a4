"""What all channels share: noise, link powers, and the calls that the emulator makes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.components import Component
from airfed.core.errors import BadKeyError, InputError
from airfed.core.options import Options, per_device
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup, State
from airfed.phy.stream import Signal
from airfed.phy.window import Csi


class PathLoss(Options):
    """Log-distance path loss with log-normal shadowing, drawn once for the run."""

    distances: float | list[float] = 100.0
    """Metres: one number, or one per device."""
    reference: float = Field(100.0, gt=0)
    """The distance at which a link has 0 dB."""
    exponent: float = Field(3.0, ge=0, le=10)
    """Power falls as distance to the minus this."""
    shadowing_db: float = Field(0.0, ge=0, le=30)
    """Standard deviation."""

    def gains_db(self, setup: Setup) -> list[float]:
        distances = per_device(self.distances, setup.devices, "channel.path_loss.distances")
        if min(distances) <= 0:
            raise InputError(f"channel.path_loss.distances: {min(distances)} is not a distance; give metres above 0")
        return [
            self.shadowing_db * torch.randn((), generator=rng.generator(setup.seed, "shadowing", device)).item()
            - 10 * self.exponent * math.log10(distance / self.reference)
            for device, distance in enumerate(distances)
        ]


class Channel(Component):
    """A model of the air between the devices and the server's antennas."""

    family: ClassVar[str] = "channel"
    default_kind: ClassVar[str] = "rayleigh"
    rival_keys: ClassVar[tuple[str, ...]] = ("snr_db", "noise_power")

    snr_db: float | None = Field(None, ge=-150, le=300)
    """Receive SNR of a device with power 1 on a 0 dB link; 20 if no noise is given."""
    noise_power: float | None = Field(None, ge=0, le=1e15)
    """Complex noise variance per resource element and antenna, in place of `snr_db`."""
    gains_db: float | list[float] = 0.0
    """Mean link power: one number, or one per device."""
    path_loss: PathLoss | None = None
    """Added to `gains_db`."""

    @model_validator(mode="after")
    def _one_noise(self) -> Self:
        if self.snr_db is not None and self.noise_power is not None:
            raise BadKeyError("snr_db", "it and noise_power say the same thing; give only one")
        return self

    @property
    def noise(self) -> float:
        if self.noise_power is not None:
            return self.noise_power
        return 10 ** (-(20 if self.snr_db is None else self.snr_db) / 10)

    def amplitudes(self, setup: Setup) -> Tensor:
        """Each link's large-scale amplitude gain, ``[devices]``."""
        gains = torch.tensor(per_device(self.gains_db, setup.devices, "channel.gains_db"))
        if self.path_loss:
            gains = gains + torch.tensor(self.path_loss.gains_db(setup))
        if gains.abs().max() > 150:
            raise InputError(f"channel.gains_db: a link is {gains.abs().max():.0f} dB from 0 dB; keep it within 150")
        return 10 ** (gains / 20)

    def check(self, setup: Setup, csi: Csi) -> None:
        """Raise `InputError` if the scenario, or the CSI that its scheme needs, does not suit this channel."""
        self.amplitudes(setup)

    def coherence_time(self, setup: Setup) -> float:
        """Seconds to wait for an independent fade; 0 if waiting brings none."""
        return 0.0

    def memory(self, setup: Setup) -> int:
        """About how many bytes applying the channel takes."""
        return 64 * setup.devices * max(2**11, setup.antennas * setup.ofdm.subcarriers)

    @abstractmethod
    def open(self, setup: Setup) -> "Medium": ...


class Medium(ABC):
    """A channel while it runs. ``gains`` is always each device's extra complex gain from drift, ``[devices]``."""

    link_powers: Tensor
    """Mean power per resource element at the start, ``[devices]``."""

    def state(self) -> State:
        """What later windows depend on."""
        return {}

    def restore(self, state: State) -> None:
        """Go back to a `state`; an empty one is the start."""

    def mean_powers(self, time: int) -> Tensor:
        """What the oracle gives at a time in samples: `true_powers`, or where that is unknown the long-run mean."""
        return self.link_powers

    def true_powers(self, time: int) -> Tensor:
        """Each link's mean power at a time in samples, ``[devices]``; NaN if it cannot be told from its fading."""
        return self.link_powers

    @abstractmethod
    def uplink(
        self, frame: Frame, bursts: Mapping[int, Signal], gains: Tensor, precoders: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Fade and sum the devices' bursts and add noise.

        The bursts hold any ``precoders`` already, ``[senders, subcarriers or 1]``. The oracle's CSI includes them,
        as CSI from pilots would.

        Yields:
            The next samples, ``[antennas, samples]``, and if the frame asks for oracle CSI, that of the next symbols
            of one turn: ``[1 or devices, antennas, symbols, subcarriers]``.
        """

    @abstractmethod
    def downlink(self, frame: Frame, burst: Signal) -> tuple[int, Tensor]:
        """The first antenna's burst at the frame's devices, without noise: its start and ``[devices, samples]``."""

    @abstractmethod
    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        """The gains that `uplink` will apply: ``[devices, symbols or 1, subcarriers or 1]`` at the first antenna."""

    @abstractmethod
    def sample(self, count: int) -> Tensor:
        """Typical gains at the first antenna, about ``count`` rows of ``[subcarriers or 1]`` at unit mean power."""


def oracle_csi(setup: Setup, frame: Frame) -> Csi:
    """The CSI that the emulator owes the server for a frame."""
    return frame.window.csi if setup.csi == "oracle" and frame.window.csi != "transmit" else "none"
