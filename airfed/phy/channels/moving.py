"""What the 3GPP models share."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.channels.impulse_responses import MAX_TAPS, max_doppler
from airfed.phy.channels.taps import TapChannel
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import frequencies_for, seeded, sionna
from airfed.phy.site.placement import SPEED_OF_LIGHT
from airfed.phy.window import Csi

DEFAULT_SPEED = 3.0
DOUBLE_ON_CPU = {"precision": "double", "device": "cpu"}
"""Sionna's models run in double precision, since a Doppler phase grows without bound."""
COHERENCE_PERIODS = 0.383
"""The Doppler periods after which the autocorrelation ``J0(2π·doppler·t)`` is first zero."""
LONGEST_DELAY_SPREADS = 21
"""The longest profile, E, reaches this many times its RMS delay."""


class MovingChannel(TapChannel):
    """A tap channel whose devices move."""

    stationary: ClassVar[bool] = True

    speed: float = Field(DEFAULT_SPEED, ge=0)
    """Metres per second; 0 gives a channel that never changes. A `placement` that moves gives the speeds instead."""

    def velocities(self, setup: Setup) -> Tensor:
        """Each device's as x + jy, ``[devices]``. Without a placement that moves, their headings are random."""
        if self._placement and self._placement.moves:
            return self._placement.tracks(setup).velocities
        return self.speed * torch.exp(1j * random_angles(setup, "heading"))

    def speeds(self, setup: Setup) -> list[float]:
        if self._placement and self._placement.moves:
            return [round(speed, 9) for speed in self.velocities(setup).abs().tolist()]
        return [self.speed] * setup.devices

    def doppler(self, setup: Setup) -> float:
        """The largest Doppler shift in hertz."""
        return max(self.speeds(setup)) * setup.ofdm.carrier / SPEED_OF_LIGHT

    def coherence_time(self, setup: Setup) -> float:
        doppler = self.doppler(setup)
        return COHERENCE_PERIODS / doppler if doppler else 0.0

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        is_carried = self._placement is not None and self._placement.moves
        fastest = max(self.speeds(setup))
        if is_carried and self.speed not in (DEFAULT_SPEED, fastest):
            raise InputError("channel.speed: the placement's devices move, and so give the speeds; remove it")
        limit = max_doppler(setup.ofdm)
        if self.doppler(setup) > limit:
            key = "placement" if is_carried else "channel.speed"
            raise InputError(
                f"{key}: {fastest:g} m/s is a Doppler shift of {self.doppler(setup):.0f} Hz, and this "
                f"sample rate supports {limit:.0f} Hz; lower it or raise ofdm.sample_rate"
            )

    def memory(self, setup: Setup) -> int:
        model_bytes = 2**20 * setup.antennas
        return super().memory(setup) + model_bytes


class SpreadChannel(MovingChannel):
    """A moving channel with one of the five delay profiles of TR 38.901."""

    delay_spread: float = Field(100e-9, gt=0)
    """RMS, in seconds."""

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        if LONGEST_DELAY_SPREADS * self.delay_spread * setup.ofdm.sample_rate > MAX_TAPS:
            raise InputError(
                f"channel.delay_spread: {self.delay_spread:g} s needs more than {MAX_TAPS} taps; "
                "it is in seconds, so 300 ns is 300e-9"
            )


def random_angles(setup: Setup, purpose: str) -> Tensor:
    """One for each device, uniform in [-π, π)."""
    angles = [math.pi * rng.uniform(setup.seed, purpose, device) for device in range(setup.devices)]
    return torch.tensor(angles, dtype=torch.float64)


def as_vector(velocity: Tensor) -> Tensor:
    """From x + jy to Sionna's ``[3]``."""
    return torch.stack((velocity.real, velocity.imag, torch.zeros_like(velocity.real)))


def path_gains_of(models: list[Any], seed: int) -> Callable[[Tensor], Tensor]:
    """`Paths.gains` from a Sionna model for each device.

    A model is run again from the same seed whatever times are asked for, which gives it one endless trajectory.
    """

    def gains(seconds: Tensor) -> Tensor:
        frequencies = frequencies_for(seconds)
        links = []
        for device, model in enumerate(models):
            with seeded(rng.key(seed, "paths", device)):
                link, _ = model(1, len(frequencies), frequencies)
            links.append(only_link(link).to(torch.complex64))
        return torch.stack(links).permute(3, 0, 1, 2)

    return gains


def only_link(gains: Tensor) -> Tensor:
    """The ``[antennas, paths, times]`` of a Sionna model with one link, less the time 0 that `frequencies_for` adds.

    Sionna's layout is ``[batch, receivers, their antennas, transmitters, their antennas, paths, times]``.
    """
    return gains[0, 0, :, 0, 0, :, 1:]


def line_array(antennas: int, carrier: float) -> Any:
    """Vertically polarised omnidirectional antennas in a horizontal line, half a wavelength apart."""
    return sionna().channel.tr38901.AntennaArray(
        num_rows=1,
        num_cols=antennas,
        polarization="single",
        polarization_type="V",
        antenna_pattern="omni",
        carrier_frequency=carrier,
        **DOUBLE_ON_CPU,
    )
