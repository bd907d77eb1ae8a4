"""Power control with quantized CSI: the paper's DQN beside the policies that it should be compared with."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from airfed.results import storage
from airfed.results.figures.line_chart import Chart, Line
from airfed.results.intervals import NORMAL_95
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.study import ON_SYMBOLS, Finding, Overrides, Study, above, near
from airfed.studies.sweeping import RunSpec

SCENARIO = "papers/quantized-csi"
SCENARIO_LEVELS = 20
SCENARIO_BITS = 2
SCENARIO_SENSORS = 20
POLICIES: dict[str, Overrides] = {
    "optimal": {"scheme.policy": "optimal"},
    "plug-in": {"scheme.policy": "plug-in", "scheme.power_levels": None, "scheme.eta_levels": None},
    "plug-in, rounded": {"scheme.policy": "plug-in"},
    "exact": {"scheme.policy": "exact"},
    "dqn": {},
}
CSI_BITS = (1, 2)
SETTLING_ROUNDS = 2
"""They are not counted, since the DQN sees its last powers and at first has none. All policies play them, so that all
are scored on the same channels."""


@dataclass(frozen=True)
class Edition:
    overrides: Overrides
    """For all its runs."""
    trials: int
    """For each point of a curve."""
    waveform_rounds: int
    """For each point that is confirmed on waveforms."""
    training: dict[str, tuple[Any, ...]]
    """The values to try for each key of ``scheme.dqn``."""
    level_counts: tuple[int, ...]
    sensor_counts: tuple[int, ...]

    def on_symbols(self) -> Overrides:
        return self.overrides | ON_SYMBOLS | {"trials": self.trials, "rounds": SETTLING_ROUNDS + 1}

    def on_waveforms(self) -> Overrides:
        return self.overrides | {"rounds": SETTLING_ROUNDS + self.waveform_rounds}


QUICK = Edition(
    overrides={"scheme.dqn.steps": 1000},
    trials=1000,
    waveform_rounds=150,
    training={"reward": ("error", "paper")},
    level_counts=(2, 20),
    sensor_counts=(20, 30),
)
FULL = Edition(
    overrides={},
    trials=5000,
    waveform_rounds=1000,
    training={"lr": (3e-5, 3e-4, 3e-3), "discount": (0.1, 0.5, 0.9), "reward": ("error", "paper")},
    level_counts=(2, 5, 10, 20, 40),
    sensor_counts=(10, 20, 30, 40),
)


def specs(quick: bool) -> Iterator[RunSpec]:
    edition = QUICK if quick else FULL
    yield from _training_specs(edition)
    yield from _level_specs(edition)
    yield from _sensor_specs(edition)
    yield from _waveform_specs(edition)


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    edition = QUICK if quick else FULL
    yield _training_section(sweep, edition)
    yield from _level_findings(sweep, edition)
    for bits in CSI_BITS:
        yield from _sensor_findings(sweep, edition, bits)
    yield from _waveform_findings(sweep)


STUDY = Study("Power control with quantized CSI", specs, findings)


# The DQN's training


class LearningCurve(NamedTuple):
    steps: np.ndarray
    rewards: np.ndarray
    errors: np.ndarray
    """Of the greedy policy."""

    @classmethod
    def of(cls, result: Result) -> "LearningCurve":
        rows = storage.load_state(result.folder / "tables.safetensors")["curve"].numpy()
        return cls(*rows.T)


def _training_specs(edition: Edition) -> Iterator[RunSpec]:
    for key, values in edition.training.items():
        for value in values:
            overrides = edition.on_symbols() | {f"scheme.dqn.{key}": value}
            yield RunSpec({"study": key, "value": value}, SCENARIO, overrides)


def _training_section(sweep: Sweep, edition: Edition) -> Section:
    charts = []
    rows = []
    for key, values in edition.training.items():
        errors = []
        rewards = []
        for value in values:
            (result,) = sweep.results({"study": key, "value": value})
            curve = LearningCurve.of(result)
            errors.append(Line(f"{key} {value}", curve.steps, curve.errors, marked=False))
            rewards.append(Line(f"{key} {value}", curve.steps, curve.rewards, marked=False))
            rows.append([key, str(value), f"{10 * np.log10(curve.errors[-1]):.2f}"])
        title = f"Training by {key}"
        charts.append(Chart(f"dqn-{key}-error", title, "Step", "Error of the greedy policy", errors, log_y=True))
        charts.append(Chart(f"dqn-{key}-reward", title, "Step", "Mean reward", rewards))
    table = Table(["Setting", "Value", "Final error (dB)"], rows)
    return Section("Learning curves", "20 sensors and 2 CSI bits.", charts, [table])


# The policies side by side


class MeanError(NamedTuple):
    """A run's mean squared error once it has settled."""

    mean: float
    standard_error: float

    @classmethod
    def over_trials(cls, result: Result) -> "MeanError":
        return cls(result.metrics["mse"][-1], result.metrics["mse_sem"][-1])

    @classmethod
    def over_rounds(cls, result: Result) -> "MeanError":
        """Each round has a channel and readings of its own."""
        errors = result.metrics["mse"][SETTLING_ROUNDS:]
        return cls(errors.mean(), errors.std(ddof=1) / math.sqrt(len(errors)))

    @property
    def db(self) -> float:
        return 10 * math.log10(self.mean)

    def cell(self) -> str:
        """In dB, with its standard error."""
        spread_db = 10 * math.log10(1 + self.standard_error / self.mean)
        return f"{self.db:.2f} ± {spread_db:.2f}"


class PolicyRuns:
    """Every policy's runs with some ``labels``, at each of the ``values`` of one more label, ``key``."""

    def __init__(self, sweep: Sweep, labels: dict[str, Any], key: str, values: tuple[int, ...]) -> None:
        self.values = values
        self.errors: dict[str, list[MeanError]] = {}
        self.errors_db: dict[str, np.ndarray] = {}
        for policy in POLICIES:
            runs = [sweep.results(labels | {key: value, "policy": policy}) for value in values]
            self.errors[policy] = [MeanError.over_trials(result) for (result,) in runs]
            self.errors_db[policy] = np.array([error.db for error in self.errors[policy]])

    def gains_db(self, policy: str, over: str) -> np.ndarray:
        """By how much one policy's error is below another's, at each value."""
        return self.errors_db[over] - self.errors_db[policy]

    def line(self, policy: str) -> Line:
        means = np.array([error.mean for error in self.errors[policy]])
        standard_errors = np.array([error.standard_error for error in self.errors[policy]])
        return Line(policy, list(self.values), means, band=NORMAL_95 * standard_errors)

    def section(self, chart_name: str, x_label: str, title: str) -> Section:
        lines = [self.line(policy) for policy in POLICIES]
        chart = Chart(chart_name, title, x_label, "Mean squared error", lines, log_y=True)
        rows = []
        for index, value in enumerate(self.values):
            rows.append([str(value), *(f"{self.errors_db[policy][index]:.2f}" for policy in POLICIES)])
        table = Table([x_label, *POLICIES], rows)
        text = "In dB, on the symbol link. All policies see the same channels and readings."
        return Section(f"Error against {x_label.lower()}: {title}", text, [chart], [table])


def _level_specs(edition: Edition) -> Iterator[RunSpec]:
    for levels, policy in itertools.product(edition.level_counts, POLICIES):
        overrides = edition.on_symbols() | {"devices": 30, "scheme.csi_bits": SCENARIO_BITS}
        if levels != SCENARIO_LEVELS and policy != "optimal":  # `optimal` has no levels, so one run serves all counts.
            overrides["scheme.power_levels"] = np.linspace(0.1, 1, levels).round(6).tolist()
        yield RunSpec({"study": "levels", "levels": levels, "policy": policy}, SCENARIO, overrides | POLICIES[policy])


def _level_findings(sweep: Sweep, edition: Edition) -> Iterator[Finding]:
    policies = PolicyRuns(sweep, {"study": "levels"}, "levels", edition.level_counts)
    yield policies.section(f"csi-levels-{SCENARIO_BITS}", "Power levels", "30 sensors, 2 CSI bits")

    fewest_db, *_, most_db = policies.errors_db["exact"]
    yield above("with the exact policy, more levels do no harm (dB gained)", fewest_db - most_db, bound=0)


def _sensor_specs(edition: Edition) -> Iterator[RunSpec]:
    for sensors, bits, policy in itertools.product(edition.sensor_counts, CSI_BITS, POLICIES):
        overrides = edition.on_symbols() | {"devices": sensors, "scheme.csi_bits": bits}
        if policy == "optimal":  # It has perfect CSI, so one run serves all counts of bits.
            overrides["scheme.csi_bits"] = SCENARIO_BITS
        labels = {"study": "sensors", "sensors": sensors, "bits": bits, "policy": policy}
        yield RunSpec(labels, SCENARIO, overrides | POLICIES[policy])


def _sensor_findings(sweep: Sweep, edition: Edition, bits: int) -> Iterator[Finding]:
    policies = PolicyRuns(sweep, {"study": "sensors", "bits": bits}, "sensors", edition.sensor_counts)
    title = "1 CSI bit" if bits == 1 else f"{bits} CSI bits"
    yield policies.section(f"csi-sensors-{bits}", "Sensors", title)

    yield near(
        f"{bits} bit: the DQN is close to exact (worst, dB)",
        max(policies.gains_db("exact", over="dqn")),
        expected=0,
        tolerance=1,
    )
    yield above(
        f"{bits} bit: exact is no worse than rounded plug-in (least, dB)",
        min(policies.gains_db("exact", over="plug-in, rounded")),
        bound=-0.05,
    )
    yield above(
        f"{bits} bit: perfect CSI is better than any feedback (least, dB)",
        min(policies.gains_db("optimal", over="exact")),
        bound=0,
    )
    yield near(
        f"{bits} bit: the DQN's gain over unrounded plug-in is far from the paper's (largest, dB)",
        max(policies.gains_db("dqn", over="plug-in")),
        expected=0,
        tolerance=1.5,
    )


# One point of each policy's curve, again on waveforms

MOST_STANDARD_ERRORS = 3


def _waveform_specs(edition: Edition) -> Iterator[RunSpec]:
    for policy, overrides in POLICIES.items():
        yield RunSpec({"study": "waveforms", "policy": policy}, SCENARIO, edition.on_waveforms() | overrides)


def _waveform_findings(sweep: Sweep) -> Iterator[Finding]:
    point = {"study": "sensors", "sensors": SCENARIO_SENSORS, "bits": SCENARIO_BITS}
    rows = []
    for policy in POLICIES:
        (symbol_run,) = sweep.results(point | {"policy": policy})
        (waveform_run,) = sweep.results({"study": "waveforms", "policy": policy})
        symbols = MeanError.over_trials(symbol_run)
        waveforms = MeanError.over_rounds(waveform_run)
        rows.append([policy, symbols.cell(), waveforms.cell()])
        gap = (waveforms.mean - symbols.mean) / math.hypot(waveforms.standard_error, symbols.standard_error)
        claim = f"{policy}: waveforms agree with symbols (standard errors)"
        yield near(claim, gap, expected=0, tolerance=MOST_STANDARD_ERRORS)
    text = f"The error in dB ± its standard error, for {SCENARIO_SENSORS} sensors and {SCENARIO_BITS} CSI bits."
    yield Section("Symbols against waveforms", text, tables=[Table(["Policy", "Symbols", "Waveforms"], rows)])
