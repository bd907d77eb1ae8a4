"""A tap channel's gains without a waveform: its frequency response."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from airfed.core.batching import with_own_axis
from airfed.core.errors import InputError
from airfed.phy.arrays import power_of
from airfed.phy.channels.impulse_responses import ImpulseResponses
from airfed.phy.channels.symbol_fading import Chance, Devices, SymbolFading, rows_of
from airfed.phy.ofdm import Ofdm
from airfed.phy.symbol_layout import SymbolLayout

TRIAL_PERIODS = 1618.034
"""The Doppler periods between the stretches of fading that two trials get."""
MOST_INTERFERENCE = 1e-4
"""The share of a link's power that may spill from symbol to symbol, and be left out."""
TIMES_AT_ONCE = 2048


class TapSymbols(SymbolFading):
    """A subcarrier's gain is the taps' DFT in the symbol's middle. Doppler's leak between subcarriers is left out.

    Args:
        responses: The links.
        stretches: Whether each trial gets its own stretch of the fading. If not, all trials have the same channel.
        chance: Says which trial this is.
    """

    def __init__(self, responses: ImpulseResponses, stretches: bool, chance: Chance) -> None:
        self.responses = responses
        self.stretches = stretches
        self.trial = chance.trial
        self.flat = responses.lags == range(1)
        self.to_subcarriers = responses.to_subcarriers[:, :1] if self.flat else responses.to_subcarriers

    def of_payload(self, layout: SymbolLayout) -> Callable[[Devices], Tensor]:
        """Senders that take turns all meet the channel of the middle turn."""
        frame = layout.frame
        first = frame.window.start + frame.turns // 2 * frame.burst_length + frame.ofdm.symbol_middle
        span = frame.burst_length - frame.ofdm.symbol_length
        knots = min(math.ceil(span / self.responses.knot_spacing) + 1, frame.burst_symbols)
        taps = self._taps(first + torch.linspace(0, span, knots, dtype=torch.float64))
        to_columns = layout.on_columns(self.to_subcarriers)

        def gains(devices: Devices) -> Tensor:
            at_knots = rows_of(taps, devices) @ to_columns
            if knots == 1:
                return at_knots[:, :, None]
            places = torch.linspace(0, knots - 1, frame.burst_symbols)
            before = places.long().clamp(max=knots - 2)
            share = (places - before)[:, None]
            at_symbols = at_knots[:, :, before] * (1 - share) + at_knots[:, :, before + 1] * share
            return at_symbols.unflatten(2, (frame.window.slots, -1))

        return gains

    def at(self, time: int, devices: Devices) -> Tensor:
        taps = self._taps(torch.tensor([time], dtype=torch.float64))
        return rows_of(taps, devices)[:, :, 0] @ self.to_subcarriers

    def fade_powers(self, times: list[int], fades: int, devices: Devices) -> Tensor:
        """By the Gram matrix G of the DFT, the mean power over the band is ``hᴴ·G·h`` for the taps h."""
        gram = self.to_subcarriers @ self.to_subcarriers.mH / self.to_subcarriers.shape[1]
        powers = []
        for some in torch.tensor(times, dtype=torch.float64).split(self.responses.page_size):
            taps = rows_of(self._taps(some), devices)
            powers.append(((taps @ gram) * taps.conj()).real.sum(-1).mean(1).T)
        return torch.cat(powers)

    def _taps(self, times: Tensor) -> Tensor:
        """This trial's, ``[devices, antennas, times, lags]``."""
        responses = self.responses

        def of_trials(trials: Tensor) -> Tensor:
            if not self.stretches or not trials.any():
                return responses.at(times).expand(len(trials), -1, -1, -1, -1)
            offsets = trials.double()[:, None] * (TRIAL_PERIODS / responses.doppler)
            seconds = (offsets + times / responses.sample_rate).flatten()
            taps = torch.cat([responses.exact(some) for some in seconds.split(TIMES_AT_ONCE)])
            return taps.unflatten(0, (len(trials), -1))

        return with_own_axis(of_trials, self.trial).permute(2, 1, 0, 3)


def check_prefix(responses: ImpulseResponses, ofdm: Ofdm) -> None:
    """Refuse taps beyond the cyclic prefix. One that is n samples out spills about ``2·n / fft_size`` of its power."""
    lags = torch.arange(responses.lags.start, responses.lags.stop)
    early = ofdm.cyclic_prefix // 4
    beyond = (lags - (ofdm.cyclic_prefix - early)).clamp(min=0) + (-lags - early).clamp(min=0)
    if not beyond.any():
        return
    profiles = power_of(responses.at(torch.zeros(1, dtype=torch.float64))).sum((0, 1))
    spilt = (profiles @ (2 * beyond / ofdm.fft_size).clamp(max=1) / profiles.sum(1)).nan_to_num().max().item()
    if spilt > MOST_INTERFERENCE:
        raise InputError(
            f"ofdm.cyclic_prefix: {ofdm.cyclic_prefix} samples are too few for this channel, whose symbols interfere "
            f"at {10 * math.log10(spilt):.0f} dB, and only a waveform shows that; raise it, or use fidelity: waveform"
        )
