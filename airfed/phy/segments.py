"""Cutting a long vector into segments, each of which is aggregated by itself after a beacon of its own."""

import math
from dataclasses import dataclass
from statistics import fmean

import msgspec
import torch
from torch import Tensor

from airfed.phy.setup import Setup
from airfed.phy.tracking import TIMING_JITTER, ChannelChange

LEAST_SYMBOLS = 12
"""A shorter segment would cost more in pilots than it gains."""
MOST_SAMPLES = 2**20
"""What a radio must hold at once, and what is lost with one spoiled segment."""
LONGEST_REACH = 4
"""A change that was measured over some time says little about more than this many times as long."""
GOLDEN = (math.sqrt(5) - 1) / 2


class Segment(msgspec.Struct, frozen=True, array_like=True):
    """Some of a vector's values.

    A part of a vector takes the places ``n · stride mod length`` for consecutive n. They are spread evenly, so each
    segment is a fair sample of a model's layers, and all need the same gain.
    """

    number: int
    """Counts the segments of a round from 0."""
    first: int
    count: int
    length: int
    """Of the whole vector."""

    @classmethod
    def whole(cls, length: int) -> "Segment":
        return cls(0, 0, length, length)

    @property
    def is_first(self) -> bool:
        return self.first == 0

    @property
    def is_last(self) -> bool:
        return self.first + self.count == self.length

    def of(self, vector: Tensor) -> Tensor:
        """Its ``[count]`` values."""
        return vector if self.count == self.length else vector[self._places()]

    def of_rows(self, vectors: Tensor) -> Tensor:
        """Its ``[rows, count]`` values of several vectors."""
        return vectors if self.count == self.length else vectors[:, self._places()]

    def into_rows(self, values: Tensor, vectors: Tensor) -> Tensor:
        """A copy of several vectors with its ``[rows, count]`` values in their places."""
        return values if self.count == self.length else vectors.scatter(1, self._places().expand_as(values), values)

    def put(self, values: Tensor, vector: Tensor | None) -> Tensor:
        """The vector with these ``[count]`` values in their places. The first segment starts a new one."""
        if self.count == self.length:
            return values
        if vector is None or self.is_first:
            vector = values.new_zeros(self.length)
        return self.write(values, vector)

    def write(self, values: Tensor, vector: Tensor) -> Tensor:
        """Put its ``[count]`` values into a vector, in place."""
        if self.count == self.length:
            return vector.copy_(values)
        vector[self._places()] = values
        return vector

    def _places(self) -> Tensor:
        stride = round(GOLDEN * self.length)
        while math.gcd(stride, self.length) > 1:
            stride += 1
        return torch.arange(self.first, self.first + self.count) * stride % self.length


@dataclass(frozen=True)
class Conditions:
    """What the beacon before a segment has shown. Times are in samples."""

    baseline: int
    """Over which the device that knows least has measured its clock's rate."""
    age: int
    """Of the devices' CSI when the payload starts."""
    changes: list[ChannelChange]
    """Of each device's channel since the segment before, if the payload is made for its CSI."""


class SegmentPlanner:
    """Chooses how long each segment of one round may be."""

    def __init__(self, setup: Setup, coherent: bool) -> None:
        self.setup = setup
        self.coherent = coherent
        self.least = LEAST_SYMBOLS * setup.ofdm.symbol_length
        self.rates: list[float] = []
        """The c of each measured change, in its model ``c · t²``."""

    def longest(self, conditions: Conditions) -> float:
        """In samples."""
        slack = self.setup.ofdm.cyclic_prefix / 8  # Half of what a burst may be early by.
        longest = min(MOST_SAMPLES, conditions.baseline * slack / TIMING_JITTER)
        if self.coherent:
            longest = min(longest, self._while_csi_holds(conditions))
        return max(longest, self.least)

    def _while_csi_holds(self, conditions: Conditions) -> float:
        """CSI of the age t has the relative error ``noise + c·t²``, for Doppler and for offsets of carrier and clock.

        A segment that starts at the age a and lasts T adds ``c·(a·T + T²/3)`` to it on average, which may be the share
        that `sync.segment_loss_db` allows. Until a change has been measured, the segment is as short as can be.
        """
        changes = conditions.changes
        if not changes:
            return self.least
        self.rates += [change.error / change.lag**2 for change in changes]
        rate = fmean(self.rates)
        longest = LONGEST_REACH * fmean(change.lag for change in changes)
        if rate <= 0:
            return longest
        age = conditions.age
        at_start = fmean(change.noise for change in changes) + rate * age**2
        allowed = (10 ** (self.setup.sync.segment_loss_db / 10) - 1) * at_start
        return min(longest, 1.5 * (math.sqrt(age**2 + 4 * allowed / (3 * rate)) - age))
