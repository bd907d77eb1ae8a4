"""The error-free link."""

from typing import ClassVar

from torch import Tensor

from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.messages import Plan, Report
from airfed.phy.schemes.views import DeviceView, ServerView


class Ideal(Scheme):
    """The exact sum, carried by the control plane: the yardstick for all other schemes."""

    kind: str = "ideal"
    over_the_air: ClassVar[bool] = False

    def report(self, values: Tensor, view: DeviceView) -> Report:
        return {}

    def plan(self, view: ServerView) -> Plan:
        return {}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        return values

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        return grid.flatten()
