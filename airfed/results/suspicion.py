"""The one line that says that a run's error deserves a closer look."""

import shlex

import numpy as np

from airfed.nodes.radios import FrontEnd
from airfed.nodes.radios.emulated import Emulated
from airfed.phy.impairments.causes import offsets
from airfed.phy.impairments.keys import Impairments
from airfed.results import summary
from airfed.results.result import Result

FAR = 3
"""An error is far above its closed form at so many times that."""
CHANCE = 20
"""The mean of n squared errors lies above `FAR` + this / n times its expectation in hardly any run."""
ROUNDING = 1e-9
"""An ``nmse`` below this is that of single precision."""
GUESS = 0.98
"""The ``nmse`` from which an estimate is no better than zero. A scheme that shrinks stays just below 1."""
BIASED = 10
"""From so many times the ``mse``, ``mse_scheduled`` is what a user should look at."""
COIN = 0.45
"""The share of wrong signs from which they are no better than a guess."""


def suspicion(result: Result) -> str:
    """What is suspect about a run's error, and how to find its cause. It is empty if nothing is."""
    if "sign_errors" in result.metrics:
        finding = _guessed_signs(result)
    else:
        finding = _far_off(result) or _guessed(result) or _left_out(result)
    return finding and f"{finding} {_next_step(result)}"


def _next_step(result: Result) -> str:
    """The faults of real radios cannot be removed afterwards."""
    front_end = FrontEnd.kinds.get(result.scenario["radio"]["kind"], Emulated)
    if front_end is not Emulated:
        return f"To check the radios, run: airfed doctor {shlex.quote(str(result.folder / 'scenario.yaml'))}"
    return f"To rank the causes, run: airfed explain {shlex.quote(str(result.folder))}"


def _guessed_signs(result: Result) -> str:
    wrong = summary.mean("sign_errors", [result.metrics])
    return f"{wrong:.0%} of the signs are wrong, which is as bad as a guess." if wrong >= COIN else ""


def _far_off(result: Result) -> str:
    """Only the rounds that have a closed form count."""
    metrics = result.metrics
    if not metrics:
        return ""
    has_both = np.isfinite(metrics["mse"]) & np.isfinite(metrics["theory_mse"])
    error = metrics["mse"][has_both].sum()
    closed_form = metrics["theory_mse"][has_both].sum()
    elements = metrics["channel_uses"][has_both].sum() * result.scenario.get("trials", 1)
    if not elements or error <= ROUNDING * np.nansum(metrics["mean_square"][has_both]):
        return ""
    if error <= (FAR + CHANCE / elements) * closed_form:
        return ""
    if not closed_form:
        return f"The scheme's closed form has no error here, but the run has some.{_uncorrected(result)}"
    return f"The error is {_rounded(error / closed_form)} times the scheme's closed form.{_uncorrected(result)}"


def _uncorrected(result: Result) -> str:
    """A sentence on any offsets of the radios that nothing corrects."""
    keys = result.scenario
    causes = offsets(Impairments.model_validate(keys["impairments"]), estimated=False)
    if keys["csi"] != "oracle" or not causes:
        return ""
    names = " or the ".join(cause.name for cause in causes)
    return f" The oracle does not know the {names}, which csi: estimated corrects."


def _guessed(result: Result) -> str:
    nmse = summary.mean("nmse", [result.metrics])
    if not nmse >= GUESS:  # It is NaN without a signal.
        return ""
    finding = f"A round's estimate is no better than guessing zero, with an nmse of {_rounded(nmse)}"
    if summary.mean("mse", [result.metrics]) <= FAR * summary.mean("theory_mse", [result.metrics]):
        finding += ", about as the scheme's closed form predicts"
    if result.task_columns:
        return f"{finding}. Training can average such errors out, so judge it by its {result.task_columns[0]}."
    return f"{finding}."


def _left_out(result: Result) -> str:
    """The ``mse`` is against the devices that were heard, and so can be small while much is missing."""
    error = result.summary.get("mse", 0)
    of_scheduled = result.summary.get("mse_scheduled", 0)
    if not of_scheduled > BIASED * error > 0:
        return ""
    return f"Counting the devices that were left out, the error is {_rounded(of_scheduled / error)} times as high."


def _rounded(ratio: float) -> str:
    """With two significant digits."""
    return f"{float(f'{ratio:.2g}'):,.12g}"
