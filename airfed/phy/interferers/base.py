"""What all interferers share: a level, a duty cycle and a link to the server's antennas."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.components import Component
from airfed.core.errors import BadKeyError, InputError
from airfed.phy.channels.base import ABSOLUTE_DB
from airfed.phy.setup import Setup
from airfed.phy.site.link_budget import LinkBudget

DEFAULT_POWER_DB = -10
LEAST_DB = -250
LEAST_DBM = -200
MOST_DBM = 50

Source = Callable[[int, int], Tensor]
"""``source(first, count)`` gives ``[count]`` samples from a time on the server's clock."""


class Interferer(Component):
    """A transmitter that the server hears besides the devices. The key takes a list of them."""

    family: ClassVar[str] = "interferer"
    default_kind: ClassVar[str] = "noise"
    rival_keys: ClassVar[tuple[str, ...]] = ("power_db", "power_dbm")
    is_even: ClassVar[bool]
    """Whether it puts the same power on all elements, and so needs no waveform."""

    power_db: float | None = Field(None, ge=LEAST_DB, le=150)
    """What an antenna receives of it on average while it is on, over a device of power 1 on a 0 dB link; -10 if
    no power is given."""
    power_dbm: float | None = Field(None, ge=LEAST_DBM, le=MOST_DBM)
    """The same in physical units, for a scenario with a `link_budget`."""
    duty_cycle: float = Field(1.0, gt=0, le=1)
    """The chance that it is on in each `burst`."""
    burst: float = Field(1e-3, gt=0)
    """Seconds for which it stays on or off."""
    fading: Literal["rayleigh", "none"] = "rayleigh"
    """Its link is flat, and is drawn anew in each round."""
    angle_deg: float | None = Field(None, ge=-180, le=180)
    """Where it lies, from the direction that the server's line of antennas faces. All antennas then share one fade."""

    @model_validator(mode="after")
    def _one_power(self) -> Self:
        if self.power_db is not None and self.power_dbm is not None:
            raise BadKeyError("power_dbm", "it and power_db say the same thing; give only one")
        return self

    def check(self, setup: Setup, budget: LinkBudget | None) -> None:
        """Raise `InputError` if it does not suit the scenario."""
        if budget and self.power_dbm is None:
            raise InputError("interferers: with a link_budget, give each its received power_dbm, such as -90")
        if not budget and self.power_dbm is not None:
            raise InputError("interferers: power_dbm needs a link_budget; add one, or give power_db")

    def check_units(self, link_powers: Tensor) -> None:
        """Refuse the default power beside links with absolute gains."""
        strongest_db = 10 * link_powers.max().log10()
        if self.power_db is None and self.power_dbm is None and strongest_db < ABSOLUTE_DB:
            raise InputError(
                f"interferers: the default power suits links of 0 dB, and the strongest is {strongest_db:.0f} dB; "
                "give power_db on that scale"
            )

    def power(self, budget: LinkBudget | None) -> float:
        """Per resource element, averaged over the subcarriers in use."""
        if budget and self.power_dbm is not None:
            return 10 ** ((self.power_dbm - budget.tx_power_dbm) / 10)
        return 10 ** ((DEFAULT_POWER_DB if self.power_db is None else self.power_db) / 10)

    def link(self, antennas: int, random: torch.Generator) -> Tensor:
        """One round's gains of unit mean power, ``[antennas]``."""
        if self.fading == "rayleigh" and self.angle_deg is None:
            return rng.complex_normal((antennas,), random)
        half_turns = math.sin(math.radians(self.angle_deg or 0)) * torch.arange(antennas)
        steering = torch.exp(1j * math.pi * half_turns)
        return steering if self.fading == "none" else steering * rng.complex_normal((1,), random)

    @abstractmethod
    def source(self, setup: Setup, seed: int) -> Source:
        """Its samples, with the power of a device's at 1 per element. All its randomness follows from ``seed``."""


def unit_level(setup: Setup) -> float:
    """The RMS of samples whose resource elements have the power 1."""
    return math.sqrt(setup.ofdm.subcarriers / setup.ofdm.fft_size)
