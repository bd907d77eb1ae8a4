"""Compression when airtime is short, and the geometric median under attack, each against channel inversion."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.measures import accuracies, mean_and_spread
from airfed.studies.papers.study import ON_SYMBOLS, Finding, Overrides, Study, above, near
from airfed.studies.sweeping import RunSpec

SMALL_TASK: Overrides = {"task.dataset": "digits"} | ON_SYMBOLS
"""What the quick edition learns."""


def specs(quick: bool) -> Iterator[RunSpec]:
    yield from _airtime_specs(quick)
    yield from _attack_specs(quick)


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    yield from _airtime_findings(sweep, quick)
    yield from _attack_findings(sweep)


STUDY = Study("Compression and robust aggregation", specs, findings)


# Equal short airtime

AIRTIME_SCENARIO = "papers/short-airtime"
AIRTIME_SEEDS = (0, 1, 2)
AIRTIME_TOLERANCE = 0.01


class Training(NamedTuple):
    """A scheme, with how long and how the server trains through it."""

    scheme: str
    rounds: int
    optimizer: str
    lr: float

    def overrides(self) -> Overrides:
        return {
            "scheme.kind": self.scheme,
            "rounds": self.rounds,
            "task.algorithm.optimizer": self.optimizer,
            "task.algorithm.lr": self.lr,
        }


class Match(NamedTuple):
    """Two trainings of the same airtime. Each has the best optimiser and rate of a grid, so neither is held back."""

    inversion: Training
    compressed: Training


MATCHES = {
    "oracle": Match(Training("inversion", 10, "adam", 0.004), Training("compressed", 95, "sgd", 0.8)),
    "estimated": Match(Training("inversion", 10, "adam", 0.004), Training("compressed", 53, "sgd", 0.4)),
}
QUICK_MATCHES = {"oracle": Match(Training("inversion", 2, "adam", 0.032), Training("compressed", 19, "sgd", 1.6))}
"""Estimated CSI has none, since its pilots would take most of the small network's airtime."""
NARROW_BAND: Overrides = {"ofdm": {"fft_size": 32, "subcarriers": 18, "cyclic_prefix": 8}}
"""In it the small network fills about as many symbols as the large one does in the default band."""


def _matches(quick: bool) -> dict[str, Match]:
    return QUICK_MATCHES if quick else MATCHES


def _trainings(csi: str, match: Match) -> list[Training]:
    """A match, and with an oracle also `inversion` for as many rounds as `compressed` has."""
    if csi != "oracle":
        return list(match)
    return [*match, match.inversion._replace(rounds=match.compressed.rounds)]


def _airtime_labels(csi: str, training: Training) -> dict[str, str | int]:
    return {"study": "airtime", "csi": csi, "scheme": training.scheme, "length": training.rounds}


def _airtime_specs(quick: bool) -> Iterator[RunSpec]:
    task = SMALL_TASK | NARROW_BAND if quick else {}
    for csi, match in _matches(quick).items():
        for training, seed in itertools.product(_trainings(csi, match), AIRTIME_SEEDS):
            overrides = task | training.overrides() | {"csi": csi, "seed": seed}
            yield RunSpec(_airtime_labels(csi, training), AIRTIME_SCENARIO, overrides)


def _airtime_ms(results: list[Result]) -> float:
    """Of a whole run, calibration included."""
    return 1e3 * float(np.mean([result.metrics["airtime"].sum() for result in results]))


def _airtime_findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    rows = []
    for csi, match in _matches(quick).items():
        for training in _trainings(csi, match):
            results = sweep.results(_airtime_labels(csi, training))
            row = [
                csi,
                training.scheme,
                str(training.rounds),
                f"{_airtime_ms(results):.1f}",
                f"{training.optimizer}, {training.lr}",
                mean_and_spread(accuracies(results)),
            ]
            rows.append(row)
    header = ["CSI", "Scheme", "Rounds", "Airtime (ms)", "Optimiser and rate", "Accuracy (%)"]
    text = "Final accuracy: mean ± standard deviation over the seeds."
    yield Section("Short airtime", text, tables=[Table(header, rows)])

    for csi, match in _matches(quick).items():
        inversion = sweep.results(_airtime_labels(csi, match.inversion))
        compressed = sweep.results(_airtime_labels(csi, match.compressed))
        ratio = _airtime_ms(compressed) / _airtime_ms(inversion)
        yield near(f"{csi} CSI: both take the same airtime (ratio)", ratio, expected=1, tolerance=AIRTIME_TOLERANCE)
        lead = accuracies(compressed).mean() - accuracies(inversion).mean()
        yield above(f"{csi} CSI: compressed beats inversion (points)", lead, bound=0)


# A fifth of the devices flip their signs tenfold

ATTACK_SCENARIO = "papers/sign-flip"
ATTACK_SCHEMES = ("inversion", "geometric-median")
ATTACKS: dict[str, Overrides] = {"clean": {"attack": None}, "attacked": {}}
SMALL_SHARES: Overrides = {"task.algorithm.batch_size": 32, "task.algorithm.lr": 1}
"""The training that suits the quick edition's few samples."""
MOST_LOSS = 3
"""In points, of a scheme that withstands the attack."""
LEAST_FAILURE = 50
"""The points lost by one that fails."""


class Setting(NamedTuple):
    csi: str
    partition: str


CLAIMED_SETTINGS = [Setting("oracle", "iid"), Setting("estimated", "iid")]
SETTINGS = [*CLAIMED_SETTINGS, Setting("oracle", "dirichlet")]


def _attack_labels(setting: Setting, scheme: str, attack: str) -> dict[str, str]:
    return {"study": "attack", "csi": setting.csi, "partition": setting.partition, "scheme": scheme, "attack": attack}


def _attack_specs(quick: bool) -> Iterator[RunSpec]:
    task = SMALL_TASK | SMALL_SHARES if quick else {}
    seeds = (1,) if quick else (1, 2, 3)
    for setting, scheme, attack, seed in itertools.product(SETTINGS, ATTACK_SCHEMES, ATTACKS, seeds):
        overrides = {"csi": setting.csi, "task.partition": setting.partition, "scheme": scheme, "seed": seed}
        yield RunSpec(_attack_labels(setting, scheme, attack), ATTACK_SCENARIO, task | ATTACKS[attack] | overrides)


def _attack_findings(sweep: Sweep) -> Iterator[Finding]:
    rows = []
    losses = {}
    for setting, scheme in itertools.product(SETTINGS, ATTACK_SCHEMES):
        clean_runs = sweep.results(_attack_labels(setting, scheme, "clean"))
        clean = accuracies(clean_runs)
        attacked = accuracies(sweep.results(_attack_labels(setting, scheme, "attacked")))
        losses[setting, scheme] = clean - attacked
        round_ms = 1e3 * np.median(clean_runs[0].metrics["airtime"])  # The median leaves out the calibration.
        cells = [mean_and_spread(points) for points in (clean, attacked, losses[setting, scheme])]
        rows.append([setting.csi, setting.partition, scheme, f"{round_ms:.2f}", *cells])
    header = ["CSI", "Partition", "Scheme", "Airtime per round (ms)", "Clean (%)", "Attacked (%)", "Loss (points)"]
    text = "Final accuracy: mean ± standard deviation over paired seeds."
    yield Section("Two of ten devices flip signs tenfold", text, tables=[Table(header, rows)])

    for setting in CLAIMED_SETTINGS:
        both = [sweep.results(_attack_labels(setting, scheme, "clean")) for scheme in ATTACK_SCHEMES]
        best_clean = np.max([accuracies(results) for results in both], axis=0)
        attacked = accuracies(sweep.results(_attack_labels(setting, "geometric-median", "attacked")))
        claim = f"{setting.csi} CSI: the geometric median ends near the better clean run (worst seed, points)"
        yield near(claim, max(best_clean - attacked), expected=0, tolerance=MOST_LOSS)
        claim = f"{setting.csi} CSI: inversion fails (least loss, points)"
        yield above(claim, min(losses[setting, "inversion"]), bound=LEAST_FAILURE)
