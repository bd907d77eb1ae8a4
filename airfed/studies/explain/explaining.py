"""From a run's folder to its explanation."""

import math
import os
from pathlib import Path

from airfed.core import process
from airfed.core.errors import InputError
from airfed.core.paths import write_atomically
from airfed.core.progress import Progress, quiet
from airfed.phy.channels.shared_paths import sharing_paths
from airfed.results import csv_files, summary
from airfed.studies.explain.explanation import Explanation
from airfed.studies.explain.past_run import PastRun
from airfed.studies.explain.ranking import ROUNDING, Ranking
from airfed.studies.explain.repeats import Repeats
from airfed.studies.explain.round_repeats import RoundRepeats
from airfed.studies.explain.trial_repeats import TrialRepeats

FEW_VALUES = 100
"""The mean squared error of so many values is uncertain by 0.6 dB."""


@process.borrowed()
def explain(folder: str | os.PathLike[str], *, rounds: int = 3, progress: Progress = quiet) -> Explanation:
    """Rank the causes of a run's error by what removing each gains, and write that to ``explain.csv`` in its folder.

    Like resuming, it runs any code that the run's scenario names.

    Args:
        folder: The result folder of a run on the emulator or on symbols. The run need not have finished.
        rounds: How many of its rounds are repeated for each cause.
        progress: Called with what is being done, the steps done and their total.

    Raises:
        InputError: The folder holds no such run, or a file that the run used has changed.
    """
    if rounds < 1:
        raise InputError(f"rounds: {rounds} are too few to repeat; give at least 1")
    run = PastRun.read(Path(folder))
    repeats = TrialRepeats(run, rounds) if run.scenario.trials > 1 else RoundRepeats(run, rounds)
    with sharing_paths():
        ranking = Ranking(repeats, progress)
        gains = ranking.gains()
        left = ranking.without(ranking.causes)
    rows = [(gain.cause, round(gain.gain_db, 2) + 0) for gain in gains]  # Adding zero turns -0.0 into 0.0.
    write_atomically(run.result.folder / "explain.csv", csv_files.lines([("cause", "gain_db"), *rows]))
    metric, unit = _metric_and_unit(run, ranking.whole.mean_square)
    return Explanation(
        gains=gains,
        rounds=list(repeats.shares),
        metric=metric,
        error=_without_rounding(ranking.whole.error / unit),
        left=_without_rounding(left / unit),
        caveats=_caveats(repeats, metric),
    )


def _metric_and_unit(run: PastRun, mean_square: float) -> tuple[str, float]:
    if run.scenario.scheme.signs:
        return "sign_errors", 1
    return ("nmse", mean_square) if mean_square else ("mse", 1)


def _without_rounding(error: float) -> float:
    return 0.0 if error < ROUNDING else error


def _caveats(repeats: Repeats, metric: str) -> list[str]:
    result = repeats.run.result
    overall = summary.mean(metric, [result.metrics])
    caveats = [] if math.isnan(overall) else [f"The whole run has {overall:.3g}."]
    if (result.metrics["mse_scheduled"] > result.metrics["mse"]).any() and metric == "nmse":
        caveats.append("That is only against the devices that were heard, and the repeats also count those left out.")
    if repeats.run.scenario.analog_downlink:
        caveats.append("The downlink's error is no part of this; see downlink_mse.")
    if repeats.caveat:
        caveats.append(repeats.caveat)
    if repeats.values < FEW_VALUES and len(repeats.shares) < repeats.run.rounds:
        caveats.append("They hold so few values that chance plays a part; repeat more with --rounds.")
    return caveats
