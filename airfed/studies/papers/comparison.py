"""Every scheme at equal airtime and energy, with nothing given: multipath, estimated CSI and free-running radios."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from airfed.results.records import Verdict
from airfed.results.report.charts import Chart, Line, against_rounds, line
from airfed.results.report.page import Section, Table
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.studies.papers.study import Study, above, decibels, near, spread
from airfed.studies.sweeping import RunSpec

SCHEMES: dict[str, dict[str, Any]] = {
    "reed": {"scheme": "reed"},
    "fsk-vote": {"scheme": "fsk-vote"},
    "blind": {"scheme": "blind"},
    "blind, 16 antennas": {"scheme": "blind", "antennas": 16},
    "inversion": {"scheme": "inversion"},
    "obda": {"scheme": "obda"},
    "power-control": {"scheme": "power-control"},
    "digital": {"scheme": {"kind": "digital", "quantizer_bits": 4, "modulation": "16qam"}},
}
COSTS = {
    "reed": (3.5, 0.28),
    "fsk-vote": (3.5, 0.22),
    "blind": (1.2, 0.6),
    "blind, 16 antennas": (1.2, 0.7),
    "inversion": (1.95, 1.1),
    "obda": (1.95, 0.9),
    "power-control": (1.95, 0.95),
    "digital": (36, 1.5),
}
"""Milliseconds per round, and the power at which each spends about the same energy in a millisecond. They only size
the runs: what is compared is what fits the budgets by the runs' own accounts."""
CALIBRATION_MS, ENERGY_PER_MS = 60, 400
OSCILLATORS: dict[str, dict[str, Any]] = {
    "shared reference": {"cfo_ppm": 0, "clock_ppm": 0, "phase_noise_hz": 0},
    "20 ppm": {"phase_noise_hz": 0},
    "20 ppm, 1 Hz": {},
    "20 ppm, 10 Hz": {"phase_noise_hz": 10},
    "20 ppm, 100 Hz": {"phase_noise_hz": 100},
}
BENCHES = {"good oscillators": "20 ppm, 1 Hz", "poor oscillators": "20 ppm, 100 Hz"}
TRACKED = ("reed", "blind, 16 antennas", "inversion")
BEACON_SNRS, BEACONS = (-18, -15, -12, -9, -6, -3, 0), (4, 16)


def _impaired(oscillators: str) -> dict[str, Any]:
    return {f"impairments.{key}": value for key, value in OSCILLATORS[oscillators].items()}


def _budget_ms(quick: bool) -> int:
    return 200 if quick else 400


def _seeds(quick: bool) -> range:
    return range(1, 2 if quick else 4)


def specs(quick: bool) -> Iterator[RunSpec]:
    for bench, scheme, seed in itertools.product(BENCHES, SCHEMES, _seeds(quick)):
        milliseconds, power = COSTS[scheme]
        rounds = math.ceil((_budget_ms(quick) - CALIBRATION_MS) / milliseconds)
        changes = SCHEMES[scheme] | _impaired(BENCHES[bench]) | {"seed": seed, "rounds": rounds, "power": power}
        yield RunSpec({"study": "learning", "bench": bench, "scheme": scheme}, "papers/comparison", changes)
    for scheme, seed in itertools.product(TRACKED, _seeds(quick)):
        vectors = SCHEMES[scheme] | {
            "task": {"kind": "vectors", "length": 8000},
            "rounds": 60 if quick else 80,
            "round_interval": 1,  # Each round then has a fade of its own.
            "seed": seed,
        }
        yield RunSpec(
            {"study": "oscillators", "scheme": scheme, "oscillators": "oracle"},
            "papers/comparison",
            vectors | {"csi": "oracle", "impairments": None},
        )
        for oscillators in OSCILLATORS:
            yield RunSpec(
                {"study": "oscillators", "scheme": scheme, "oscillators": oscillators},
                "papers/comparison",
                vectors | _impaired(oscillators),
            )
    for symbols, snr in itertools.product(BEACONS, BEACON_SNRS):
        # One sure device keeps the run going, and its own beacons are not counted.
        changes = {
            "task": {"kind": "vectors", "length": 8},
            "devices": 11,
            "rounds": 10 if quick else 50,
            "channel.speed": 3,
        }
        changes |= {"channel.snr_db": snr, "channel.gains_db": [30] + [0] * 10, "sync.beacon_symbols": symbols}
        yield RunSpec({"study": "beacon", "symbols": symbols, "snr": snr}, "papers/comparison", changes)


def findings(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    yield from _learning(sweep, quick)
    yield from _oscillators(sweep, quick)
    yield from _beacon(sweep)


def _within(result: Result, airtime: float, energy: float) -> tuple[int, float]:
    """The rounds that fit both budgets, and the accuracy in percent over the last fifth of them."""
    spent = result.metrics
    rounds = int(((spent["airtime"].cumsum() <= airtime) & (result.spent_energy.cumsum() <= energy)).sum())
    return rounds, 100 * spent["accuracy"][rounds - max(1, rounds // 5) : rounds].mean() if rounds else np.nan


def _learning(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    airtime, energy = _budget_ms(quick) / 1e3, ENERGY_PER_MS * (_budget_ms(quick) - CALIBRATION_MS)
    first_airtime, scores = (0.9 * CALIBRATION_MS + 0.1 * _budget_ms(quick)) / 1e3, {}
    for bench in BENCHES:
        runs, rows = {s: sweep.results({"study": "learning", "bench": bench, "scheme": s}) for s in SCHEMES}, []
        for scheme, results in runs.items():
            rounds, accuracy = np.array([_within(result, airtime, energy) for result in results]).T
            early = np.array([_within(result, first_airtime, energy / 10)[1] for result in results])
            scores[bench, scheme] = accuracy.mean()
            per_round = [f"{1e3 * np.median(results[0].metrics['airtime']):.2f}", f"{results[0].summary['energy']:.0f}"]
            error = "signs" if "sign_errors" in results[0].summary else f"{decibels(results, 'nmse'):.1f}"
            rows.append([scheme, *per_round, error, f"{rounds.mean():.0f}", spread(early), spread(accuracy)])
        header = [
            "Scheme",
            "Airtime per round (ms)",
            "Energy per round",
            "NMSE (dB)",
            "Rounds in budget",
            "Accuracy after a tenth of it (%)",
            "Accuracy in budget (%)",
        ]
        charts = [
            against_rounds(f"comparison-{bench}-{axis}", bench.capitalize(), runs, "accuracy", axis)
            for axis in ("airtime", "energy")
        ]
        budget = f"{airtime * 1e3:.0f} ms of airtime, calibration included, and the energy {energy:.3g}"
        text = f"{BENCHES[bench]} linewidth. Every scheme has {budget}."
        yield Section(f"Equal budgets: {bench}", text, [*charts], [Table(header, rows)])
    yield above(
        "every scheme trains with good oscillators (least accuracy, %)",
        min(scores["good oscillators", s] for s in SCHEMES),
        20,
    )
    yield above(
        "with poor oscillators REED beats inversion (points)",
        scores["poor oscillators", "reed"] - scores["poor oscillators", "inversion"],
        0,
    )


def _oscillators(sweep: Sweep, quick: bool) -> Iterator[Section | Verdict]:
    names = ["oracle", *OSCILLATORS]
    runs = {
        s: [sweep.results({"study": "oscillators", "scheme": s, "oscillators": name}) for name in names]
        for s in TRACKED
    }
    losses = {scheme: [decibels(results) - decibels(own[0]) for results in own[1:]] for scheme, own in runs.items()}
    chart = Chart(
        "oscillators",
        "From an oracle to free-running radios",
        "Oscillators: offset and linewidth",
        "Mean squared error",
        [line(s, names, own, "mse") for s, own in runs.items()],
        log_y=True,
    )
    rows = [
        [scheme, f"{decibels(runs[scheme][0]):.1f}", *(f"{loss:+.2f}" for loss in own)]
        for scheme, own in losses.items()
    ]
    yield Section(
        "Oscillators",
        "Error with oracle CSI and perfect radios in dB, and what each step adds. 8,000 values.",
        [chart],
        [Table(["Scheme", *names], rows)],
    )
    yield near("20 ppm oscillators cost REED nothing more (dB)", losses["reed"][1] - losses["reed"][0], 0, 0.3)
    if not quick:  # Calibration takes time, so the oracle's run meets other fades: one seed's error is 0.6 dB.
        yield near("REED is close to its error with an oracle (dB)", losses["reed"][1], 0, 1)
    yield from (
        near(f"{scheme}: pilots cost little with a shared reference (dB)", losses[scheme][0], 0, 3)
        for scheme in TRACKED[1:]
    )


def _beacon(sweep: Sweep) -> Iterator[Section | Verdict]:
    def heard(symbols: int, snr: int) -> float:
        (result,) = sweep.results({"study": "beacon", "symbols": symbols, "snr": snr})
        return float(np.isfinite(result.devices[:, 1:, 0]).mean())

    rates = {symbols: np.array([heard(symbols, snr) for snr in BEACON_SNRS]) for symbols in BEACONS}
    lines = [Line(f"{symbols} symbols", BEACON_SNRS, own) for symbols, own in rates.items()]
    table = Table(
        ["Beacon", *(f"{snr} dB" for snr in BEACON_SNRS)],
        [[f"{n} symbols", *(f"{rate:.2f}" for rate in own)] for n, own in rates.items()],
    )
    yield Section(
        "Beacon detection",
        "On TDL-A at 3 m/s, so fades are included.",
        [Chart("beacon", "Beacon detection", "Mean SNR (dB)", "Share of rounds joined", lines)],
        [table],
    )
    yield above("a longer beacon is heard more often", float((rates[16] - rates[4]).mean()), 0)


STUDY = Study("Which scheme when", specs, findings)
