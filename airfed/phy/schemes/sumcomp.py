"""Digital over-the-air computation on QAM, SumComp (Razavikia, Barros da Silva and Fischione)."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.core.batching import holds_for_all
from airfed.phy.arrays import conjugate_times, paired, reduced, rms_of, unpack
from airfed.phy.schemes.inversion import Inversion
from airfed.phy.schemes.messages import Plan, Report
from airfed.phy.schemes.views import DeviceView, ServerView, Truth
from airfed.phy.setup import Setup

EXACT_MOVES = 4
"""The closed form adds up the chances of moves this short, and integrates those of longer ones."""
FARTHEST = 10
"""In deviations. Beyond it the Gaussian is as good as zero, and slow to work out."""


class SumComp(Inversion):
    """Quantized values go as QAM points through channel inversion, and the server rounds their sum to the lattice.

    With q `levels`, a value's code is c = a + q·b, and its point is a + jb less the constellation's centre. Codes are
    linear in the digits a and b, so the sum of the points gives the sum of the codes.
    """

    kind: str = "sumcomp"
    separable: ClassVar[bool] = True
    levels: int = Field(16, ge=2, le=256)
    """On each axis, so 16 is 256-QAM. With an odd number, a silent device leaves the sum on the lattice."""
    peak: float | None = Field(None, ge=1e-30, le=1e30)
    """The quantizer's range for a device of mean weight; larger values are clipped. By default the largest reported."""
    threshold: float = Field(0.0, ge=0)
    """The least channel power that is inverted, relative to the link's mean. Above 0 the sum is no longer exact."""

    @property
    def centre(self) -> float:
        """Of the digits 0 to q − 1."""
        return (self.levels - 1) / 2

    @property
    def zero_code(self) -> int:
        """The code of the value 0."""
        return self.levels**2 // 2

    @property
    def reach(self) -> int:
        """The quantizer's steps on each side of zero. An even q leaves the code 0 unused, to have a level at zero."""
        return (self.levels**2 - 1) // 2

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, length

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        low, high = self._digits(values, self._step(view.plan, view.senders))
        return unpack(torch.complex(low.sub_(self.centre), high.sub_(self.centre)), 2 * len(values))

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """Without the key `peak` a device does not know its points yet, and reports what bounds their power."""
        if self.peak is not None:
            return super().report(values, view)
        inverse_powers = view.scratch["inverse_powers"] = self.inverse_powers(view)
        gains = inverse_powers.sqrt()
        return {
            "peak": reduced(torch.amax, values.abs()),
            "inverse_rms": rms_of(gains),
            "inverted_rms": rms_of(gains * values),
            "share": self.share_of(inverse_powers),
        }

    def plan(self, view: ServerView) -> Plan:
        """The ``scale`` that keeps all devices within `power`, and the quantizer's ``step`` unless `peak` gives it."""
        if self.peak is not None:
            return super().plan(view)
        step = view.of_selected(view.reported("peak")).amax() / self.reach
        largest_rms = self.centre * view.of_selected(self._power_bounds(view, step)).amax().sqrt()
        return {"step": step, "scale": largest_rms / view.setup.power**0.5}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        if self.peak is not None:
            return super().encode(values, view)
        factors = view.scratch.pop("inverse_powers") / _divisor(view.plan["scale"])
        return paired(self.symbols(values, view)) * conjugate_times(view.channel, factors)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        # Not `summed`: making up for silence before the rounding would stretch the lattice.
        received = unpack(grid[0, 0], 2 * view.length).double() * view.plan["scale"]
        shares = view.of_selected(view.reported("share"))
        # A silent device takes its centre out of the sum. This count is exact on a flat channel, and else typical.
        active = shares.sum().round()
        edge = shares.sign().sum() * self.centre
        digit_sums = (received.clamp(-edge, edge) + active * self.centre).round()
        low, high = digit_sums.unflatten(0, (-1, 2)).unbind(1)
        steps = low + self.levels * high - active * self.zero_code
        return steps * (self._step(view.plan, len(view.devices)) / self.share_sent(view))

    def theory(self, view: ServerView, truth: Truth) -> Tensor | None:
        """The quantizer's error for the round's values, and that of rounding in noise. NaN if any element is silent.

        Away from the lattice's edges the second is 2·(1 + q²)·Σ (2m − 1)·Q((m − ½)/s) squared steps, over m ≥ 1.
        """
        if truth.channels is None:
            return None
        senders = len(view.devices)
        step = self._step(view.plan, senders)
        deviation = view.plan["scale"] * math.sqrt(truth.model.noise / 2)
        digit_sums = torch.cat([digits.sum(0) for digits in self._digits(truth.values, step)])
        means, variances = _rounding_moments(digit_sums, senders * (self.levels - 1), deviation)
        low_mean, high_mean = means.chunk(2)
        low_variance, high_variance = variances.chunk(2)
        mean_steps = low_mean + self.levels * high_mean - senders * self.zero_code
        bias = mean_steps * step - truth.values.sum(0)
        variance = (low_variance + self.levels**2 * high_variance) * step**2
        is_known = self.is_never_silent(view) & view.selected.all()
        return torch.where(is_known, (bias.square() + variance).mean(), math.nan)

    def _step(self, plan: Plan, senders: int) -> float | Tensor:
        """Of the one quantizer that all senders use on their weighted values."""
        if self.peak is None:
            return plan["step"]
        return self.peak / senders / self.reach

    def _digits(self, values: Tensor, step: float | Tensor) -> tuple[Tensor, Tensor]:
        """The digits a and b of each value's code."""
        steps = (values / _divisor(step)).round_().clamp_min_(-self.reach).clamp_max_(self.reach)
        codes = steps.add_(self.zero_code)
        high = (codes / self.levels).floor_()
        return codes.sub(high, alpha=self.levels), high

    def _power_bounds(self, view: ServerView, step: Tensor) -> Tensor:
        """The most that the mean power of each sender's inverted points can be, over `centre`², ``[senders]``.

        The low digit may be anywhere. The high one is within (q + 1)/2q of the value, in units of q steps.
        """
        inverse_rms = view.reported("inverse_rms")
        unrounded = view.reported("inverted_rms") / (self.levels * self.centre * _divisor(step))
        rounding = (self.levels + 1) / (2 * self.levels * self.centre)
        high = unrounded.add_(inverse_rms, alpha=rounding).clamp_max_(inverse_rms)
        return high.pow_(2).add_(inverse_rms.square())


def _divisor(number: float | Tensor) -> Tensor:
    """The number, or 1 in place of the zero that a plan has when there is nothing to send."""
    number = torch.as_tensor(number, dtype=torch.float64)
    return torch.where(number > 0, number, 1)


def _rounding_moments(numbers: Tensor, largest: int, deviation: float | Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of whole numbers from 0 to ``largest``, once they are noisy, clipped and rounded."""
    if len(numbers) > largest + 1:  # It is quicker to work out each possible number once.
        means, variances = _rounding_moments(torch.arange(largest + 1.0), largest, deviation)
        return means.gather(0, numbers.long()), variances.gather(0, numbers.long())
    # Beyond these limits nothing changes, since the noise then moves a number never, or always to an end.
    deviation = torch.as_tensor(deviation, dtype=torch.float64).clamp(1e-3, 1e5 * largest)
    # The integrals' terms grow as deviation², and cancel.
    dtype = torch.float32 if holds_for_all(deviation < 10 * largest) else torch.float64
    moves, squared_moves = _moves(torch.cat((numbers, largest - numbers)).to(dtype), deviation.to(dtype))
    fall, rise = moves.chunk(2)
    squared_fall, squared_rise = squared_moves.chunk(2)
    mean_move = rise - fall
    return numbers.double() + mean_move, squared_rise + squared_fall - mean_move.square()


def _moves(room: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the mean square of a move in one direction, in which there are ``room`` places.

    It is m places or more with the chance Q((m − ½)/deviation). So these are the sums of that chance, and of (2m − 1)
    times it, up to the room. They are right to about one part in 10,000.
    """
    places = torch.arange(1, EXACT_MOVES + 1, dtype=room.dtype)
    chances = _tail(((places - 0.5) / deviation).clamp_max_(FARTHEST))
    terms = (chances, (2 * places - 1) * chances)
    if holds_for_all(room.amin() >= EXACT_MOVES):
        mean, mean_square = (term.sum() for term in terms)
    else:
        mean, mean_square = (term @ (places[:, None] <= room).to(room.dtype) for term in terms)
        room = room.clamp(min=EXACT_MOVES)
    mean_from, mean_square_from = _integrated_moves(places[-1], deviation)
    mean_to, mean_square_to = _integrated_moves(room, deviation)
    return mean_to + (mean - mean_from), mean_square_to + (mean_square - mean_square_from)


def _integrated_moves(x: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
    """Antiderivatives of Q(x/s) and of 2x·Q(x/s), less the 1/24 of their slopes by which midpoint sums differ."""
    deviations = (x / s).clamp_max_(FARTHEST)
    tail = _tail(deviations)
    density = deviations.square().mul_(-0.5).sub_(math.log(2 * math.pi) / 2).exp_()
    mean = x * tail - (s - 1 / (24 * s)) * density
    mean_square = (x.square() - (s.square() + 1 / 12)) * tail - (s - 1 / (12 * s)) * x * density
    return mean, mean_square


def _tail(deviations: Tensor) -> Tensor:
    """Q, the Gaussian's upper tail."""
    return 0.5 * torch.erfc(deviations / math.sqrt(2))
