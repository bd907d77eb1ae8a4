"""The oscillator's offset in frequency and phase, and its phase noise."""

import math

import msgspec
import torch
from torch import Tensor

from airfed.phy.filtering import rotation


class PhaseWalk(msgspec.Struct, frozen=True):
    """Where the phase noise has got to."""

    time: int = 0
    """In samples of the radio's clock."""
    phase: float = 0.0
    """Radians."""


class Oscillator:
    """``exp(j·(2π·frequency·t + phase + w[t]))``. The steps of w are Gaussian, with a variance of 2π·linewidth/rate."""

    def __init__(self, frequency: float, phase: float, linewidth_hz: float, sample_rate: float) -> None:
        """``frequency`` is in cycles per sample, and ``phase`` in radians."""
        self.frequency = frequency
        self.phasor = complex(math.cos(phase), math.sin(phase))
        self.step_radians = math.sqrt(2 * math.pi * linewidth_hz / sample_rate)
        self.walk = PhaseWalk()

    def carrier(self, time: int, count: int, random: torch.Generator) -> Tensor:
        """``[count]`` samples from ``time`` on."""
        carrier = rotation(self.frequency, time, count) * self.phasor
        if not self.step_radians:
            return carrier
        steps = torch.randn(count, generator=random) * self.step_radians
        skipped = abs(time - self.walk.time)
        steps[0] = steps[0] * math.sqrt(skipped + 1) + self.walk.phase
        phases = steps.cumsum(0)
        self.walk = PhaseWalk(time + count, phases[-1].item() % (2 * math.pi))
        return carrier * torch.complex(phases.cos(), phases.sin())
