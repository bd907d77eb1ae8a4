"""Chen and Bozorgasl's REED: its variance law, its learning experiment, and what they leave open."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from airfed.results.records import Verdict
from airfed.results.report.charts import Chart, Line, against_rounds, line
from airfed.results.report.page import Section, Table
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.studies.papers.study import Study, above, accuracies, decibels, near, spread
from airfed.studies.sweeping import RunSpec

SCHEMES: dict[str, dict[str, Any]] = {
    "clean": {"scheme": "ideal"},
    # Two values share an element, so a power of 2 is REED's energy of 1 per value.
    "coherent": {"scheme": "power-control", "power": 2},
    "REED": {},
}
PARTITIONS: dict[str, dict[str, Any]] = {"IID": {"task.partition": "iid"}, "Dirichlet": {}}
READINGS: dict[str, dict[str, Any]] = {
    "-10 dB": {},
    "+20 dB, log-normal links": {"channel.snr_db": 20, "channel.path_loss.shadowing_db": 3.474},  # ln Ω has σ = 0.8.
}
DIVERSITY: dict[str, dict[str, Any]] = {
    "fading per element": {"channel.coherence": "symbol", "channel.frequency_correlation": 0},
    "4 antennas": {"antennas": 4},
}
CHIPS, SEEDS = (1, 2, 4), (1, 2, 3)
GAINS = (0.1, 0.3, 1, 3, 10, 30, 100, 1000)
CORRELATIONS = (0, 0.7, 0.9, 1)
DRIFTS, INTERVALS = (3, 6), (1, 10, 0)
TERMS = ("fading", "signal × noise", "noise")
SMALL = {
    "task.dataset": "digits",
    "task.model": "mlp",
    "task.algorithm.batch_size": 16,
    "task.algorithm.lr": 0.1,
    "rounds": 30,
}
VECTORS = {"task": {"kind": "vectors", "length": 2000}, "rounds": 100, "seed": 1}


def datasets(quick: bool) -> dict[str, dict[str, Any]]:
    return {"digits": SMALL} if quick else {"Fashion-MNIST": {}, "MNIST": {"task.dataset": "mnist"}}


def specs(quick: bool) -> Iterator[RunSpec]:
    base = SMALL if quick else {}

    def learning(labels: dict[str, Any], changes: dict[str, Any], seed: int) -> RunSpec:
        return RunSpec(labels, "papers/reed", base | changes | {"seed": seed})

    for data, partition, scheme in itertools.product(datasets(quick), PARTITIONS, SCHEMES):
        labels = {"study": "schemes", "data": data, "partition": partition, "scheme": scheme}
        yield learning(labels, datasets(quick)[data] | PARTITIONS[partition] | SCHEMES[scheme], 1)
    for seed in SEEDS:
        yield learning({"study": "chips", "variant": "clean"}, SCHEMES["clean"], seed)
        for reading, chips in itertools.product(READINGS, CHIPS):
            changes = READINGS[reading] | ({"scheme.chips": chips} if chips > 1 else {})
            yield learning({"study": "chips", "variant": reading, "chips": chips}, changes, seed)
        for variant, changes in DIVERSITY.items() if quick or seed == 1 else ():
            yield learning({"study": "chips", "variant": variant, "chips": 1}, changes, seed)
    yield from _side_studies()


def _side_studies() -> Iterator[RunSpec]:
    """These take the small network and the built-in data in both editions, and so can afford more seeds."""
    law = VECTORS | {"scheme": {"kind": "reed", "chips": 2}, "channel": {"snr_db": 0}}
    for gain in GAINS:
        yield RunSpec({"study": "law", "gain": gain}, law, {"scheme.gain": gain})
    for correlation in CORRELATIONS:
        # A correlation of 1 would also freeze the channel from round to round.
        fading = {"channel.time_correlation": correlation} if correlation < 1 else {"channel.coherence": "round"}
        changes: dict[str, Any] = {"scheme.chips": 4, **fading}
        for dither in (True, False):
            error = {"task": VECTORS["task"], "rounds": 100, "channel.snr_db": 20, "channel.frequency_correlation": 0}
            yield RunSpec(
                {"study": "correlation", "correlation": correlation, "dither": dither},
                "papers/reed",
                changes | error | {"scheme.dither": dither},
            )
        for seed in range(1, 6):
            yield RunSpec(
                {"study": "correlated learning", "correlation": correlation},
                "papers/reed",
                SMALL | changes | {"seed": seed},
            )
    for drift, interval, seed in itertools.product(DRIFTS, INTERVALS, range(1, 6)):
        changes = {"drift": {"power_db": drift, "time": 1.5}, "calibration.interval": interval, "scheme.chips": 4}
        changes |= DIVERSITY["fading per element"] | {"channel.snr_db": 10, "seed": seed}
        yield RunSpec({"study": "drift", "drift": drift, "interval": interval}, "papers/reed", SMALL | changes)


def findings(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    yield from _law(sweep)
    yield from _schemes(sweep, quick)
    yield from _chips(sweep, quick)
    yield from _correlation(sweep)
    yield from _drift(sweep)


def _law(sweep: Sweep) -> Iterator[Section | Verdict]:
    """The variance is a + b/G + c/G², so a fit over the gain G separates its three terms."""
    runs, noise = [sweep.results({"study": "law", "gain": gain}) for gain in GAINS], 1 / np.array(GAINS)

    def terms(metric: str) -> np.ndarray:
        errors = np.array([results[0].summary[metric] for results in runs])
        return np.polynomial.polynomial.polyfit(noise, errors, 2, w=1 / errors)

    measured, law = terms("mse"), terms("theory_mse")
    lines = [line("measured", GAINS, runs, "mse", theory=True)]
    lines += [
        Line(name, np.array(GAINS), term * noise**order, marked=False)
        for order, (name, term) in enumerate(zip(TERMS, law, strict=True))
    ]
    table = Table(
        ["Term", "Fitted to the measured error", "Law"],
        [[n, f"{m:.4f}", f"{t:.4f}"] for n, m, t in zip(TERMS, measured, law, strict=True)],
    )
    chart = Chart(
        "reed-law",
        "The three variance terms",
        "Gain G",
        "Mean squared error",
        lines,
        log_x=True,
        log_y=True,
        floor=1e-3,
    )
    yield Section(
        "The variance law", "Ten devices, two chips and unit noise on independent Rayleigh fading.", [chart], [table]
    )
    yield from (
        near(f"the {n} term follows the law", m, t, 0.03 * t) for n, m, t in zip(TERMS, measured, law, strict=True)
    )


def _schemes(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    charts, rows = [], []
    for data, partition in itertools.product(datasets(quick), PARTITIONS):
        runs = {
            s: sweep.results({"study": "schemes", "data": data, "partition": partition, "scheme": s}) for s in SCHEMES
        }
        charts.append(against_rounds(f"reed-{data}-{partition}", f"{data}, {partition}", runs, "accuracy"))
        rows.append(
            [data, partition, *(f"{spread(accuracies(r))} / {spread(accuracies(r, 10))}" for r in runs.values())]
        )
        if partition == "IID":
            gap = accuracies(runs["clean"], 10)[0] - accuracies(runs["REED"], 10)[0]
            yield near(f"on IID {data}, REED's gap to clean FedAvg is small (points)", gap, 0, 2 if quick else 1)
    yield Section(
        "One chip at -10 dB",
        "Accuracy in percent: the last round / the mean of the last ten. Seed 1.",
        charts,
        [Table(["Data", "Partition", *SCHEMES], rows)],
    )


def _chips(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    clean = sweep.results({"study": "chips", "variant": "clean"})
    variants = [*itertools.product(READINGS, CHIPS), *((variant, 1) for variant in DIVERSITY)]
    runs = {(v, chips): sweep.results({"study": "chips", "variant": v, "chips": chips}) for v, chips in variants}

    def gap(results: list[Result], last: int) -> np.ndarray:
        return accuracies(clean, last)[: len(results)] - accuracies(results, last)

    gaps = {key: gap(results, 10) for key, results in runs.items()}
    rows = [["clean", "", spread(accuracies(clean)), spread(accuracies(clean, 10)), "", ""]]
    for key, results in runs.items():
        rows.append(
            [
                key[0],
                str(key[1]),
                spread(accuracies(results)),
                spread(accuracies(results, 10)),
                spread(gap(results, 1)),
                spread(gaps[key]),
            ]
        )
    shown = {"clean": clean} | {
        f"{chips} chip(s), {v}": runs[v, chips] for v, chips in variants if "log-normal" not in v and chips != 2
    }
    header = ["Channel", "Chips", "Last round", "Last ten", "Gap, last round", "Gap, last ten"]
    chart = against_rounds("reed-chips", "Chips and diversity, Dirichlet 0.3", shown, "accuracy")
    yield Section(
        "Chips and diversity",
        "Accuracy in percent and gaps to clean FedAvg in points: mean ± standard deviation over paired seeds.",
        [chart],
        [Table(header, rows)],
    )
    strong = [decibels(runs["+20 dB, log-normal links", chips], "nmse") for chips in CHIPS]
    yield above("at +20 dB, four chips lower the error of one (dB)", strong[0] - strong[-1], 3)
    if quick:  # The small task's gaps are within the spread of its seeds.
        return
    one, four = (np.concatenate([gaps[reading, chips] for reading in READINGS]).mean() for chips in (1, 4))
    yield above("four chips leave a smaller Dirichlet gap than one (points gained)", float(one - four), 0)
    yield above(
        "fading per element leaves a smaller gap than flat fading (points gained)",
        float(gaps["-10 dB", 1][0] - gaps["fading per element", 1][0]),
        0,
    )


def _correlation(sweep: Sweep) -> Iterator[Section | Verdict]:
    errors = {
        d: [sweep.results({"study": "correlation", "correlation": r, "dither": d}) for r in CORRELATIONS]
        for d in (True, False)
    }
    learned = [sweep.results({"study": "correlated learning", "correlation": r}) for r in CORRELATIONS]
    lines = [
        line("dither" if dither else "no dither", CORRELATIONS, runs, "mse", theory=True)
        for dither, runs in errors.items()
    ]
    rows = [
        [str(r), f"{decibels(a):.2f}", f"{decibels(b):.2f}", spread(accuracies(c, 10))]
        for r, a, b, c in zip(CORRELATIONS, errors[True], errors[False], learned, strict=True)
    ]
    chart = Chart(
        "reed-correlation",
        "Four correlated chips",
        "Amplitude correlation of neighbouring chips",
        "Mean squared error",
        lines,
    )
    table = Table(
        ["Correlation", "Error with dither (dB)", "Without (dB)", "Accuracy on digits, flat fading (%)"], rows
    )
    yield Section("Chip correlation", "Accuracy is the mean of the last ten rounds, over five seeds.", [chart], [table])
    worst = max(
        abs(decibels(results) - decibels(results, "theory_mse")) for runs in errors.values() for results in runs
    )
    yield near("correlated chips follow the law (worst, dB)", worst, 0, 0.3)
    yield above(
        "dither wins back part of the lost diversity (dB)", decibels(errors[False][-1]) - decibels(errors[True][-1]), 1
    )


def _drift(sweep: Sweep) -> Iterator[Section | Verdict]:
    runs = {
        key: sweep.results({"study": "drift", "drift": key[0], "interval": key[1]})
        for key in itertools.product(DRIFTS, INTERVALS)
    }
    rows = [
        [
            str(drift),
            str(interval or "never"),
            f"{np.mean([r.summary['calibration_error_db'] for r in results]):.2f}",
            f"{decibels(results, 'nmse'):.2f}",
            spread(accuracies(results, 10)),
            f"{results[0].summary['airtime'] * 1e3:.1f}",
        ]
        for (drift, interval), results in runs.items()
    ]
    header = [
        "Drift (dB)",
        "Rounds between calibrations",
        "Calibration error (dB)",
        "NMSE (dB)",
        "Accuracy (%)",
        "Airtime per round (ms)",
    ]
    shown = {f"every {interval}" if interval else "never": runs[DRIFTS[-1], interval] for interval in INTERVALS}
    chart = against_rounds("reed-drift", f"Recalibration under {DRIFTS[-1]} dB of drift", shown, "nmse")
    yield Section(
        "Drift and calibration",
        "Digits, Dirichlet 0.3, four chips at 10 dB, a drift time of 15 rounds, five seeds.",
        [chart],
        [Table(header, rows)],
    )
    yield above("recalibration lowers the error (dB)", decibels(runs[6, 0], "nmse") - decibels(runs[6, 1], "nmse"), 1)


STUDY = Study("Resource-element energy difference", specs, findings)
