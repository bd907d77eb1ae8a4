"""A channel as a gain on each resource element, for one round of one trial. All of it can be run in a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.phy.symbol_layout import SymbolLayout

Devices = Sequence[int] | Tensor
"""Their numbers. They are a tensor if they differ from trial to trial."""


class Chance(NamedTuple):
    """All that is random in one round of one trial."""

    trial: Tensor
    """Its number, without axes."""
    generator: Callable[[str], torch.Generator]
    """Takes a purpose."""


def rows_of(values: Tensor, devices: Devices) -> Tensor:
    """From a row for every device, those of some."""
    if isinstance(devices, range):
        return values[devices.start : devices.stop]
    return values[devices if isinstance(devices, Tensor) else list(devices)]


class SymbolFading(ABC):
    """The gains include the links' large-scale ones. Times are in samples."""

    flat: bool
    """Whether all subcarriers have one gain."""
    independent: bool = False
    """As `GridChannel.independent`."""
    held: Tensor | None = None
    """What the next round's fading goes on from."""

    @abstractmethod
    def of_payload(self, layout: SymbolLayout) -> Callable[[Devices], Tensor]:
        """Gives some senders' gains, ``[senders, antennas, slots or 1, slot symbols or 1, columns or 1]``.

        Ask it only once for each sender.
        """

    @abstractmethod
    def at(self, time: int, devices: Devices) -> Tensor:
        """The gains that pilots before a payload meet, ``[devices, antennas, subcarriers or 1]``."""

    @abstractmethod
    def fade_powers(self, times: list[int], fades: int, devices: Devices) -> Tensor:
        """The mean power that a calibration's ``fades`` pilots meet at its times, ``[times or 1, devices]``."""
