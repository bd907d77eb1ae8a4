"""What the 3GPP models share."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.channels.taps import KNOT_RADIANS, TapChannel
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import frequencies_for, seeded, sionna
from airfed.phy.window import Csi

LIGHT = 299_792_458.0
DOUBLE = {"precision": "double", "device": "cpu"}
"""Sionna's models run in double precision, since a Doppler phase grows without bound."""
MAX_TAPS = 4096


class MovingChannel(TapChannel):
    """A tap channel whose devices move."""

    stationary: ClassVar[bool] = True

    speed: float = Field(3.0, ge=0)
    """Metres per second; 0 gives a channel that never changes."""

    def doppler(self, setup: Setup) -> float:
        return self.speed * setup.ofdm.carrier / LIGHT

    def coherence_time(self, setup: Setup) -> float:
        """The first zero of the Bessel autocorrelation."""
        return 0.383 / self.doppler(setup) if self.speed else 0.0

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        limit = KNOT_RADIANS * setup.ofdm.sample_rate / (2 * math.pi * 8)
        if self.doppler(setup) > limit:
            raise InputError(
                f"channel.speed: {self.speed:g} m/s is a Doppler shift of {self.doppler(setup):.0f} Hz, and this "
                f"sample rate supports {limit:.0f} Hz; lower it or raise ofdm.sample_rate"
            )

    def memory(self, setup: Setup) -> int:
        return super().memory(setup) + 2**20 * setup.antennas


class SpreadChannel(MovingChannel):
    """A moving channel with one of the five delay profiles of TR 38.901."""

    delay_spread: float = Field(100e-9, gt=0)
    """RMS, in seconds."""

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        # The longest profile, E, reaches 21 times its RMS delay.
        if 21 * self.delay_spread * setup.ofdm.sample_rate > MAX_TAPS:
            raise InputError(
                f"channel.delay_spread: {self.delay_spread:g} s needs more than {MAX_TAPS} taps; "
                "it is in seconds, so 300 ns is 300e-9"
            )


def replay(models: list[Any], seed: int) -> Callable[[Tensor], Tensor]:
    """Each device's own endless trajectory: Sionna's model, run again from the same seed for any times."""

    def gains(seconds: Tensor) -> Tensor:
        frequencies, links = frequencies_for(seconds), []
        for device, model in enumerate(models):
            with seeded(rng.key(seed, "paths", device)):
                links.append(model(1, len(frequencies), frequencies)[0][0, 0, :, 0, 0, :, 1:].to(torch.complex64))
        return torch.stack(links).permute(3, 0, 1, 2)

    return gains


def line_array(antennas: int, carrier: float) -> Any:
    """Vertically polarised omnidirectional antennas in a horizontal line, half a wavelength apart."""
    return sionna().channel.tr38901.AntennaArray(1, antennas, "single", "V", "omni", carrier, **DOUBLE)
