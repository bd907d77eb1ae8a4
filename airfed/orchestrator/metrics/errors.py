"""How far the estimate is from the true aggregate."""

import math

import torch
from torch import Tensor

from airfed.core.batching import Number, number, reciprocal
from airfed.core.errors import RunError
from airfed.phy.arrays import energy_of, is_finite


def errors(estimate: Tensor, truth: Tensor, signs: bool) -> dict[str, Number]:
    """Both are ``[length]``. An estimate of ``signs`` is scored against the truth's, since it carries no scale."""
    found = {}
    if signs:
        truth = truth.sign()
        wrong_signs = number(((estimate != truth) & (truth != 0)).sum().double())
        found["sign_errors"] = wrong_signs * reciprocal(number((truth != 0).sum().double()))
    error = energy_of(estimate - truth)
    if not (is_finite(error) if isinstance(error, Tensor) else math.isfinite(error)):
        raise RunError("the estimate of the task's function is not finite; the noise is too strong for it")
    found["mse"] = error / len(truth)
    found["mean_square"] = energy_of(truth) / len(truth)
    return found


def normalised(metrics: dict[str, float]) -> float:
    """A round's ``nmse``."""
    return metrics["mse"] / metrics["mean_square"] if metrics.get("mean_square") else math.nan


def calibration_error_db(true_powers: Tensor, believed_powers: Tensor) -> Number:
    """The RMS over ``[senders]`` of their ratio; NaN if a true one is zero or unknown."""
    bels = torch.where(true_powers > 0, true_powers / believed_powers, math.nan).log10()
    return number(10 * bels.square().mean().sqrt())
