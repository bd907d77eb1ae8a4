"""What the built-in grid channels share."""

import math
from typing import Any, Self

from pydantic import Field, model_validator

from airfed.core.errors import BadKeyError, InputError
from airfed.phy.channels.grid import GridChannel
from airfed.phy.setup import Setup
from airfed.phy.site.placement import SPEED_OF_LIGHT


class Scatter(GridChannel):
    """A grid channel whose draws can follow each other as those of a device that moves among scatterers."""

    speed: float | None = Field(None, ge=0)
    """Metres per second, in place of `time_correlation` and with `coherence: round`; by default the placement's.
    Consecutive rounds then have the correlation J0(2π · Doppler shift · `round_interval`)."""

    @model_validator(mode="after")
    def _speed_applies(self) -> Self:
        if self.speed is not None and self.time_correlation:
            raise BadKeyError("speed", "it and time_correlation say the same thing; give only one")
        if self.speed is not None and self.coherence != "round":
            raise BadKeyError(
                "speed", "it correlates whole rounds; add coherence: round, or use kind: tdl for fading within a round"
            )
        return self

    @classmethod
    def inherited(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """A tap channel's speed would be refused here."""
        own = super().inherited(keys)
        if "coherence" not in own:
            own.pop("speed", None)
        return own

    def _time_correlation(self, setup: Setup) -> float:
        speed = self._speed(setup)
        if speed is None:
            return self.time_correlation
        from scipy.special import j0  # It is slow to import.

        doppler = speed * setup.ofdm.carrier / SPEED_OF_LIGHT
        return float(j0(2 * math.pi * doppler * setup.round_interval))

    def _speed(self, setup: Setup) -> float | None:
        is_left_open = self.speed is None and self.coherence == "round" and not self.time_correlation
        if not (is_left_open and self._placement and self._placement.moves):
            return self.speed
        speeds = self._placement.tracks(setup).velocities.abs()
        if speeds.min() < 0.99 * speeds.max():
            raise InputError(
                f"placement.velocities: {self.kind} has one time correlation for all devices, and their speeds differ; "
                "give channel.speed, or use kind: tdl"
            )
        return speeds.mean().item()
