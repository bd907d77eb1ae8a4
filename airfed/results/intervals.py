"""Means with their 95% confidence intervals."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import special

NORMAL_95 = 1.96
"""The standard errors that a 95% interval reaches to each side, if they come from many trials."""
MANY_TRIALS = 30
DB_PER_RELATIVE_CHANGE = 10 / math.log(10)


class Mean(NamedTuple):
    value: Any
    band: Any
    """Half the width of its 95% confidence interval; NaN if it has none."""


def mean_of(samples: np.ndarray) -> Mean:
    """Over the first axis, leaving out missing values. The band of n samples is ``t(0.975, n - 1) · s / √n``."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Too few samples give NaN.
        count = np.isfinite(samples).sum(0)
        band = special.stdtrit(count - 1, 0.975) * np.nanstd(samples, 0, ddof=1) / np.sqrt(count)
        return Mean(np.nanmean(samples, 0), band)


def band_of_trials(standard_error: Any, trials: int) -> Any:
    return standard_error * (NORMAL_95 if trials >= MANY_TRIALS else special.stdtrit(trials - 1, 0.975))


def ratio_samples(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Samples whose mean is the ratio of the two totals, and whose spread is that ratio's to first order."""
    if not denominators.sum():
        return np.full(len(numerators), math.nan)
    ratio = numerators.sum() / denominators.sum()
    return ratio + (numerators - ratio * denominators) / denominators.mean()


def decibel_samples(samples: np.ndarray) -> np.ndarray:
    """Samples whose mean is the given ones' mean in decibels, and whose spread is its spread to first order."""
    mean = samples.mean()
    if not mean > 0:
        return np.full(len(samples), math.nan)
    return 10 * math.log10(mean) + DB_PER_RELATIVE_CHANGE * (samples / mean - 1)
