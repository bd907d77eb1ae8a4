"""The one radio interface: timed transmit and timed receive on a sample clock."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import msgspec
from torch import Tensor

from airfed.core.components import Component
from airfed.nodes.transport.ports import Port
from airfed.phy.setup import Setup
from airfed.phy.window import Window

READY_SECONDS = 0.005
"""From deciding to listen until a radio does."""


class Status(msgspec.Struct, array_like=True):
    """What went wrong since the last flush."""

    spoiled: str = ""
    """Why the window's samples cannot be trusted, such as a late burst or an overflow."""
    counts: dict[str, int] = {}
    """Lesser troubles, such as clipped samples."""
    late: bool = False
    """Whether the window was spoiled because it had begun before the radio was ready."""
    spare_samples: int | None = None
    """How long before the window's start the radio was ready. The lead of later windows is fitted to it."""
    gaps: list[tuple[int, int]] = []
    """If nothing but lost samples has spoiled it: the start and end of each stretch of them, on the radio's clock."""

    def within(self, start: int, end: int) -> "Status":
        """Of a search, in which only these samples turned out to matter."""
        if self.gaps and all(last <= start or first >= end for first, last in self.gaps):
            return msgspec.structs.replace(self, spoiled="", gaps=[])
        return self


class Inspection(msgspec.Struct):
    """What a radio tells ``airfed doctor``."""

    settings: dict[str, str]
    faults: list[str] = []
    sent_peak: float | None = None
    """The largest branch of any sample so far, before clipping. Full scale is 1."""
    received_peak: float | None = None


class Radio(ABC):
    """Times are in samples of the radio's own clock. A window only labels the samples; it does not time them."""

    def __init__(self) -> None:
        self.oracle: deque[Tensor] = deque()
        """CSI that came with the received samples. Only the emulator has any to give."""

    @abstractmethod
    def now(self) -> int:
        """The time on its clock."""

    @abstractmethod
    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        """Send ``count`` complex64 samples from the first antenna. It may return before it has taken the chunks."""

    @abstractmethod
    def listen(self, window: Window, start: int, count: int) -> None:
        """Get ready to receive, and return at once."""

    @abstractmethod
    def receive(self) -> Iterator[Tensor]:
        """All the samples that `listen` asked for, in ``[antennas, samples]`` chunks. Lost ones are zeros."""

    @abstractmethod
    def flush(self) -> Status:
        """Wait until all bursts have left."""

    def describe(self) -> dict[str, str]:
        """The settings that the radio really has, for ``airfed doctor``."""
        return {}

    def inspect(self) -> Inspection:
        return Inspection(self.describe())

    def note(self, facts: dict[str, Any]) -> None:
        """Take what it needs to decode the last window again. Only a recorder keeps it."""

    def close(self) -> None:
        """Release the radio."""


class FrontEnd(Component):
    """A kind of radio, and its settings for each node."""

    family: ClassVar[str] = "radio"
    default_kind: ClassVar[str] = "emulator"

    @property
    def lead_time(self) -> float | None:
        """Seconds by which a window must be announced; None for the emulator, whose clock waits."""
        return 0.25

    @property
    def fits_lead(self) -> bool:
        """Whether `lead_time` is only the first lead, and later ones follow what the nodes need."""
        return False

    @property
    def carrier(self) -> float | None:
        """The frequency that it tunes to, if it is airfed that tunes it."""
        return None

    def check(self, setup: Setup, names: list[str]) -> None:
        """Raise `InputError` if the settings do not serve these nodes."""

    def environment(self) -> AbstractContextManager[dict[str, str]]:
        """Holds what the nodes on the orchestrator's host share, and gives the variables by which they find it."""
        return nullcontext({})

    @abstractmethod
    def open(self, name: str, setup: Setup, port: Port) -> Radio:
        """The radio of ``server`` or of a device such as ``device-3``."""
