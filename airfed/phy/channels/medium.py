"""A channel while it runs: the calls that the emulator and the symbol link make."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from torch import Tensor

from airfed.phy.channels.symbol_fading import Chance, SymbolFading
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup, State
from airfed.phy.stream import Signal
from airfed.phy.window import COHERENT, Csi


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
    lags: range = range(1)
    """The delays of its taps, in samples."""
    doppler: float = 0.0
    """The largest Doppler shift of its taps, in hertz."""

    def state(self) -> State:
        """What later windows depend on."""
        return {}

    def restore(self, state: State) -> None:
        """Go back to a `state`; an empty one is the start."""

    def rewound(self, state: State, share: float) -> State:
        """About the `state` that it had after a share of the rounds that have led to this one."""
        return {}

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


def oracle_csi(setup: Setup, frame: Frame) -> Csi:
    """The CSI that the emulator owes the server along with a frame's samples."""
    if setup.csi != "oracle" or frame.window.csi in COHERENT:
        return "none"
    return frame.window.csi
