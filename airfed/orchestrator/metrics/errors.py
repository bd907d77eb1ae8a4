"""How far the estimate is from the true aggregate."""

import math

from torch import Tensor

from airfed.core.errors import RunError
from airfed.phy.arrays import energy_of


def errors(estimate: Tensor, truth: Tensor, signs: bool) -> dict[str, float]:
    """Both are ``[length]``. An estimate of ``signs`` is scored against the truth's, since it carries no scale."""
    found = {}
    if signs:
        truth = truth.sign()
        wrong_signs = ((estimate != truth) & (truth != 0)).sum().item()
        found["sign_errors"] = wrong_signs / max(1, truth.count_nonzero().item())
    error = energy_of(estimate - truth)
    signal = energy_of(truth)
    if not math.isfinite(error):
        raise RunError("the estimate of the task's function is not finite; the noise is too strong for it")
    found["mse"] = error / len(truth)
    found["mean_square"] = signal / len(truth)
    found["nmse"] = error / signal if signal else math.nan
    return found
