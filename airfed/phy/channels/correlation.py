"""Exponential correlation along one axis of a channel's gains."""

import math

from torch import Tensor


def correlate(draws: Tensor, axis: int, correlation: float, previous: Tensor | None = None) -> Tensor:
    """Give independent unit draws w the correlation ``r^|lag|`` along an axis: ``h[n] = r·h[n - 1] + √(1 - r²)·w[n]``.

    The recursion goes on from ``previous``, which lacks that axis; without it h[0] is w[0]. It is unrolled by doubling
    the lag, so n draws take log n passes at most.
    """
    fresh = draws.movedim(axis, 0)
    sums = fresh * math.sqrt(1 - correlation**2)
    sums[0] = fresh[0] if previous is None else sums[0] + correlation * previous
    lag = 1
    while lag < len(sums) and abs(correlation) ** lag > 1e-8:
        sums[lag:] += sums[:-lag] * correlation**lag
        lag *= 2
    return sums.movedim(0, axis)
