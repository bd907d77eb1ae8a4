"""From a file's responses to the `Paths` of a tap channel."""

import math

import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.core.memory import require_memory
from airfed.phy.channels.impulse_responses import DELAY_TOLERANCE, MAX_TAPS, SINC_TAIL, max_doppler, tapered_sinc
from airfed.phy.channels.measured.responses import Responses
from airfed.phy.channels.taps import Paths
from airfed.phy.ofdm import Ofdm

PULSE_BYTES = 48
"""A pulse is worked out for each delay: this much for each of its lags."""


def still(responses: Responses, ofdm: Ofdm) -> Paths:
    """Those of the first step, for ever."""
    _lags_of_widest(responses, ofdm)
    gains = torch.from_numpy(responses.gains[0])
    return Paths(lambda seconds: gains.expand(len(seconds), -1, -1, -1), _fixed_delays(responses), tapered=True)


def moving(responses: Responses, time_step: float, extrapolate: bool, ofdm: Ofdm) -> Paths:
    from airfed.phy.channels.measured.track import Track  # SciPy's splines take long to import.

    lags = _lags_of_widest(responses, ofdm)
    track = Track(responses, time_step, ofdm)
    if track.doppler > max_doppler(ofdm):
        raise InputError(
            f"its paths change at up to {track.doppler:.0f} Hz, and this sample rate supports "
            f"{max_doppler(ofdm):.0f} Hz; check that channel.time_step is in seconds, or raise ofdm.sample_rate"
        )

    def gains(seconds: Tensor) -> Tensor:
        return torch.from_numpy(track.gains(seconds.numpy()))

    if track.is_steady():
        return Paths(gains, _fixed_delays(responses), track.doppler, tapered=True)

    mean_powers = torch.from_numpy(track.mean_powers())
    duration = math.inf if extrapolate else track.duration

    def powers(seconds: float) -> Tensor:
        return mean_powers[min(max(round(seconds / time_step), 0), track.last)]

    if len(responses.delays) == 1:
        return Paths(gains, _fixed_delays(responses), track.doppler, powers, tapered=True, duration=duration)

    # The delays of `Paths` never change. So whole samples stand in as the paths, and the true ones move across them.
    earliest = torch.from_numpy(responses.delays.min((0, 2, 3)) * ofdm.sample_rate)
    samples = earliest.floor()[:, None] - SINC_TAIL + torch.arange(lags)

    def taps(seconds: Tensor) -> Tensor:
        delays = torch.from_numpy(track.delays(seconds.numpy()) * ofdm.sample_rate)
        at_times = []
        for gains_now, delays_now in zip(gains(seconds).to(torch.complex64), delays, strict=True):
            pulses = tapered_sinc((samples[:, None, None] - delays_now[..., None]).float(), ofdm)
            at_times.append((gains_now[..., None] * pulses).sum(2))
        return torch.stack(at_times)

    return Paths(taps, samples / ofdm.sample_rate, track.doppler, powers, duration=duration)


def _fixed_delays(responses: Responses) -> Tensor:
    """``[devices, antennas, paths]``, or ``[devices, paths]`` if the antennas share them."""
    return torch.from_numpy(responses.delays[0]).squeeze(1)


def _lags_of_widest(responses: Responses, ofdm: Ofdm) -> int:
    """How many taps the device with the widest delay spread needs. Too many are refused."""
    spreads = np.ptp(responses.delays, axis=(0, 2, 3))
    spread = math.ceil(spreads.max() * ofdm.sample_rate - DELAY_TOLERANCE)
    if spread > MAX_TAPS:
        raise InputError(
            f"the paths of device {spreads.argmax()} spread over {spreads.max():g} s, which is more than {MAX_TAPS} "
            "samples; give the delays in seconds, or leave out the latest paths"
        )
    lags = spread + 2 * SINC_TAIL + 2
    pulses = responses.delays[0].size
    require_memory(PULSE_BYTES * pulses * lags, f"{pulses} paths of {lags} taps", "keep only the strongest paths")
    return lags
