"""What all channels share: noise, link powers, and the calls that the emulator makes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core.components import Component
from airfed.core.errors import BadKeyError, InputError
from airfed.core.options import per_device
from airfed.phy.channels.path_loss import PathLoss
from airfed.phy.channels.symbol_fading import Chance, SymbolFading
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup, State
from airfed.phy.stream import Signal
from airfed.phy.window import COHERENT, Csi

DEFAULT_SNR_DB = 20
MAX_GAIN_DB = 150
"""How far a link may be from 0 dB, either way."""


class UplinkChunk(NamedTuple):
    """The next piece of what reaches the server."""

    samples: Tensor
    """``[antennas, samples]``. There may be none."""
    csi: Tensor | None
    """If the frame asks for oracle CSI, that of the next symbols of one turn:
    ``[1 or senders, antennas, symbols, subcarriers]``."""


class DownlinkBurst(NamedTuple):
    """The server's burst as it reaches the devices."""

    start: int
    """In samples from the window's start."""
    samples: Tensor
    """``[devices, samples]``."""


class Medium(ABC):
    """A channel while it runs."""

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
    ) -> Iterator[UplinkChunk]:
        """Fade and sum the devices' bursts and add noise.

        Args:
            frame: The window's layout.
            bursts: Each sender's samples, by its device number.
            gains: Each device's extra complex gain from drift, ``[devices]``.
            precoders: Those that the bursts hold already, ``[senders, subcarriers or 1]``. The oracle's CSI includes
                them, as CSI from pilots would.
        """

    @abstractmethod
    def downlink(self, frame: Frame, burst: Signal) -> DownlinkBurst:
        """The first antenna's burst at the frame's devices, without noise."""

    @abstractmethod
    def preview(self, frame: Frame) -> Iterator[tuple[Block, Tensor]]:
        """The gains that `uplink` will apply: ``[senders, antennas, symbols or 1, subcarriers or 1]``."""

    def check_symbols(self, trials: int) -> None:
        """Raise `InputError` if the channel is no gain on each element, or cannot give so many independent copies."""

    @abstractmethod
    def on_symbols(self, chance: Chance, held: Tensor | None) -> SymbolFading:
        """The channel for one round of one trial, going on from what the round before has `SymbolFading.held`."""

    @abstractmethod
    def sample(self, count: int) -> Tensor:
        """Typical gains at the first antenna, about ``count`` rows of ``[subcarriers or 1]`` at unit mean power."""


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
    """Added to `gains_db`."""

    @model_validator(mode="after")
    def _one_noise(self) -> Self:
        if self.snr_db is not None and self.noise_power is not None:
            raise BadKeyError("snr_db", "it and noise_power say the same thing; give only one")
        return self

    @property
    def noise(self) -> float:
        """The complex noise variance per resource element and antenna, whichever key gave it."""
        if self.noise_power is not None:
            return self.noise_power
        snr_db = DEFAULT_SNR_DB if self.snr_db is None else self.snr_db
        return 10 ** (-snr_db / 10)

    def amplitudes(self, setup: Setup) -> Tensor:
        """Each link's large-scale amplitude gain from `gains_db` and `path_loss`, ``[devices]``."""
        gains_db = torch.tensor(per_device(self.gains_db, setup.devices, "channel.gains_db"))
        if self.path_loss:
            gains_db = gains_db + torch.tensor(self.path_loss.gains_db(setup))
        farthest_db = gains_db.abs().max()
        if farthest_db > MAX_GAIN_DB:
            raise InputError(
                f"channel.gains_db: a link is {farthest_db:.0f} dB from 0 dB; keep it within {MAX_GAIN_DB}"
            )
        return 10 ** (gains_db / 20)

    def check(self, setup: Setup, csi: Csi) -> None:
        """Raise `InputError` if the scenario, or the CSI that its scheme needs, does not suit this channel."""
        self.amplitudes(setup)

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


def oracle_csi(setup: Setup, frame: Frame) -> Csi:
    """The CSI that the emulator owes the server along with a frame's samples."""
    if setup.csi != "oracle" or frame.window.csi in COHERENT:
        return "none"
    return frame.window.csi
