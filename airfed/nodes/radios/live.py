"""What radios with a running clock share: a common back-off from full scale, and noting what goes wrong."""

import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from airfed.core.errors import InputError, suggest
from airfed.nodes.radios.base import FrontEnd, Inspection, Radio, Status
from airfed.phy import resampling
from airfed.phy.setup import Setup
from airfed.phy.window import Window

FIRST_LEAD = 0.1
PATIENCE = 2.0
"""Seconds past a window's end after which its samples count as lost."""
FULL_SCALE = 2047 / 2048
"""The largest value of a 12-bit converter. On a bladeRF, +1 would wrap round to -1."""
SATURATED = 0.999
TAIL = 16
"""Zeros after each burst, because some radios hold its last sample as a carrier."""


class LiveFrontEnd(FrontEnd):
    """Settings of any radio that runs in real time."""

    lead: float | None = Field(None, gt=0, le=60)
    """Seconds between announcing a window and its start. By default it is fitted to what the nodes need."""
    backoff_db: float = Field(15.0, ge=0, le=100)
    """How far a signal of `power` lies below full scale. It is fixed, since the sum needs scales that hold still."""

    @property
    def lead_time(self) -> float:
        return self.lead or FIRST_LEAD

    @property
    def fits_lead(self) -> bool:
        return self.lead is None


def check_node_names(given: Iterable[str], known: list[str]) -> None:
    """Refuse a misspelt key of ``radio.nodes``. It may name nodes of the lab that this run leaves out."""
    for name in given:
        is_node = name == "server" or re.fullmatch(r"device-\d+", name)
        if not is_node and name not in known:
            raise InputError(f"radio.nodes: there is no node {name}; {suggest(name, known)}")


class LiveRadio(Radio):
    """A radio with a running clock. A subclass gives `now`, `write` and `read`, on a scale where 1 is full."""

    def __init__(self, settings: LiveFrontEnd, name: str, setup: Setup) -> None:
        super().__init__()
        resampling.preload()  # A burst could not wait for that.
        self.rate = setup.ofdm.sample_rate
        """Samples per second."""
        self.antennas = setup.antennas if name == "server" else 1
        """How many it receives on."""
        self.start = 0
        """The first sample that is listened for."""
        self.end = 0
        """The one after the last."""
        self.spoiled = ""
        """Set it to the reason if the window's samples cannot be trusted."""
        self.counts = Counter[str]()
        """Lesser troubles by name. They become events."""
        self.scale = 10 ** (-settings.backoff_db / 20) / math.sqrt(setup.power)
        self.late = False
        self.gaps: list[tuple[int, int]] = []
        self.spare_samples: int | None = None
        self.sent_peak = 0.0
        self.received_peak = 0.0

    @abstractmethod
    def write(self, start: int, pieces: Iterator[tuple[np.ndarray, bool]]) -> None:
        """Send a burst from contiguous pieces, each with whether it is the last."""

    @abstractmethod
    def read(self) -> Iterator[tuple[int, np.ndarray]]:
        """Pieces of ``[antennas, samples]`` with their times, until the window has passed. They may reach beyond it."""

    def report_late(self) -> None:
        """Call it if the hardware says that a burst came too late. The window is repeated with a longer lead."""
        self.late = True
        self.spoiled = "the radio was not ready in time; if that keeps happening, raise radio.lead"

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        # A radio buffers only milliseconds, so the whole burst is ready before its first sample is written.
        samples = torch.cat([*chunks, torch.zeros(TAIL, dtype=torch.complex64)]).numpy()
        branches = samples.view(np.float32)
        branches *= self.scale
        peak = _peak(branches)
        self.sent_peak = max(self.sent_peak, peak)
        if peak > FULL_SCALE:
            self.counts["clipped samples"] += _count_beyond(branches, FULL_SCALE)
            branches.clip(-FULL_SCALE, FULL_SCALE, out=branches)
        self.spare_samples = start - self.now()
        if self.spare_samples > 0:
            self.write(start, iter([(samples, True)]))
        else:
            self.report_late()

    def listen(self, window: Window, start: int, count: int) -> None:
        self.start = start
        self.end = start + count
        self.spare_samples = start - self.now()

    def receive(self) -> Iterator[Tensor]:
        # The whole window is taken before any of it is processed, because the radio does not wait.
        samples = np.zeros((self.antennas, self.end - self.start), np.complex64)
        gaps = []
        filled_to = self.start
        for time, piece in self.read():
            first = max(time, self.start)
            last = min(time + piece.shape[1], self.end)
            if first < last:
                samples[:, first - self.start : last - self.start] = piece[:, first - time : last - time]
                gaps.append((filled_to, first))
                filled_to = last
            if time + piece.shape[1] >= self.end:
                break
        self.gaps = [(first, last) for first, last in (*gaps, (filled_to, self.end)) if first < last]
        if self.gaps and self.spare_samples is not None and self.spare_samples <= 0:
            self.report_late()
        branches = samples.view(np.float32)
        peak = _peak(branches)
        self.received_peak = max(self.received_peak, peak)
        if peak >= SATURATED:
            self.counts["saturated samples"] += _count_beyond(branches, SATURATED)
        branches /= self.scale
        yield torch.from_numpy(samples)

    def flush(self) -> Status:
        status = Status(self.spoiled, dict(+self.counts), self.late, self.spare_samples)
        if self.gaps and not self.spoiled:
            status.spoiled = f"{sum(last - first for first, last in self.gaps)} samples were lost"
            status.gaps = self.gaps
        self.spoiled = ""
        self.gaps = []
        self.counts = Counter()
        self.late = False
        self.spare_samples = None
        return status

    def inspect(self) -> Inspection:
        return Inspection(self.describe(), self.faults(), self.sent_peak, self.received_peak)

    def faults(self) -> list[str]:
        """What is wrong with the radio now, for ``airfed doctor``."""
        return []


def _peak(branches: np.ndarray) -> float:
    return float(max(branches.max(), -branches.min()))


def _count_beyond(branches: np.ndarray, limit: float) -> int:
    """The samples that have a branch beyond the limit."""
    return int((abs(branches.reshape(-1, 2)) > limit).any(1).sum())
