"""Truncated channel inversion (Zhu, Wang and Huang)."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.core.batching import number, reciprocal
from airfed.phy.arrays import (
    conjugate_times,
    energy_of,
    pack,
    packed_elements,
    paired,
    power_of,
    reduced,
    rms_of,
    unpack,
)
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.messages import NextExchange, Plan, Report, stacked
from airfed.phy.schemes.views import DeviceView, ServerView, Truth
from airfed.phy.setup import Setup
from airfed.phy.window import Csi

LEAST_POWER = 1e-37
"""Keeps a channel that is exactly zero from being divided by."""


class Inversion(Scheme):
    """Each device inverts its channel on the elements where it is strong enough, and is silent on the rest.

    It is also the base of schemes that add up something other than the values themselves. Such a subclass writes
    `symbols` and `shape`, and a `decode` that starts from `summed`.
    """

    kind: str = "inversion"
    separable: ClassVar[bool] = True
    csi: ClassVar[Csi] = "transmit"
    threshold: float = Field(0.1, ge=0)
    """The least channel power that is inverted, relative to the link's mean."""

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, packed_elements(length)

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        """The real numbers that should arrive at the server, two to an element. It is called once in an exchange."""
        return values

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The ``rms`` of the inverted signal, and the ``share`` of the elements on which it is sent."""
        inverse_powers = self.inverse_powers(view)
        inverse = conjugate_times(view.channel, inverse_powers)
        inverted = view.scratch["inverted"] = pack(self.symbols(values, view)) * inverse
        return {"rms": rms_of(inverted), "share": self.share_of(inverse_powers)}

    def plan(self, view: ServerView) -> Plan:
        """The ``scale`` at which the device that needs most sends at `power`."""
        largest_rms = view.of_selected(view.reported("rms")).amax()
        return {"scale": largest_rms / math.sqrt(view.setup.power)}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        # The scale is zero if nobody has anything to send.
        return view.scratch.pop("inverted") * reciprocal(view.plan["scale"])

    def summed(self, grid: Tensor, view: ServerView, count: int) -> Tensor:
        """An estimate of the sum of the senders' ``[count]`` `symbols`, made up for the share that was not sent."""
        return unpack(grid[0, 0], count) * (view.plan["scale"] / self.share_sent(view))

    def decode(self, grid: Tensor, view: ServerView) -> Tensor | NextExchange:
        return self.summed(grid, view, view.length)

    def usable(self, channel_powers: Tensor, link_power: float | Tensor) -> Tensor:
        """For each |h|², 1 if a device sends there and else 0. Such numbers are quicker than flags."""
        return (channel_powers - self.threshold * link_power).sign_().relu_()

    def inverse_powers(self, view: DeviceView) -> Tensor:
        """1/|h|² where a device's channel is `usable`, else 0. Times h* it is 1/h, and much quicker than a division."""
        powers = power_of(view.channel)
        return self.usable(powers, view.link_power).div_(powers.clamp_min_(LEAST_POWER))

    def share_of(self, inverse_powers: Tensor) -> Tensor:
        """The part of its elements on which a device with these `inverse_powers` sends."""
        return reduced(torch.mean, inverse_powers.sign())

    def share_sent(self, view: ServerView) -> float | Tensor:
        """The expected part of an element's weight that is sent. On a flat channel it is that of the active devices."""
        weights = view.of_selected(stacked(view.weights).double())
        share = view.reported("share") @ weights / weights.sum()
        return number(torch.where(share > 0, share, 1))

    def is_never_silent(self, view: ServerView) -> Tensor:
        """Whether every selected sender has sent on all its elements."""
        return view.of_selected(view.reported("share")).sum() == view.selected.sum()

    def summing_error(self, symbols: Tensor, view: ServerView, truth: Truth) -> float | Tensor | None:
        """The mean squared error of `summed` for ``[senders, count]`` symbols: what silence leaves out, plus noise."""
        if truth.channels is None:
            return None
        share = self.share_sent(view)
        link_powers = torch.as_tensor(view.link_powers, dtype=torch.float32)[:, None]
        sent = paired(symbols.float().contiguous())
        arrived = (sent * self.usable(power_of(truth.channels[:, 0]), link_powers)).sum(0)
        truncation_errors = arrived * (1 / share) - sent.sum(0)
        noise = truth.model.noise / 2 * (view.plan["scale"] / share) ** 2
        return energy_of(truncation_errors) / symbols.shape[1] + noise

    def theory(self, view: ServerView, truth: Truth) -> float | Tensor | None:
        """Given the round's channels. A subclass that has its own `symbols` has none, unless it writes one."""
        if type(self).symbols is not Inversion.symbols:
            return None
        return self.summing_error(truth.values, view, truth)
