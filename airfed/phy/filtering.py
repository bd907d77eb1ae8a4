"""Fast filters that change with time, and the two that radios need: a frequency shift and a delay."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from airfed.core.threads import in_order
from airfed.phy.stream import Signal, reader

_HALF_WIDTH = 16

Taps = Callable[[Tensor], Tensor]
"""``taps(times)`` gives ``[times, outputs, inputs, taps]`` for times in samples, in double precision."""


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
    memory, moving = len(lags) - 1, math.isfinite(knot_spacing)
    stretch = max(1, int(min(knot_spacing, length, 2**14)))
    size = 1 << (min(stretch + memory, max(512, 8 * memory)) - 1).bit_length()
    hop = min(size - memory, stretch)
    hops = -(-stretch // hop) if length <= knot_spacing else stretch // hop
    stretch = hop * hops
    ramp = (torch.arange(stretch, device=compute) / stretch).view(hops, hop, 1).repeat(1, 1, 2)

    def spectra(knots: Tensor) -> Tensor:
        return torch.fft.fft(taps(knots.double() * stretch).to(compute), size)

    spectrum = spectra(torch.zeros(1))
    outputs = spectrum.shape[1]
    step = max(1, min(budget // stretch, budget // (stretch * outputs), 2**22 // spectrum.numel()))

    def jobs(spectrum: Tensor) -> Iterator[Callable[[], Tensor]]:
        stretches = -(-length // stretch)
        for first in range(0, stretches, step):
            count = min(step, stretches - first)
            filters = spectrum[None]
            if moving:
                spectrum = torch.cat((spectrum[-1:], spectra(torch.arange(first + 1, first + count + 1))))
                filters = torch.stack((spectrum[:-1], spectrum.diff(dim=0)))
            pieces = [signal(first * stretch - lags[-1], count * stretch + memory) for signal in inputs]
            yield partial(apply, filters, pieces, length - first * stretch)

    def apply(filters: Tensor, pieces: list[Tensor], most: int) -> Tensor:
        segments = (piece.to(compute).unfold(0, hop + memory, hop) for piece in pieces)
        mixed = _mix(filters, (torch.fft.fft(segment, size).view(-1, hops, size) for segment in segments))
        parts = torch.view_as_real(torch.fft.ifft(mixed))[..., memory : memory + hop, :]
        result = torch.addcmul(parts[0], parts[1], ramp) if moving else parts[0]
        return torch.view_as_complex(result).transpose(0, 1).reshape(outputs, -1)[:, :most]

    yield from in_order(jobs(spectrum), parallel=length > 2 * step * stretch and compute == "cpu")


def _mix(filters: Tensor, spectra: Iterator[Tensor]) -> Tensor:
    """Sum ``[terms, stretches, outputs, inputs, bins]`` times each input's ``[stretches, hops, bins]``."""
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
    """``exp(2πj·f·t)`` for ``count`` samples from ``first``, as the product of a coarse and a fine tone."""
    steps = torch.arange(math.isqrt(count) + 1, dtype=torch.float64) * cycles_per_sample
    cycles = torch.stack((steps * len(steps) + cycles_per_sample * first % 1, steps))
    coarse, fine = torch.exp(2j * torch.pi * cycles).to(torch.complex64)
    return torch.outer(coarse, fine).view(-1)[:count]


def resample(signal: Signal, delay: float, slip: float, length: int) -> Iterator[Tensor]:
    """``y[t] = signal[t - delay - slip·t]`` by windowed-sinc interpolation, in chunks.

    The error is below -60 dB for a signal that fills up to 80% of the band.
    """
    span = min(2**16, int(4 / abs(slip))) if slip else 2**16
    for first in range(0, length, span):
        count, start = min(span, length - first), delay + slip * first
        if not slip and delay == round(delay):
            yield signal(first - round(delay), count)
            continue
        # Within a span the delay moves by four samples at most.
        lags = range(math.floor(start) - _HALF_WIDTH - 4, math.floor(start) + _HALF_WIDTH + 6)
        piece = reader([signal(first - lags[-1], count + len(lags) - 1)], -lags[-1])
        taps = partial(_sinc_taps, lags, start, slip)
        yield from (chunk[0] for chunk in convolve([piece], taps, lags, count, 0.02 / abs(slip) if slip else math.inf))


def _sinc_taps(lags: range, delay: float, slip: float, times: Tensor) -> Tensor:
    distance = torch.arange(len(lags)) - (delay + slip * times - lags.start).float()[:, None]
    # The exponential of a semicircle is as good a window as Kaiser's, and far cheaper.
    window = (8 * ((1 - (distance / _HALF_WIDTH) ** 2).clamp(min=1e-9).sqrt() - 1)).exp()
    return (torch.sinc(distance) * window).to(torch.complex64)[:, None, None]
