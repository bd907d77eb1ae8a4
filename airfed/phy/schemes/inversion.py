"""Truncated channel inversion (Zhu, Wang and Huang)."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy.arrays import energy_of, pack, packed_elements, power_of, unpack
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.views import DeviceView, Plan, Report, ServerView, Truth
from airfed.phy.setup import Setup
from airfed.phy.window import Csi


class Inversion(Scheme):
    """Each device inverts its channel on the elements where it is strong enough, and is silent on the rest."""

    kind: str = "inversion"
    separable: ClassVar[bool] = True
    csi: ClassVar[Csi] = "transmit"
    threshold: float = Field(0.1, ge=0)
    """The least channel power that is inverted, relative to the link's mean."""

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, packed_elements(length)

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        """What should arrive at the server, as ``[length]`` real values."""
        return values

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The RMS of the inverted signal, and the share of the elements on which it is sent."""
        inverse = self._truncated_inverse(view)
        inverted = pack(self.symbols(values, view)) * inverse
        rms = math.sqrt(energy_of(inverted) / inverted.numel())
        share = (inverse != 0).float().mean().item()
        return {"rms": rms, "share": share}

    def plan(self, view: ServerView) -> Plan:
        """The scale at which the device that needs most sends at `power`."""
        largest_rms = max(report["rms"] for report in view.reports)
        return {"scale": largest_rms / math.sqrt(view.setup.power)}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        scale = view.plan["scale"] or 1  # It is zero if nobody has anything to send.
        return pack(self.symbols(values, view) / scale) * self._truncated_inverse(view)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        return unpack(grid[0, 0], view.length) * (view.plan["scale"] / _share_sent(view))

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        """Given the round's channels: what silence leaves out, plus noise."""
        if truth.channels is None or self.signs:
            return None
        share = _share_sent(view)
        link_powers = torch.tensor(view.link_powers)[:, None]
        usable = self._usable(truth.channels[:, 0], link_powers)
        gain_errors = usable / share - 1
        truncation_errors = (pack(truth.values) * gain_errors).sum(0)
        noise = truth.model.noise / 2 * (view.plan["scale"] / share) ** 2
        return energy_of(truncation_errors) / view.length + noise

    def _usable(self, channel: Tensor, link_power: float | Tensor) -> Tensor:
        return power_of(channel) > self.threshold * link_power

    def _truncated_inverse(self, view: DeviceView) -> Tensor:
        """1/h where the channel is usable and 0 elsewhere, shaped like ``view.channel``."""
        usable = self._usable(view.channel, view.link_power)
        return torch.where(usable, view.channel.reciprocal(), 0)


def _share_sent(view: ServerView) -> float:
    """The expected part of an element's weight that is sent. On a flat channel it is that of the active devices."""
    share = sum(weight * report["share"] for weight, report in zip(view.weights, view.reports, strict=True))
    return share or 1.0
