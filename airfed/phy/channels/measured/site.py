"""What any channel file holds: the links from some transmitters to some receivers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from airfed.core.errors import InputError

Direction = Literal["uplink", "downlink"]
UNKNOWN_DIRECTION = "set channel.direction: downlink if the base stations transmit in it, or uplink if they receive"


class Shape(NamedTuple):
    """The axes of a link's gains."""

    rx_antennas: int
    tx_antennas: int
    paths: int
    steps: int

    def direction(self) -> Direction:
        """Of a link's two ends, the one with an array is the base station."""
        if self.rx_antennas > 1 and self.tx_antennas > 1:
            raise InputError(f"both ends of its links have several antennas; {UNKNOWN_DIRECTION}")
        return "downlink" if self.tx_antennas > 1 else "uplink"


@dataclass(frozen=True)
class Link:
    """The paths from one transmitter to one receiver. Their shape is known before they are read."""

    shape: Shape
    read: Callable[[], tuple[np.ndarray, np.ndarray]]
    """Gives the gains in that shape, and the delays in seconds in one that broadcasts to it."""

    def reversed(self) -> "Link":
        """By reciprocity, the same paths lead back."""

        def read() -> tuple[np.ndarray, np.ndarray]:
            gains, delays = self.read()
            return gains.swapaxes(0, 1), delays.swapaxes(0, 1)

        rx_antennas, tx_antennas, paths, steps = self.shape
        return Link(Shape(tx_antennas, rx_antennas, paths, steps), read)


@dataclass(frozen=True)
class Site:
    """All links of a file."""

    receivers: int
    transmitters: int
    link: Callable[[int, int, int], Link]
    """Takes the numbers of a drop, a receiver and a transmitter."""
    direction: Direction | None = None
    """If the layout says which of the two are the base stations."""
    drops: int = 1
    """How many independent draws of all links there are."""
