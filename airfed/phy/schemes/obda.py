"""One-bit broadband digital aggregation (Zhu, Du, Gündüz and Huang)."""

from typing import ClassVar

from torch import Tensor

from airfed.phy.schemes.inversion import Inversion
from airfed.phy.schemes.views import DeviceView, ServerView


class Obda(Inversion):
    """A majority vote: signs on QPSK through truncated inversion. A vote counts as much as its device's weight."""

    kind: str = "obda"
    separable: ClassVar[bool] = True
    signs: ClassVar[bool] = True

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        return values.sign() * view.weight

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        return self.summed(grid, view, view.length).sign()
