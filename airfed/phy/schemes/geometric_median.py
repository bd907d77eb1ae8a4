"""The geometric median over the air (Huang and others, arXiv 2105.10883)."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy.arrays import conjugate_times, paired, rms_of, unpack
from airfed.phy.schemes.inversion import Inversion
from airfed.phy.schemes.messages import NextExchange, Plan, Private, Report
from airfed.phy.schemes.views import DeviceView, ServerView
from airfed.phy.setup import Setup

LEAST_COPIES = 64
"""Of ν·β. They lie on different elements, so that silence and noise average out of their mean."""
VALUES_PER_COPY = 16
"""A long vector can afford more copies."""
SIGMAS = 2
"""Standard errors within which what was received may be noise alone."""
FARTHEST = 1e30
"""A reported distance counts as no more than this, so that the estimate fits single precision."""
TINY = 1e-300
"""Stands in for a divisor of zero, where the dividend is zero too."""


class GeometricMedian(Inversion):
    """The point with the least weighted sum of distances to the devices' vectors, which a minority cannot drag away.

    Each exchange is one step of the smoothed Weiszfeld iteration, with both of its sums formed by channel inversion:

        z ← z + Σ β_k·(v_k − z) / Σ β_k,    β_k = w_k / max(ν, ‖v_k − z‖)

    Here ‖·‖ is the RMS. Device k sends its pull β_k·(v_k − z), and copies of ν·β_k. Neither exceeds w_k, whatever
    the device holds, so no device's values have a say in the transmit gain.
    """

    kind: str = "geometric-median"
    separable: ClassVar[bool] = True  # Each segment then has a median of its own, which is robust by itself.
    threshold: float = Field(0.1, gt=0)
    """The least channel power that is inverted, relative to the link's mean. It also bounds what a lie can cost."""
    exchanges: int = Field(6, ge=1, le=1000)
    """Weiszfeld steps in a round. Each takes an uplink, and each but the first a broadcast of the estimate."""
    smoothing: float = Field(0.25, gt=0, lt=1)
    """ν, over the devices' typical distance from the estimate. Those within ν are averaged. Less needs more SNR."""

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return super().shape(setup, length + _copies(length))

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The RMS ``gain`` of the inverse channel, the ``share`` of usable elements, and at first the ``distance``."""
        inverse_powers = self.inverse_powers(view)
        inverse = view.scratch["inverse"] = conjugate_times(view.channel, inverse_powers)
        report = {"gain": rms_of(inverse), "share": self.share_of(inverse_powers)}
        if view.exchange == 0:  # Distances from several points would tell the server where a short vector lies.
            report["distance"] = _rms(_offset(values, view))
        return report

    def plan(self, view: ServerView) -> Plan:
        """The ``scale`` of the bursts and ``nu``. The radius is 1/Σβ of the last step, or the median distance."""
        if view.exchange == 0:
            distances = _believed(view, "distance", FARTHEST)
            view.scratch["radius"] = _weighted_median(distances, _weights(view))
            # Half of the weight lies within that radius, so 1/Σβ starts at no more than twice as much.
            view.scratch["largest_radius"] = 2 * view.scratch["radius"]
        return {
            "scale": self._scale(view),
            "nu": self.smoothing * view.scratch["radius"],
            "largest_radius": Private(view.scratch["largest_radius"]),
        }

    def _scale(self, view: ServerView) -> Tensor:
        """That at which the device that needs most sends at `power`, if all its symbols are as large as can be."""
        link_powers = torch.as_tensor(view.link_powers, dtype=torch.float64)
        gain_at_threshold = (self.threshold * link_powers).rsqrt()
        gains = _believed(view, "gain", gain_at_threshold)
        return (_weights(view) * gains).amax() * math.sqrt(2 / view.setup.power)

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        """The ``[length]`` pull, and then the copies of ν·β."""
        nu = view.plan["nu"]
        offset = _offset(values, view)
        beta = view.weight / _rms(offset).clamp(min=nu).clamp(min=TINY)
        copies = (nu * beta).float().expand(_copies(view.length))
        return torch.cat([(beta * offset).float(), copies])

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        scale = torch.as_tensor(view.plan["scale"])  # It is zero if nobody has an element to send on.
        gain = torch.where(scale > 0, scale, 1).reciprocal().float()
        return paired(self.symbols(values, view) * gain) * view.scratch.pop("inverse")

    def decode(self, grid: Tensor, view: ServerView) -> Tensor | NextExchange:
        # Unlike `summed`, this does not take the reported shares on trust.
        share = _weights(view) @ _believed(view, "share", 1.0)
        gain = view.plan["scale"] / share.clamp(min=1e-6)
        sums = gain * unpack(grid[0, 0], view.length + _copies(view.length)).double()
        noise = gain**2 * view.noise_power / 2

        pull = _guarded_pull(sums[: view.length], noise)
        radius = view.scratch["radius"] = _guarded_radius(sums[view.length :], noise, view.plan)
        estimate = (_estimate(view) + radius * pull).float()
        if view.exchange + 1 < self.exchanges:
            return NextExchange(broadcast={"estimate": estimate})
        return estimate


def _guarded_pull(received: Tensor, noise: Tensor) -> Tensor:
    """Σ β_k·(v_k − z), from ``[length]`` values with a ``noise`` variance each."""
    # Without this Wiener factor, each step in strong noise would undo what those before it have found.
    power = received.square().mean()
    most_noise = noise * (1 + SIGMAS * math.sqrt(2 / len(received)))
    signal_share = (power - most_noise).clamp(min=0) / power.clamp(min=TINY)
    pull = signal_share * received
    return pull / _rms(pull).clamp(min=1)  # The weights add up to 1, and so bound the sum.


def _guarded_radius(copies: Tensor, noise: Tensor, plan: Plan) -> Tensor:
    """1/Σβ, the harmonic mean of the smoothed distances, from ``[copies]`` of ν·Σβ with a ``noise`` variance each."""
    standard_error = (noise / len(copies)).sqrt()
    nu_beta = copies.mean().clamp(min=SIGMAS * standard_error)
    radius = plan["nu"] / nu_beta.clamp(min=TINY, max=1)
    return radius.clamp(max=plan["largest_radius"])


def _estimate(view: DeviceView | ServerView) -> Tensor | float:
    """The present z. It starts where no device has a say: at the mean that the task states, or else at zero."""
    if view.exchange > 0:
        return view.broadcast["estimate"]
    return view.prior.mean if view.prior else 0.0


def _offset(values: Tensor, view: DeviceView) -> Tensor:
    """v_k − z for the weighted ``[length]`` values, in double precision so that any size can be squared."""
    return values.to(torch.float64, copy=True).div_(view.weight).sub_(_estimate(view))


def _believed(view: ServerView, name: str, most: Tensor | float) -> Tensor:
    """The ``[senders]`` reports of that name, held to what an honest device could say."""
    return view.reported(name).nan_to_num().clamp(min=0).clamp(max=most)


def _weighted_median(values: Tensor, weights: Tensor) -> Tensor:
    """The least of the ``[senders]`` values that has half of the weight at or below it."""
    ascending, order = values.sort()
    has_half = weights[order].cumsum(0) >= 0.5
    return torch.where(has_half, ascending, math.inf).amin()


def _weights(view: ServerView) -> Tensor:
    return torch.as_tensor(view.weights, dtype=torch.float64)


def _copies(length: int) -> int:
    return max(LEAST_COPIES, length // VALUES_PER_COPY)


def _rms(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values) / math.sqrt(values.numel())
