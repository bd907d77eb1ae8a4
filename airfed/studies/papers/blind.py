"""Amiri, Duman and Gündüz's blind transmitters, and better combiners for them."""

import itertools
from collections.abc import Iterator
from typing import Any

from airfed.results.records import Verdict
from airfed.results.report.charts import Chart, against_rounds, line
from airfed.results.report.page import Section, Table
from airfed.results.sweep import Sweep
from airfed.studies.papers.study import Study, above, accuracies, decibels, near, spread
from airfed.studies.sweeping import RunSpec

ANTENNAS, NOISES = (1, 5, 40, 800), (20, 100)
REFERENCE = {20: {1: 76.8, 5: 82.0, 40: 86.2, 800: 89.5}, 100: {1: 65.4, 5: 76.6, 40: 83.1, 800: 87.7}}
"""Accuracy in percent of an independent symbol-level simulation, with one seed. The paper gives only curves."""
PAPER_POWER = 0.21
COMBINERS, ARRAYS, SNRS, CSI_ERRORS = (
    ("paper", "normalized", "lmmse"),
    (2, 5, 10, 20, 40, 80),
    (10, -25),
    (0, 5, 20, 60),
)
READINGS = {"independent": 0, "alike": 3}
"""The mean of unit-variance readings: devices that agree are what `normalized` gains from."""
SMALL = {"task.dataset": "digits", "task.partition.size": 100, "task.algorithm.lr": 0.01, "rounds": 200}


def specs(quick: bool) -> Iterator[RunSpec]:
    base: dict[str, Any] = SMALL if quick else {}
    for antennas, noise in itertools.product(reversed(ANTENNAS), NOISES):
        yield RunSpec(
            {"study": "paper", "antennas": antennas, "noise": noise},
            "papers/blind",
            base | {"antennas": antennas, "channel.noise_power": noise},
        )
    yield RunSpec({"study": "paper", "antennas": 0}, "papers/blind", base | {"scheme": "ideal"})
    for error in CSI_ERRORS:
        changes = {"antennas": 40, "channel.noise_power": 20} | ({"scheme.csi_error": error} if error else {})
        yield RunSpec({"study": "csi", "error": error}, "papers/blind", base | changes)
    for combiner, antennas, snr, readings in itertools.product(COMBINERS, ARRAYS, SNRS, READINGS):
        keys: dict[str, Any] = {
            "devices": 20,
            "antennas": antennas,
            "rounds": 10 if quick else 40,
            "channel.snr_db": snr,
        }
        keys |= {"task.mean": READINGS[readings], "scheme.combiner": combiner}
        labels = {"study": "combiners", "combiner": combiner, "antennas": antennas, "snr": snr, "readings": readings}
        yield RunSpec(labels, {"scheme": "blind", "task": {"kind": "vectors", "length": 768}}, keys)


def findings(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    yield from _paper(sweep, quick)
    yield from _imperfect(sweep)
    yield from _combiners(sweep)


def _paper(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    ideal, charts, rows = sweep.results({"study": "paper", "antennas": 0}), [], []
    for noise in NOISES:
        runs = {count: sweep.results({"study": "paper", "antennas": count, "noise": noise}) for count in ANTENNAS}
        accuracy = {count: accuracies(results)[0] for count, results in runs.items()}
        power = {count: results[0].summary["energy"] for count, results in runs.items()}
        groups = {"error-free": ideal} | {
            f"A = {count}, power {power[count]:.2f}": runs[count] for count in reversed(ANTENNAS)
        }
        charts.append(against_rounds(f"blind-noise-{noise}", f"Noise power {noise}", groups, "accuracy"))
        rows.append(
            [
                str(noise),
                *(f"{accuracy[count]:.1f} / {power[count]:.2f}" for count in ANTENNAS),
                f"{accuracies(ideal)[0]:.1f}",
            ]
        )
        yield above(
            f"noise {noise}: more antennas raise accuracy (least step, points)",
            min(accuracy[b] - accuracy[a] for a, b in itertools.pairwise(ANTENNAS)),
            0,
        )
        yield above(
            f"noise {noise}: more antennas lower the power (least step)",
            min(power[a] - power[b] for a, b in itertools.pairwise(ANTENNAS)),
            0,
        )
        yield near(
            f"noise {noise}: the error follows its law (worst, dB)",
            max(abs(decibels(r) - decibels(r, "theory_mse")) for r in runs.values()),
            0,
            0.13,
        )
        if not quick:
            yield from (
                near(f"noise {noise}, {n} antennas: accuracy (%)", accuracy[n], REFERENCE[noise][n], 2)
                for n in ANTENNAS[1:]
            )
    if not quick:
        yield near("the paper's average power at 800 antennas and noise 100", power[800], PAPER_POWER, 0.02)
    table = Table(["Noise", *(f"A = {count}" for count in ANTENNAS), "Error-free"], rows)
    yield Section("The paper's experiment", "Final accuracy in percent / average power. Seed 1.", charts, [table])


def _imperfect(sweep: Sweep) -> Iterator[Section | Verdict]:
    runs = {error: sweep.results({"study": "csi", "error": error}) for error in CSI_ERRORS}
    rows = [
        [str(e), f"{decibels(r):.2f}", f"{decibels(r, 'theory_mse'):.2f}", spread(accuracies(r))]
        for e, r in runs.items()
    ]
    chart = against_rounds(
        "blind-csi", "Imperfect CSI, 40 antennas", {f"error variance {e}": r for e, r in runs.items()}, "accuracy"
    )
    table = Table(["CSI error variance", "Error (dB)", "Law (dB)", "Accuracy (%)"], rows)
    yield Section("Imperfect CSI", "Noise power 20. The summed channel has the variance 20.", [chart], [table])
    yield near(
        "imperfect CSI follows its law (worst, dB)",
        max(abs(decibels(r) - decibels(r, "theory_mse")) for r in runs.values()),
        0,
        0.13,
    )


def _combiners(sweep: Sweep) -> Iterator[Section | Verdict]:
    charts, rows, gains = [], [], {}
    for readings, snr in itertools.product(READINGS, SNRS):
        own = {"study": "combiners", "readings": readings, "snr": snr}
        runs = {c: [sweep.results(own | {"combiner": c, "antennas": count}) for count in ARRAYS] for c in COMBINERS}
        lines = [line(combiner, ARRAYS, results, "mse", theory=True) for combiner, results in runs.items()]
        charts.append(
            Chart(
                f"blind-combiners-{readings}-{snr + 100}",
                f"Readings {readings}, {snr} dB",
                "Antennas",
                "Mean squared error",
                lines,
                True,
                True,
            )
        )
        for combiner in COMBINERS[1:]:
            gains[readings, snr, combiner] = [
                decibels(a) - decibels(b) for a, b in zip(runs["paper"], runs[combiner], strict=True)
            ]
            rows.append([readings, str(snr), combiner, *(f"{gain:.1f}" for gain in gains[readings, snr, combiner])])
    table = Table(["Readings", "SNR (dB)", "Combiner", *(f"{count} antennas" for count in ARRAYS)], rows)
    yield Section("Other combiners", "Gain over the paper's combiner in dB, for 20 devices.", charts, [table])
    yield above("normalized wins where devices agree (dB, 40 antennas)", gains["alike", 10, "normalized"][4], 6)
    yield above(
        "lmmse wins once antennas outnumber devices (dB, 40 antennas)", gains["independent", 10, "lmmse"][4], 15
    )


STUDY = Study("Blind transmitters", specs, findings)
