"""One-bit broadband digital aggregation (Zhu, Du, Gündüz and Huang)."""

from typing import ClassVar

from torch import Tensor

from airfed.phy.schemes.base import DeviceView, ServerView
from airfed.phy.schemes.inversion import Inversion


class Obda(Inversion):
    """A majority vote: signs on QPSK through truncated inversion. A vote counts as much as its device's weight."""

    kind: str = "obda"
    signs: ClassVar[bool] = True

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        return values.sign() * view.weight

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        return super().decode(grid, view).sign()
