"""A spur, or a narrowband user."""

from typing import ClassVar

from airfed.core.errors import InputError
from airfed.phy.filtering import rotation
from airfed.phy.interferers.base import Interferer, Source, unit_level
from airfed.phy.setup import Setup
from airfed.phy.site.link_budget import LinkBudget


class Tone(Interferer):
    """An unmodulated carrier, with all its power at one frequency."""

    kind: str = "tone"
    is_even: ClassVar[bool] = False
    frequency: float = 100e3
    """Hertz from `ofdm.carrier`."""

    def check(self, setup: Setup, budget: LinkBudget | None) -> None:
        super().check(setup, budget)
        edge = setup.ofdm.sample_rate / 2
        if abs(self.frequency) > edge:
            raise InputError(
                f"interferers: a tone's frequency counts from the carrier, so it must be within ±{edge:g} Hz, "
                f"not {self.frequency:g}"
            )

    def source(self, setup: Setup, seed: int) -> Source:
        cycles_per_sample = self.frequency / setup.ofdm.sample_rate
        return lambda first, count: rotation(cycles_per_sample, first, count) * unit_level(setup)
