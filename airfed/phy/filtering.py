"""Fast filters that change with time, and a frequency shift."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from airfed.core.threads import in_order
from airfed.phy.stream import Signal

LONGEST_STRETCH = 2**14
SINC_HALF_WIDTH = 16
"""Taps on each side of the interpolator's centre."""

Taps = Callable[[Tensor], Tensor]
"""``taps(times)`` gives ``[times, outputs, inputs, taps]`` for times in samples, in double precision."""


def next_power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class _OverlapSave:
    """The sizes of a convolution by FFT. From knot to knot is a stretch, which consists of hops of one FFT each."""

    def __init__(self, lags: range, length: int, knot_spacing: float, compute: str) -> None:
        self.compute = compute
        self.memory = len(lags) - 1
        longest = max(1, int(min(knot_spacing, length, LONGEST_STRETCH)))
        self.fft_size = next_power_of_two(min(longest + self.memory, max(512, 8 * self.memory)))
        self.hop = min(self.fft_size - self.memory, longest)
        # A stretch may be rounded up only where that cannot take the knots too far apart.
        self.hops = math.ceil(longest / self.hop) if length <= knot_spacing else longest // self.hop
        self.stretch = self.hop * self.hops
        ramp = torch.arange(self.stretch, device=compute) / self.stretch
        self.ramp = ramp.view(self.hops, self.hop, 1).repeat(1, 1, 2)
        """From 0 to 1 along a stretch, for real and imaginary parts."""

    def spectra(self, taps: Taps, knots: Tensor) -> Tensor:
        """The filters at numbered knots, ``[knots, outputs, inputs, bins]``."""
        return torch.fft.fft(taps(knots.double() * self.stretch).to(self.compute), self.fft_size)

    def apply(self, filters: Tensor, inputs: list[Tensor], most: int) -> Tensor:
        """Filter some stretches, and give ``[outputs, samples]`` with ``most`` samples at most.

        Args:
            filters: ``[terms, stretches, outputs, inputs, bins]``. The terms are the filter at a stretch's start and,
                unless it never changes, its change until the next.
            inputs: Each has the stretches' samples, and the filter's memory before them.
        """
        segments = (samples.to(self.compute).unfold(0, self.hop + self.memory, self.hop) for samples in inputs)
        spectra = (torch.fft.fft(segment, self.fft_size).view(-1, self.hops, self.fft_size) for segment in segments)
        terms = torch.view_as_real(torch.fft.ifft(_mix(filters, spectra)))
        terms = terms[..., self.memory : self.memory + self.hop, :]
        filtered = terms[0] if len(terms) == 1 else torch.addcmul(terms[0], terms[1], self.ramp)
        outputs = filters.shape[2]
        return torch.view_as_complex(filtered).transpose(0, 1).reshape(outputs, -1)[:, :most]


def convolve(
    inputs: Sequence[Signal],
    taps: Taps,
    lags: range,
    length: int,
    knot_spacing: float,
    compute: str = "cpu",
    budget: int = 2**16,
) -> Iterator[Tensor]:
    """Filter and sum: ``y[a, t] = Σ_k Σ_l taps(t)[a, k, l] · inputs[k][t - lags[l]]``.

    The taps are evaluated at most ``knot_spacing`` samples apart and are linear in time between these knots, so a
    stretch is two FFT convolutions and a cross-fade. An infinite spacing means taps that never change.

    Yields:
        ``[outputs, samples]`` in chunks of about ``budget`` samples, ``length`` in all.
    """
    plan = _OverlapSave(lags, length, knot_spacing, compute)
    at_start = plan.spectra(taps, torch.zeros(1))
    outputs = at_start.shape[1]
    stretches = math.ceil(length / plan.stretch)
    stretches_per_job = max(1, min(budget // (plan.stretch * outputs), 2**22 // at_start.numel()))

    def jobs() -> Iterator[Callable[[], Tensor]]:
        at_knots = at_start
        for first in range(0, stretches, stretches_per_job):
            count = min(stretches_per_job, stretches - first)
            if math.isfinite(knot_spacing):
                following = plan.spectra(taps, torch.arange(first + 1, first + count + 1))
                at_knots = torch.cat((at_knots[-1:], following))
                filters = torch.stack((at_knots[:-1], at_knots.diff(dim=0)))
            else:
                filters = at_start[None]
            start = first * plan.stretch
            pieces = [signal(start - lags[-1], count * plan.stretch + plan.memory) for signal in inputs]
            yield partial(plan.apply, filters, pieces, length - start)

    is_long = length > 2 * stretches_per_job * plan.stretch
    yield from in_order(jobs(), parallel=is_long and compute == "cpu")


def _mix(filters: Tensor, spectra: Iterator[Tensor]) -> Tensor:
    """Sum ``[terms, stretches, outputs, inputs, bins]`` times each input's ``[stretches, hops, bins]``.

    Returns:
        ``[terms, stretches, outputs, hops, bins]``.
    """
    terms, _, outputs, inputs, _ = filters.shape
    if min(outputs, inputs) >= 16:
        stacked = torch.stack(list(spectra))
        return torch.einsum("tsakf,kshf->tsahf", filters.expand(terms, stacked.shape[1], -1, -1, -1), stacked)
    # With few antennas a matrix product cannot pay for its transposes, and each input is used while in cache.
    per_input = filters[..., None, :].unbind(3)
    total = per_input[0] * next(spectra)[:, None]
    for gains, spectrum in zip(per_input[1:], spectra, strict=True):
        total.addcmul_(gains, spectrum[:, None])
    return total


def rotation(cycles_per_sample: float, first: float, count: int) -> Tensor:
    """``exp(2πj·f·t)`` for ``[count]`` samples from ``first``, as the product of a coarse and a fine tone."""
    side = math.isqrt(count) + 1
    fine_cycles = torch.arange(side, dtype=torch.float64) * cycles_per_sample
    coarse_cycles = fine_cycles * side + cycles_per_sample * first % 1
    coarse, fine = torch.exp(2j * torch.pi * torch.stack((coarse_cycles, fine_cycles))).to(torch.complex64)
    return torch.outer(coarse, fine).view(-1)[:count]
