"""What radios with a running clock share: a common back-off from full scale, and counting what goes wrong."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from airfed.nodes.radios.base import FrontEnd, Radio, Status
from airfed.phy.setup import Setup
from airfed.phy.window import Window

PATIENCE = 2.0
"""Seconds past a window's end after which its samples count as lost."""


class LiveFrontEnd(FrontEnd):
    """Settings of any radio that runs in real time."""

    lead: float = Field(0.25, gt=0, le=60)
    """Seconds between announcing a window and its start. All nodes must encode and queue their bursts in it."""
    backoff_db: float = Field(15.0, ge=0, le=100)
    """How far a signal of `power` lies below full scale. All nodes share it, since the sum needs one scale."""

    @property
    def lead_time(self) -> float:
        return self.lead


class LiveRadio(Radio):
    """A radio with a running clock. A subclass gives `now`, `write` and `read`, on a scale where 1 is full."""

    def __init__(self, settings: LiveFrontEnd, name: str, setup: Setup) -> None:
        super().__init__()
        self.rate, self.antennas = setup.ofdm.sample_rate, setup.antennas if name == "server" else 1
        self.scale = 10 ** (-settings.backoff_db / 20) / math.sqrt(setup.power)
        self.spoiled, self.counts = "", Counter[str]()

    @abstractmethod
    def write(self, start: int, pieces: Iterator[tuple[np.ndarray, bool]]) -> None:
        """Send a burst from contiguous pieces, each with whether it is the last."""

    @abstractmethod
    def read(self) -> Iterator[tuple[int, np.ndarray]]:
        """Pieces of ``[antennas, samples]`` with their times, until the window has passed. They may reach beyond it."""

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        def pieces() -> Iterator[tuple[np.ndarray, bool]]:
            for chunk in chunks:
                branches = torch.view_as_real(chunk) * self.scale
                self.counts["clipped samples"] += int((branches.abs() > 1).any(1).sum())
                yield torch.view_as_complex(branches.clamp_(-1, 1)).numpy(), False
            # Some radios hold a burst's last sample as a carrier.
            yield np.zeros(16, np.complex64), True

        if self.now() >= start:
            self.spoiled = "the burst was not ready in time; raise radio.lead"
        else:
            self.write(start, pieces())

    def listen(self, window: Window, start: int, count: int) -> None:
        self.start, self.end = start, start + count

    def receive(self) -> Iterator[Tensor]:
        # The whole window is taken before any of it is processed, because the radio does not wait.
        samples, filled = np.zeros((self.antennas, self.end - self.start), np.complex64), 0
        for time, piece in self.read():
            first, last = max(time, self.start), min(time + piece.shape[1], self.end)
            if first < last:
                samples[:, first - self.start : last - self.start] = piece[:, first - time : last - time]
                filled += last - first
            if time + piece.shape[1] >= self.end:
                break
        if filled < samples.shape[1]:
            self.spoiled = self.spoiled or f"{samples.shape[1] - filled} samples were lost"
        received = torch.from_numpy(samples)
        self.counts["saturated samples"] += int((torch.view_as_real(received).abs() >= 0.999).any(-1).sum())
        yield received / self.scale

    def flush(self) -> Status:
        status = Status(self.spoiled, dict(+self.counts))
        self.spoiled, self.counts = "", Counter()
        return status
