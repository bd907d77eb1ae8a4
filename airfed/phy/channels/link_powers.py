"""The mean powers of a tap channel's links, told apart from their fading."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from airfed.phy.arrays import power_of
from airfed.phy.channels.impulse_responses import ImpulseResponses
from airfed.phy.setup import Setup

FADING_DB = 0.5
"""A link fades if its power typically bends by more than this from one coherence time to the next."""
PROBES = 64
"""How many times a link is looked at, to tell whether it fades."""
PROBE_PERIODS = 0.37
"""Doppler periods between two probes: about a coherence time."""
FAR_PROBES = 4373
"""Probes that are so many times further apart show whether a link's power has a trend."""
PROBES_AT_ONCE = 8


class LinkPowers:
    """Each link's mean power per resource element. Nothing is measured until it is needed, since that is slow.

    Args:
        responses: The links.
        stated: As `Paths.powers`.
        stationary: As `TapChannel.stationary`.
        setup: The keys that all nodes share.
    """

    def __init__(
        self,
        responses: ImpulseResponses,
        stated: Tensor | Callable[[float], Tensor] | None,
        stationary: bool,
        setup: Setup,
    ) -> None:
        self.responses = responses
        self.stated = stated
        self.stationary = stationary
        self.setup = setup

    def true(self, time: int) -> Tensor:
        """At a time in samples, ``[devices]``; NaN where it cannot be told from the link's fading."""
        if not self.responses.doppler:
            return self._long_run  # A link that never moves keeps the fade it has, and so that is its mean power.
        seconds = time / self.setup.ofdm.sample_rate
        if self.stated is not None:
            stated = self.stated(seconds) if callable(self.stated) else self.stated
            return torch.as_tensor(stated).float() * self.responses.amplitudes**2
        if self.stationary:
            return self._long_run
        path_powers = self._path_powers(torch.tensor([seconds], dtype=torch.float64))[0]
        powers = path_powers * self._response_per_path_power
        return powers.float().where(~self._unknown, math.nan)

    def true_or_long_run(self, time: int) -> Tensor:
        """As `true`, with the long-run mean where that is unknown."""
        powers = self.true(time)
        if not self._unknown.any():
            return powers
        return powers.where(~self._unknown, self._long_run)

    @cached_property
    def fade_about_constants(self) -> bool:
        """Whether any stretch of time is as good a sample of the channel as any other."""
        if not self.responses.doppler or callable(self.stated):
            return False
        if self.stationary or self.stated is not None:
            return True
        soon = self._path_powers(self._probe_seconds).mean(0)
        much_later = self._path_powers(self._probe_seconds * FAR_PROBES).mean(0)
        has_trend = (10 * (much_later / soon).log10()).abs() >= FADING_DB  # A link without paths has none.
        return bool((self._unknown | ~has_trend).all())

    @cached_property
    def _long_run(self) -> Tensor:
        """The mean over independent fades, the antennas and the subcarriers, ``[devices]``."""
        fades = max(16, 512 // self.setup.antennas)  # Each antenna adds to the mean too.
        powers = [_mean_over_band(gains) for gains in self.responses.independent_fades(fades)]
        return torch.cat(powers).mean(0)

    @cached_property
    def _unknown(self) -> Tensor:
        """The links that fade about a mean power that the channel does not state, ``[devices]``."""
        if self.stated is not None or self.stationary or not self.responses.doppler:
            return torch.zeros(self.setup.devices, dtype=torch.bool)
        levels_db = 10 * self._path_powers(self._probe_seconds).log10()
        bends_db = levels_db.diff(n=2, dim=0).abs()
        return bends_db.nanmedian(0).values > FADING_DB

    @cached_property
    def _response_per_path_power(self) -> Tensor:
        """What link gains and the paths' interference across the band make of their total power, ``[devices]``."""
        powers = []
        for seconds in self._probe_seconds.split(PROBES_AT_ONCE):
            powers.append(_mean_over_band(self.responses.exact(seconds) @ self.responses.to_subcarriers))
        ratios = torch.cat(powers) / self._path_powers(self._probe_seconds)
        usable = ratios.isfinite() & (ratios > 0)
        return ratios.where(usable, math.nan).nanmean(0).where(usable.any(0), 1)

    @cached_property
    def _probe_seconds(self) -> Tensor:
        return torch.arange(PROBES, dtype=torch.float64) * (PROBE_PERIODS / self.responses.doppler)

    def _path_powers(self, seconds: Tensor) -> Tensor:
        """The paths' total power, averaged over the antennas: ``[times, devices]``."""
        return self.responses.path_gains(seconds).abs().double().square().sum(3).mean(2)


def _mean_over_band(gains: Tensor) -> Tensor:
    """From gains ``[times, antennas, devices, subcarriers]`` to mean powers ``[times, devices]``."""
    return power_of(gains).mean((1, 3))
