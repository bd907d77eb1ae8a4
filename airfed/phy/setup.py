"""What every node knows about the link."""

from typing import Any, Literal, NamedTuple

from pydantic import Field

from airfed.core.options import Options
from airfed.phy.ofdm import Ofdm

State = dict[str, Any]
"""What a component keeps between rounds: tensors, numbers, and lists and dicts of them."""


class Prior(NamedTuple):
    """The distribution of a device's values before weighting, as the task states it before any is measured."""

    mean: float
    std: float


class Sync(Options):
    """How devices find the server's beacon, with `csi: estimated`."""

    beacon_symbols: int = Field(4, ge=2, le=256)
    """The beacon's length. A longer one is heard at a lower SNR and gives a finer carrier estimate."""
    search: int = Field(2048, ge=0, le=2**22)
    """Samples searched on each side of where the beacon is expected. Real radios first find it wherever it is."""
    max_advance: int = Field(2048, ge=1, le=2**16)
    """The largest timing advance that is searched for, in samples and in both directions."""
    max_ppm: float = Field(40.0, ge=0, le=1000)
    """The largest offset of carrier or clock that is searched for."""
    turnaround: float = Field(1e-3, ge=0)
    """Seconds between two windows of one round. Transmit CSI is two of them old when the payload starts."""
    segment_loss_db: float = Field(0.75, gt=0, le=100)
    """How much a changing channel may raise the error within one segment of a payload that is made for its CSI."""


class Pilots(Options):
    """How channels are measured, with `csi: estimated`."""

    spacing: int = Field(16, ge=1)
    """Payload symbols between the pilots that give the server its CSI."""
    sounding: int = Field(1, ge=1, le=1024)
    """Pilot symbols that each device sends before a payload, for a scheme whose devices need CSI."""
    phase_tracking: bool = True
    """Measure each device's uplink phase in every round. If false, only when it is calibrated."""


class Setup(Options):
    """The keys that all nodes share."""

    seed: int = Field(0, ge=0, lt=2**63)
    """Decides everything that is random."""
    devices: int = Field(10, ge=1, le=10_000)
    """How many devices take part."""
    antennas: int = Field(1, ge=1, le=4096)
    """At the server."""
    power: float = Field(1.0, ge=1e-12, le=1e12)
    """A device's mean energy per payload resource element."""
    round_interval: float = Field(0.1, ge=0, le=1e5)
    """Seconds of channel time between the starts of rounds, unless a round is longer."""
    csi: Literal["oracle", "estimated"] = "oracle"
    """Whether channels and timing are given by the emulator, or measured from a beacon and pilots."""
    csi_age: float | None = Field(None, ge=0, le=1e5)
    """Seconds. The oracle then gives the channel as it was so long before a payload's start, for all of that payload.
    By default it knows each symbol's channel beforehand. It needs a tap channel."""
    compute: Literal["cpu", "cuda"] = "cpu"
    """Where the emulator's channel and the training run."""
    ofdm: Ofdm = Ofdm()
    """The waveform's numerology."""
    sync: Sync = Sync()
    """The beacon, ranging and segments."""
    pilots: Pilots = Pilots()
    """How channels are measured."""
