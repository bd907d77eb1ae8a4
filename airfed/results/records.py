"""What a run finds out: about a round, and about what it expects."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from airfed.results.checkpoint import Checkpoint


class Event(NamedTuple):
    """A row of ``events.csv``, without its round."""

    node: str
    event: str
    detail: str = ""


class DeviceFigures(NamedTuple):
    """A row of ``devices.npy``. They are NaN for a device that did not send."""

    energy: float = math.nan
    true_link_power: float = math.nan
    calibrated_link_power: float = math.nan


class SyncEstimates(NamedTuple):
    """A row of ``sync.npy``. They are NaN for a device that heard no beacon in the round."""

    timing_offset: float = math.nan
    """Samples by which the device's clock is late, less the beacon's time on the way, which it cannot tell apart."""
    carrier_offset: float = math.nan
    """The device's carrier less the server's, in hertz."""
    timing_advance: float = math.nan
    """Samples by which the server has the device send early."""


class Updates(NamedTuple):
    """What the devices had to send in a round, before any attack."""

    vectors: dict[int, Tensor]
    """By device, for those that had a finite one ready."""
    weights: list[float]
    """Of all devices, in any unit."""


@dataclass
class RoundRecord:
    """A finished round, as `run` gives it to ``on_round``."""

    metrics: dict[str, float]
    """Its row of ``metrics.csv``."""
    events: list[Event]
    """Each has a node, an event and a detail."""
    devices: list[DeviceFigures]
    """Each device's energy, true link power and calibrated link power."""
    checkpoint: Checkpoint
    repeatable: bool
    """Whether playing it again would give the same. It would not after a real fault, or on real radios."""
    estimate: Tensor | None = None
    """The server's, if any device was heard."""
    truth: Tensor | None = None
    """What that estimates."""
    samples: Tensor | None = None
    """The start of the payload at the server's first antenna."""
    updates: Updates | None = None
    """With ``save_updates``: the true ``vectors`` by device, and all devices' ``weights``."""
    noise_power: float | None = None
    """Per resource element at the server, if it is known."""
    sync: list[SyncEstimates] | None = None
    """If beacons are sent: each device's timing offset, carrier offset and timing advance."""
    response: Tensor | None = None
    """In round 1, if the channel has delays: the first devices' gains, ``[devices, subcarriers]``."""


@dataclass(frozen=True)
class Verdict:
    """The outcome of one check."""

    metric: str
    """What was checked."""
    expected: str
    """In words."""
    measured: str
    """In words."""
    passed: bool
    """Whether the two agree."""
