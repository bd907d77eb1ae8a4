"""Which few rounds stand for a whole run."""

from collections import Counter

import numpy as np


def representative(errors: np.ndarray, count: int, by_size: bool) -> dict[int, float]:
    """At most ``count`` rounds in their order, each with the share of the run that it stands for.

    The rounds are sorted by their ``[rounds]`` errors and cut into equal parts, and the middle of each is taken. So
    good and bad rounds are both there, wherever they lie in the run or between two calibrations. With ``by_size`` a
    round takes up more room the larger its error is, so that a few bad ones that make up the mean are not missed.
    An infinite error counts as the largest, and a round with NaN is passed over.
    """
    (indices,) = (~np.isnan(errors)).nonzero()
    if len(indices) <= count:
        return dict.fromkeys((indices + 1).tolist(), 1 / len(indices))
    indices = indices[errors[indices].argsort(kind="stable")]
    ranked = errors[indices].clip(max=errors[np.isfinite(errors)].max(initial=0))
    sizes = ranked + ranked.mean() if by_size and ranked.any() else np.ones(len(ranked))
    middles = (np.arange(count) + 0.5) / count * sizes.sum()
    taken = Counter(sizes.cumsum().searchsorted(middles).tolist())
    shares = {int(indices[place]) + 1: times / sizes[place] for place, times in taken.items()}
    return {round_: float(shares[round_] / sum(shares.values())) for round_ in sorted(shares)}
