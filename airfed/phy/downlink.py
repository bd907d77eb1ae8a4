"""How the model gets from the server to the devices."""

import math
from typing import ClassVar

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


def scale_of(model: Tensor, setup: Setup) -> float:
    """What the model is divided by, so that its elements have the mean energy `power`. Devices are told it."""
    element_rms = rms_of(model) * math.sqrt(len(model) / packed_elements(len(model)))
    return element_rms / math.sqrt(setup.power) or 1.0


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
