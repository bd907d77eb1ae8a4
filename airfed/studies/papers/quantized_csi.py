"""Power control with quantized CSI: the paper's DQN beside the policies that it should be compared with."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from airfed.results import storage
from airfed.results.records import Verdict
from airfed.results.report.charts import Chart, Line, line
from airfed.results.report.page import Section, Table
from airfed.results.sweep import Sweep
from airfed.studies.papers.study import Study, above, decibels, near
from airfed.studies.sweeping import RunSpec

POLICIES: dict[str, dict[str, Any]] = {
    "optimal": {"scheme.policy": "optimal"},
    "plug-in": {"scheme.policy": "plug-in", "scheme.power_levels": None, "scheme.eta_levels": None},
    "plug-in, rounded": {"scheme.policy": "plug-in"},
    "exact": {"scheme.policy": "exact"},
    "dqn": {},
}
BITS = (1, 2)


def _sizes(quick: bool) -> tuple[dict[str, tuple[Any, ...]], tuple[int, ...], tuple[int, ...]]:
    """The training settings to try, the counts of power levels and the counts of sensors."""
    if quick:
        return {"lr": (3e-4, 3e-3), "discount": (0.1, 0.9), "reward": ("error", "paper")}, (2, 20), (20, 30)
    return (
        {"lr": (3e-5, 3e-4, 3e-3), "discount": (0.1, 0.5, 0.9), "reward": ("error", "paper")},
        (2, 5, 10, 20, 40),
        (10, 20, 30, 40),
    )


def specs(quick: bool) -> Iterator[RunSpec]:
    settings, levels, sensors = _sizes(quick)
    base = {"rounds": 300, "scheme.dqn.steps": 1500} if quick else {}
    for key, values in settings.items():
        for value in values:
            yield RunSpec(
                {"study": key, "value": value},
                "papers/quantized-csi",
                base | {"rounds": 300, f"scheme.dqn.{key}": value},
            )
    for count, policy in itertools.product(levels, POLICIES):
        even = (
            {}
            if count == 20 or policy == "optimal"
            else {"scheme.power_levels": np.linspace(0.1, 1, count).round(6).tolist()}
        )
        yield RunSpec(
            {"study": "levels", "levels": count, "policy": policy},
            "papers/quantized-csi",
            base | {"devices": 30, "scheme.csi_bits": 2} | even | POLICIES[policy],
        )
    for count, bits, policy in itertools.product(sensors, BITS, POLICIES):
        changes = {"devices": count, "scheme.csi_bits": 2 if policy == "optimal" else bits} | POLICIES[policy]
        yield RunSpec(
            {"study": "sensors", "sensors": count, "bits": bits, "policy": policy},
            "papers/quantized-csi",
            base | changes,
        )


def findings(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    settings, levels, sensors = _sizes(quick)
    yield _learning_curves(sweep, settings)
    section, by_levels = _errors(sweep, {"study": "levels"}, "levels", levels, "Power levels", "30 sensors, 2 CSI bits")
    yield section
    yield above(
        "with the exact policy, more levels do no harm (dB gained)", by_levels["exact"][0] - by_levels["exact"][-1], 0
    )
    for bits in BITS:
        section, errors = _errors(
            sweep,
            {"study": "sensors", "bits": bits},
            "sensors",
            sensors,
            "Sensors",
            f"{bits} CSI bit{'s' * (bits > 1)}",
        )
        yield section
        yield near(f"{bits} bit: the DQN is close to exact (worst, dB)", max(errors["dqn"] - errors["exact"]), 0, 1)
        yield above(
            f"{bits} bit: exact is no worse than rounded plug-in (least, dB)",
            min(errors["plug-in, rounded"] - errors["exact"]),
            -0.05,
        )
        yield above(
            f"{bits} bit: perfect CSI is better than any feedback (least, dB)",
            min(errors["exact"] - errors["optimal"]),
            0,
        )
        yield near(
            f"{bits} bit: the DQN's gain over unrounded plug-in is far from the paper's (largest, dB)",
            max(errors["plug-in"] - errors["dqn"]),
            0,
            1.5,
        )


def _learning_curves(sweep: Sweep, settings: dict[str, tuple[Any, ...]]) -> Section:
    charts, rows = [], []
    for key, values in settings.items():
        curves = {}
        for value in values:
            (result,) = sweep.results({"study": key, "value": value})
            curves[f"{key} {value}"] = curve = storage.load_state(result.folder / "tables.safetensors")["curve"].numpy()
            rows.append([key, str(value), f"{10 * np.log10(curve[-1, 2]):.2f}"])
        for column, name, label in ((2, "error", "Error of the greedy policy"), (1, "reward", "Mean reward")):
            lines = [Line(setting, curve[:, 0], curve[:, column], marked=False) for setting, curve in curves.items()]
            charts.append(Chart(f"dqn-{key}-{name}", f"Training by {key}", "Step", label, lines, log_y=name == "error"))
    return Section(
        "Learning curves",
        "20 sensors and 2 CSI bits.",
        [*charts],
        [Table(["Setting", "Value", "Final error (dB)"], rows)],
    )


def _errors(
    sweep: Sweep, labels: dict[str, Any], key: str, values: tuple[int, ...], axis: str, title: str
) -> tuple[Section, dict[str, np.ndarray]]:
    runs = {policy: [sweep.results(labels | {key: value, "policy": policy}) for value in values] for policy in POLICIES}
    errors = {policy: np.array([decibels(results) for results in own]) for policy, own in runs.items()}
    chart = Chart(
        f"csi-{key}-{labels.get('bits', 2)}",
        title,
        axis,
        "Mean squared error",
        [line(p, values, own, "mse") for p, own in runs.items()],
        log_y=True,
    )
    table = Table(
        [axis, *POLICIES],
        [[str(value), *(f"{own[n]:.2f}" for own in errors.values())] for n, value in enumerate(values)],
    )
    return Section(
        f"Error against {axis.lower()}: {title}",
        "In dB. All policies see the same channels and readings.",
        [chart],
        [table],
    ), errors


STUDY = Study("Power control with quantized CSI", specs, findings)
