"""Truncated channel inversion (Zhu, Wang and Huang)."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy.arrays import energy_of, pack, power_of, unpack
from airfed.phy.schemes.base import DeviceView, Plan, Report, Scheme, ServerView, Truth
from airfed.phy.setup import Setup
from airfed.phy.window import Csi


class Inversion(Scheme):
    """Each device inverts its channel on the elements where it is strong enough, and is silent on the rest."""

    kind: str = "inversion"
    csi: ClassVar[Csi] = "transmit"
    threshold: float = Field(0.1, ge=0)
    """The least channel power that is inverted, relative to the link's mean."""

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, (length + 1) // 2

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        """What should arrive at the server."""
        return values

    def _usable(self, channel: Tensor, link_power: float | Tensor) -> Tensor:
        return power_of(channel) > self.threshold * link_power

    def _inverse(self, view: DeviceView) -> Tensor:
        return torch.where(self._usable(view.channel, view.link_power), view.channel.reciprocal(), 0)

    def report(self, values: Tensor, view: DeviceView) -> Report:
        inverse = self._inverse(view)
        inverted = pack(self.symbols(values, view)) * inverse
        return {"rms": math.sqrt(energy_of(inverted) / inverted.numel()), "share": (inverse != 0).float().mean().item()}

    def plan(self, view: ServerView) -> Plan:
        return {"scale": max(report["rms"] for report in view.reports) / math.sqrt(view.setup.power)}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        return pack(self.symbols(values, view) / (view.plan["scale"] or 1)) * self._inverse(view)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        return unpack(grid[0, 0], view.length) * (view.plan["scale"] / self._share(view))

    def _share(self, view: ServerView) -> float:
        """The expected part of an element's weight that is sent. On a flat channel it is that of the active devices."""
        return sum(weight * report["share"] for weight, report in zip(view.weights, view.reports, strict=True)) or 1.0

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        """Given the round's channels: what silence leaves out, plus noise."""
        if truth.channels is None or self.signs:
            return None
        share, usable = self._share(view), self._usable(truth.channels[:, 0], torch.tensor(view.link_powers)[:, None])
        missing = (pack(truth.values) * (usable / share - 1)).sum(0)
        return energy_of(missing) / view.length + truth.model.noise / 2 * (view.plan["scale"] / share) ** 2
