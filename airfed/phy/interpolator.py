"""Windowed-sinc interpolation. Importing this compiles it with Numba, or loads it from Numba's cache.

The taps are real, so complex samples are filtered as one row of real and imaginary parts in turn.
"""

import math

import numpy as np

from airfed.core.compiling import cached, compiled
from airfed.phy.filtering import SINC_HALF_WIDTH

TAPS = 2 * SINC_HALF_WIDTH
KNOT_SLIP = 0.02
"""Samples by which the delay moves between two knots. The taps are linear in time between them."""
LONGEST_STRETCH = 1024
"""From knot to knot. So many samples stay in the processor's first cache."""


@compiled
def _set_taps(taps: np.ndarray, position: float) -> None:
    """Those that give the signal at a position among the samples that they cover."""
    sine = math.sin(math.pi * position)
    for tap in range(TAPS):
        distance = position - tap
        sinc = sine / (math.pi * distance) if abs(distance) > 1e-7 else 1.0
        # The exponential of a semicircle is as good a window as Kaiser's, and far cheaper.
        semicircle = math.sqrt(max(0.0, 1 - (distance / SINC_HALF_WIDTH) ** 2))
        taps[tap] = sinc * math.exp(8 * (semicircle - 1))
        sine = -sine


@compiled
def _filter(parts: np.ndarray, taps: np.ndarray, filtered: np.ndarray) -> None:
    """Eight taps in each pass, since one would spend its time on loading and storing the sums."""
    filtered[:] = 0
    for first in range(0, TAPS, 8):
        a, b, c, d, e, f, g, h = taps[first : first + 8]
        x = parts[2 * first :]
        for i in range(len(filtered)):
            early = (a * x[i] + b * x[i + 2]) + (c * x[i + 4] + d * x[i + 6])
            late = (e * x[i + 8] + f * x[i + 10]) + (g * x[i + 12] + h * x[i + 14])
            filtered[i] += early + late


@cached("void(float32[::1], float64, float64, float32[::1])")
def interpolate(parts: np.ndarray, start: float, step: float, result: np.ndarray) -> None:
    """``result[t] = signal[start + step·t]``. The signal must reach `SINC_HALF_WIDTH` samples further."""
    slip = abs(step - 1)
    stretch = LONGEST_STRETCH if slip * LONGEST_STRETCH < KNOT_SLIP else max(1, int(KNOT_SLIP / slip))
    ramp = (np.arange(2 * stretch) // 2 / stretch).astype(np.float32)
    taps = np.empty(TAPS, np.float32)
    at_next_knot = np.empty(2 * stretch, np.float32)
    for first in range(0, len(result) // 2, stretch):
        own = result[2 * first : 2 * (first + stretch)]
        position = start + step * first
        earliest = math.floor(position) - SINC_HALF_WIDTH + 1
        _set_taps(taps, position - earliest)
        _filter(parts[2 * earliest :], taps, own)
        if slip:
            _set_taps(taps, position - earliest + (step - 1) * stretch)
            _filter(parts[2 * earliest :], taps, at_next_knot[: len(own)])
            for index in range(len(own)):
                own[index] += ramp[index] * (at_next_knot[index] - own[index])
