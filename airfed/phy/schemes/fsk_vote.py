"""Majority vote by frequency-shift keying (Şahin)."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from airfed.phy.arrays import rms_of
from airfed.phy.schemes.messages import Report
from airfed.phy.schemes.reed import Reed
from airfed.phy.schemes.views import DeviceView, ServerView, Truth


class FskVote(Reed):
    """A noncoherent vote: the sign chooses one of two elements. A vote counts as much as its device's weight."""

    kind: str = "fsk-vote"
    separable: ClassVar[bool] = True
    signs: ClassVar[bool] = True
    abstain: float = Field(0.0, ge=0)
    """A device abstains on values smaller than this times its update's RMS."""

    def _votes(self, values: Tensor, view: DeviceView) -> Tensor:
        """Plus or minus the device's weight for each value, or zero where it abstains."""
        votes = values.sign() * view.weight
        if not self.abstain:
            return votes
        return votes * (values.abs() >= self.abstain * rms_of(values))

    def report(self, values: Tensor, view: DeviceView) -> Report:
        votes = view.scratch["votes"] = self._votes(values, view)
        return super().report(votes, view)

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        return super().encode(view.scratch.pop("votes"), view)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        return super().decode(grid, view).sign()

    def theory(self, view: ServerView, truth: Truth) -> None:
        return None
