"""Channels that convolve the samples, and know nothing of the frame."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.phy.channels.base import Channel
from airfed.phy.channels.impulse_responses import DELAY_TOLERANCE, ImpulseResponses
from airfed.phy.channels.link_powers import LinkPowers
from airfed.phy.channels.medium import Medium
from airfed.phy.channels.shared_paths import shared
from airfed.phy.channels.tap_medium import TapMedium
from airfed.phy.ofdm import Ofdm
from airfed.phy.setup import Setup
from airfed.phy.window import Csi

STILLNESS_CHECK_SECONDS = (0, 0.0137, 1.37, 137)
"""When paths without a Doppler shift must have equal gains. No round number, which a period might divide."""
SIGNIFICANT = 0.01
"""A path with less than this share of the strongest's power, such as a measurement's noise, sets no timing advance."""


@dataclass(frozen=True)
class Paths:
    """The propagation paths of all links, as `TapChannel.paths` returns them.

    A link's impulse response is ``h(t, τ) = Σ_p gains(t)[p]·δ(τ - delays[p])``, times its large-scale gain.
    """

    gains: Callable[[Tensor], Tensor]
    """Takes float64 ``[times]`` in seconds and gives complex ``[times, devices, antennas, paths]``. It is asked for
    any times in any order, also negative ones, and must always give the same gains for the same time."""
    delays: Tensor
    """Seconds, ``[devices, paths]``. They are the same at all antennas, and never change. A device's timing
    advance takes up the time until its first path."""
    doppler: float = 0.0
    """The largest Doppler shift in hertz, which sets how often the gains are sampled; 0 for paths that never change."""
    powers: Tensor | Callable[[float], Tensor] | None = None
    """Each link's mean power, ``[devices]``, or a function that gives it at a time in seconds. If it is not given, it
    is measured from the gains, as far as it can be told from their fading. Without a `doppler` it always is."""
    tapered: bool = False
    """Whether to taper the sinc pulses of delays between samples. The response on the subcarriers is then that of the
    paths; otherwise the taps are those of Sionna's `cir_to_time_channel`."""
    duration: float = math.inf
    """The seconds for which the gains are known. A run that goes further is stopped."""


class TapChannel(Channel):
    """A channel that is given by its paths.

    A subclass writes `paths`. Noise, link gains, the downlink and oracle CSI follow from them.
    """

    stationary: ClassVar[bool] = False
    """Whether the links' mean powers are known never to change, so that any change in the gains is fading."""

    @abstractmethod
    def paths(self, setup: Setup) -> Paths:
        """The paths of all links. It is called more than once, so take any randomness from ``setup.seed``."""

    def check(self, setup: Setup, csi: Csi) -> None:
        """Also refuse gains that change with time while their `Paths` state no Doppler shift."""
        super().check(setup, csi)
        if self.stationary:
            return
        paths = self._shared_paths(setup)
        if paths.doppler:
            return
        gains = paths.gains(torch.tensor(STILLNESS_CHECK_SECONDS, dtype=torch.float64))
        if not (gains == gains[0]).all():
            raise InputError(
                f"channel: the gains of {self.kind} change with time, and its doppler is 0, which would freeze them; "
                "give its Paths the fastest rate of change in hertz as doppler"
            )

    def memory(self, setup: Setup) -> int:
        """About how many bytes applying the channel takes."""
        bytes_per_link = 2**16
        return bytes_per_link * setup.devices * setup.antennas

    def open(self, setup: Setup) -> Medium:
        """Start the channel for a run, as a time-varying filter on the samples."""
        paths = self._shared_paths(setup)
        travel = None if self.stationary else _travel_samples(paths, setup.ofdm)
        delays = paths.delays
        if travel is not None:
            delays = delays - travel.view(-1, *[1] * (delays.ndim - 1)) / setup.ofdm.sample_rate
        responses = ImpulseResponses(
            paths.gains, delays, paths.doppler, self.amplitudes(setup), setup, paths.tapered, paths.duration
        )
        powers = LinkPowers(responses, paths.powers, self.stationary, setup)
        return self._with_travel(TapMedium(responses, powers, self.noise, setup), setup, travel)

    def _shared_paths(self, setup: Setup) -> Paths:
        """They do not depend on the noise or on the links' large-scale gains."""
        own_keys = self.model_dump_json(exclude={"snr_db", "noise_power", "gains_db"})
        return shared((own_keys, setup.seed, setup.devices, setup.antennas), partial(self.paths, setup))


def _travel_samples(paths: Paths, ofdm: Ofdm) -> Tensor | None:
    """The whole samples before each device's first significant path, ``[devices]``; none if there are none.

    One that is more than half a prefix before the strongest does not count, since that one must stay within the prefix.
    """
    powers = paths.gains(torch.zeros(1, dtype=torch.float64))[0].abs().square()
    delays = paths.delays.double().reshape(len(powers), -1, powers.shape[2]).expand_as(powers) * ofdm.sample_rate
    powers = powers.flatten(1)
    delays = delays.flatten(1)
    strongest, place = powers.max(1, keepdim=True)
    is_significant = (powers >= SIGNIFICANT * strongest) & (delays >= delays.gather(1, place) - ofdm.cyclic_prefix / 2)
    samples = (delays.where(is_significant, math.inf).amin(1) + DELAY_TOLERANCE).floor().clamp(min=0)
    return samples if samples.any() else None
