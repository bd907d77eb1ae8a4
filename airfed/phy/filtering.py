"""Fast filters that change with time, and the two that radios need: a frequency shift and a delay."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from airfed.core.threads import in_order
from airfed.phy.stream import Signal, reader

LONGEST_STRETCH = 2**14
SINC_HALF_WIDTH = 16
"""Taps on each side of the interpolator's centre."""
MOST_SLIP = 4
"""Samples by which the delay may move while the interpolator keeps its lags."""
KNOT_SLIP = 0.02
"""Samples by which it moves between two knots."""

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


def resample(signal: Signal, delay: float, slip: float, length: int) -> Iterator[Tensor]:
    """``y[t] = signal[t - delay - slip·t]`` by windowed-sinc interpolation, in chunks of ``[samples]``.

    The error is below -60 dB for a signal that fills up to 80% of the band.
    """
    span = 2**16
    knot_spacing = math.inf
    if slip:
        span = min(span, int(MOST_SLIP / abs(slip)))
        knot_spacing = KNOT_SLIP / abs(slip)
    for first in range(0, length, span):
        count = min(span, length - first)
        if not slip and delay == round(delay):
            yield signal(first - round(delay), count)
            continue
        delay_here = delay + slip * first
        reach = SINC_HALF_WIDTH + MOST_SLIP
        lags = range(math.floor(delay_here) - reach, math.floor(delay_here) + reach + 2)
        piece = reader([signal(first - lags[-1], count + len(lags) - 1)], -lags[-1])
        taps = partial(_sinc_taps, lags, delay_here, slip)
        for chunk in convolve([piece], taps, lags, count, knot_spacing):
            yield chunk[0]


def delayed(signal: Signal, delay: float) -> Signal:
    """The signal so many samples later."""
    reach = SINC_HALF_WIDTH + MOST_SLIP + 2
    whole = math.floor(delay)

    def read(first: int, count: int) -> Tensor:
        piece = reader([signal(first - whole - reach, count + 2 * reach)], -reach)
        return torch.cat(list(resample(piece, delay - whole, 0.0, count)))

    return read


def _sinc_taps(lags: range, delay: float, slip: float, times: Tensor) -> Tensor:
    """``h[l](t) = sinc(d)·window(d)`` with ``d = l - delay - slip·t``, all in samples: ``[times, 1, 1, lags]``."""
    distance = torch.arange(len(lags)) - (delay + slip * times - lags.start).float()[:, None]
    # The exponential of a semicircle is as good a window as Kaiser's, and far cheaper.
    semicircle = (1 - (distance / SINC_HALF_WIDTH) ** 2).clamp(min=1e-9).sqrt()
    window = (8 * (semicircle - 1)).exp()
    return (torch.sinc(distance) * window).to(torch.complex64)[:, None, None]
