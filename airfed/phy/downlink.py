"""How the model gets from the server to the devices."""

import math
from typing import ClassVar

import msgspec
import torch
from pydantic import Field
from torch import Tensor

from airfed.core.components import Component
from airfed.phy.arrays import packed_elements, power_of, rms_of
from airfed.phy.estimation import ChannelEstimator
from airfed.phy.resource_grid import ResourceGrid, ResourceMapper
from airfed.phy.segments import Segment
from airfed.phy.setup import Setup
from airfed.phy.stream import reader

SEGMENT_SYMBOLS = 256
"""A longer model goes in segments, so that a device's clock cannot run away within one."""
LEAST_POWER = 1e-37


class ModelDownlink(Component):
    """How the model gets to the devices before each round."""

    family: ClassVar[str] = "downlink"
    default_kind: ClassVar[str] = "ideal"


class IdealDownlink(ModelDownlink):
    """Without error or airtime. It is counted in `broadcast_bits`."""

    kind: str = "ideal"


class AnalogDownlink(ModelDownlink):
    """Uncoded, two values to an element, through the same channel and radios. Each device trains from its own copy.

    See Amiri, Gündüz, Kulkarni and Poor, arXiv 2008.11141.
    """

    kind: str = "analog"
    power_db: float = Field(0.0, ge=-100, le=100)
    """The power with which the server sends the model and its pilots, over a device's full power."""

    @property
    def amplitude(self) -> float:
        return 10 ** (self.power_db / 20)

    def segments(self, length: int, setup: Setup) -> list[Segment]:
        most = 2 * SEGMENT_SYMBOLS * setup.ofdm.subcarriers
        firsts = range(0, length, most)
        return [Segment(number, first, min(most, length - first), length) for number, first in enumerate(firsts)]


class Scales(msgspec.Struct, array_like=True):
    """What each part of a broadcast is divided by, so that its elements have the mean energy `power`.

    Devices are told them. With one scale for all, a part in other units, such as a gradient, would drown the model or
    be drowned by it.
    """

    lengths: list[int]
    factors: list[float]
    """Zero for a part of zeros, which so arrives without noise."""

    @classmethod
    def of(cls, model: Tensor, lengths: list[int], setup: Setup) -> "Scales":
        values_per_element = len(model) / packed_elements(len(model))
        factor = math.sqrt(values_per_element / setup.power)
        return cls(lengths, [rms_of(part) * factor for part in model.split(lengths)])

    def in_segment(self, segment: Segment) -> Tensor:
        """The factor of each of its values."""
        if len(self.factors) == 1:
            return torch.tensor(self.factors)
        return segment.of(torch.tensor(self.factors).repeat_interleave(torch.tensor(self.lengths)))

    def sent(self, segment: Segment, model: Tensor) -> Tensor:
        """A segment's ``[count]`` values as they go on the air."""
        factors = self.in_segment(segment)
        return segment.of(model) / factors.where(factors > 0, 1)

    def received(self, segment: Segment, values: Tensor) -> Tensor:
        """The inverse, for ``[..., count or more]``."""
        return self.in_segment(segment) * values[..., : segment.count]


def demodulated(mapper: ResourceMapper, samples: Tensor) -> tuple[Tensor, Tensor | None]:
    """From a frame's ``[samples]`` at a device: its ``[elements]``, and their gains if it has pilots."""
    frame = mapper.frame
    grid = ResourceGrid(mapper)
    estimator = ChannelEstimator(frame, frame.pilots) if frame.pilots else None
    for block, symbols in frame.demodulate(reader([samples])):
        grid.put_symbols(block, symbols)
        if estimator:
            estimator.observe(block, symbols[None])
    gains = mapper.arrange(estimator.gains(), 1, 1).flatten() if estimator else None
    return grid.elements().flatten(), gains


def equalized(received: Tensor, gains: Tensor, noise_power: float, setup: Setup) -> Tensor:
    """The real values on ``[..., elements]``, by LMMSE: ``h*·y / (|h|² + σ²/P)``. Zero forcing fails in a deep fade.

    An element then has the error ``P·σ² / (P·|h|² + σ²)``.
    """
    weights = (power_of(gains) + noise_power / setup.power).clamp(min=LEAST_POWER).reciprocal()
    return torch.view_as_real(gains.conj() * weights * received).flatten(-2)
