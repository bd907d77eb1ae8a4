"""Delaying a signal by any number of samples, and putting it on another clock."""

import importlib
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from airfed.phy.filtering import SINC_HALF_WIDTH
from airfed.phy.stream import Signal

LONGEST_CHUNK = 2**16
MOST_SLIP = 4
"""Samples by which the delay may move within a chunk."""
REACH = SINC_HALF_WIDTH + MOST_SLIP + 1


def resample(signal: Signal, delay: float, slip: float, length: int) -> Iterator[Tensor]:
    """``y[t] = signal[t - delay - slip·t]`` by windowed-sinc interpolation, in chunks of ``[samples]``.

    The error is below -60 dB for a signal that fills up to 80% of the band.
    """
    chunk = min(LONGEST_CHUNK, int(MOST_SLIP / abs(slip))) if slip else LONGEST_CHUNK
    for first in range(0, length, chunk):
        count = min(chunk, length - first)
        if not slip and delay == round(delay):
            yield signal(first - round(delay), count)
        else:
            yield _interpolated(signal, (1 - slip) * first - delay, 1 - slip, count)


def _interpolated(signal: Signal, start: float, step: float, count: int) -> Tensor:
    """``signal[start + step·t]``."""
    from airfed.phy.interpolator import interpolate  # It loads Numba.

    first = math.ceil(start) - REACH
    samples = signal(first, count + 2 * REACH - 1).resolve_conj().contiguous()
    result = torch.empty(count, dtype=torch.complex64)
    interpolate(samples.numpy().view(np.float32), start - first, step, result.numpy().view(np.float32))
    return result


def preload() -> None:
    """Load the compiled interpolator now, and not when a burst first needs it."""
    importlib.import_module("airfed.phy.interpolator")


def delayed(signal: Signal, delay: float) -> Signal:
    """The signal so many samples later."""
    return lambda first, count: torch.cat(list(resample(signal, delay - first, 0.0, count)))
