"""Every scheme at equal airtime and energy, with nothing given: multipath, estimated CSI and free-running radios."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airfed.results.figures.charts import against_rounds, summary_line
from airfed.results.figures.line_chart import Chart, Line
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.measures import error_db, mean_and_spread
from airfed.studies.papers.study import ON_SYMBOLS, Finding, Overrides, Study, above, near
from airfed.studies.sweeping import RunSpec

SCENARIO = "papers/comparison"


class Contender(NamedTuple):
    """A scheme as it is compared."""

    overrides: Overrides
    power: float
    """At which it spends about the same energy in a millisecond as the others."""


SCHEMES = {
    "reed": Contender({"scheme": "reed"}, power=0.28),
    "fsk-vote": Contender({"scheme": "fsk-vote"}, power=0.22),
    "blind": Contender({"scheme": "blind"}, power=0.6),
    "blind, 16 antennas": Contender({"scheme": "blind", "antennas": 16}, power=0.7),
    "inversion": Contender({"scheme": "inversion"}, power=1.1),
    "obda": Contender({"scheme": "obda"}, power=0.9),
    "power-control": Contender({"scheme": "power-control"}, power=0.95),
    "beamforming, 4 antennas": Contender({"scheme": "beamforming", "antennas": 4}, power=0.57),
    "compressed": Contender({"scheme": "compressed"}, power=4.4),
    "sumcomp": Contender({"scheme": "sumcomp"}, power=1.8),
    "geometric-median": Contender({"scheme": "geometric-median"}, power=0.97),
    "digital": Contender({"scheme": {"kind": "digital", "quantizer_bits": 4}}, power=1.7),
}
OSCILLATORS: dict[str, Overrides] = {
    "shared reference": {"impairments.cfo_ppm": 0, "impairments.clock_ppm": 0, "impairments.phase_noise_hz": 0},
    "20 ppm": {"impairments.phase_noise_hz": 0},
    "20 ppm, 1 Hz": {},
    "20 ppm, 10 Hz": {"impairments.phase_noise_hz": 10},
    "20 ppm, 100 Hz": {"impairments.phase_noise_hz": 100},
}


def specs(quick: bool) -> Iterator[RunSpec]:
    yield from _learning_specs(quick)
    yield from _oscillator_specs(quick)
    yield from _beacon_specs(quick)


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    yield from _learning_findings(sweep, quick)
    yield from _oscillator_findings(sweep, quick)
    yield from _beacon_findings(sweep, quick)


STUDY = Study("Which scheme when", specs, findings)


def _seeds(quick: bool) -> tuple[int, ...]:
    return (1,) if quick else (1, 2, 3)


# Learning within one budget

BENCHES = {"good oscillators": "20 ppm, 1 Hz", "poor oscillators": "20 ppm, 100 Hz"}
CALIBRATION_MS = 74
ENERGY_PER_MS = 400


class Budget(NamedTuple):
    airtime: float
    """Calibration included."""
    energy: float
    """Of a device's payloads."""

    def rounds(self, result: Result) -> int:
        """How many of a run's rounds fit."""
        in_time = result.metrics["airtime"].cumsum() <= self.airtime
        in_energy = result.spent_energy.cumsum() <= self.energy
        return int((in_time & in_energy).sum())

    def accuracies(self, results: list[Result]) -> np.ndarray:
        """Each run's accuracy in percent over the last fifth of the rounds that fit; NaN if none does."""
        return np.array([self._accuracy(result) for result in results])

    def _accuracy(self, result: Result) -> float:
        rounds = self.rounds(result)
        if not rounds:
            return math.nan
        last_fifth = max(1, rounds // 5)
        return 100 * result.metrics["accuracy"][rounds - last_fifth : rounds].mean()


def _airtime_ms(quick: bool) -> int:
    return 120 if quick else 400


def _whole_budget(quick: bool) -> Budget:
    airtime_ms = _airtime_ms(quick)
    return Budget(airtime_ms / 1e3, ENERGY_PER_MS * (airtime_ms - CALIBRATION_MS))


def _tenth_of_budget(quick: bool) -> Budget:
    """All of the calibration, and a tenth of what it leaves."""
    airtime_ms = 0.9 * CALIBRATION_MS + 0.1 * _airtime_ms(quick)
    return Budget(airtime_ms / 1e3, _whole_budget(quick).energy / 10)


def _schemes(bench: str, quick: bool) -> list[str]:
    if quick and bench == "poor oscillators":
        return ["reed", "inversion"]
    return list(SCHEMES)


def _learning_labels(bench: str, scheme: str) -> dict[str, str]:
    return {"study": "learning", "bench": bench, "scheme": scheme}


def _learning_specs(quick: bool) -> Iterator[RunSpec]:
    for bench, oscillators in BENCHES.items():
        for scheme, seed in itertools.product(_schemes(bench, quick), _seeds(quick)):
            contender = SCHEMES[scheme]
            overrides = contender.overrides | OSCILLATORS[oscillators]
            overrides |= {"seed": seed, "budget": _whole_budget(quick)._asdict(), "power": contender.power}
            yield RunSpec(_learning_labels(bench, scheme), SCENARIO, overrides)


def _learning_findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    for bench in BENCHES:
        yield _bench_section(sweep, bench, quick)

    def accuracy(bench: str, scheme: str) -> float:
        results = sweep.results(_learning_labels(bench, scheme))
        return _whole_budget(quick).accuracies(results).mean()

    least = min(accuracy("good oscillators", scheme) for scheme in SCHEMES)
    yield above("every scheme trains with good oscillators (least accuracy, %)", least, bound=20)
    lead = accuracy("poor oscillators", "reed") - accuracy("poor oscillators", "inversion")
    yield above("with poor oscillators REED beats inversion (points)", lead, bound=0)


def _bench_section(sweep: Sweep, bench: str, quick: bool) -> Section:
    runs = {scheme: sweep.results(_learning_labels(bench, scheme)) for scheme in _schemes(bench, quick)}
    charts = [
        against_rounds(f"comparison-{bench}-{axis}", bench.capitalize(), runs, "accuracy", axis)
        for axis in ("airtime", "energy")
    ]
    budget = _whole_budget(quick)
    text = (
        f"{BENCHES[bench]} linewidth. Every scheme has {budget.airtime * 1e3:.0f} ms of airtime, "
        f"calibration included, and the energy {budget.energy:.3g}."
    )
    return Section(f"Equal budgets: {bench}", text, charts, [_budget_table(runs, budget, _tenth_of_budget(quick))])


def _budget_table(runs: dict[str, list[Result]], whole: Budget, tenth: Budget) -> Table:
    header = [
        "Scheme",
        "Airtime per round (ms)",
        "Energy per round",
        "NMSE (dB)",
        "Rounds in budget",
        "Accuracy after a tenth of it (%)",
        "Accuracy in budget (%)",
    ]
    rows = []
    for scheme, results in runs.items():
        first = results[0]
        round_ms = 1e3 * np.median(first.metrics["airtime"])  # The median leaves out the round with the calibration.
        nmse = "signs" if "sign_errors" in first.summary else f"{error_db(results, 'nmse'):.1f}"
        rounds = np.mean([whole.rounds(result) for result in results])
        row = [
            scheme,
            f"{round_ms:.2f}",
            f"{first.summary['energy']:.0f}",
            nmse,
            f"{rounds:.0f}",
            mean_and_spread(tenth.accuracies(results)),
            mean_and_spread(whole.accuracies(results)),
        ]
        rows.append(row)
    return Table(header, rows)


# What free-running oscillators add to the error

COHERENT_SCHEMES = ("blind, 16 antennas", "inversion")
OSCILLATOR_SCHEMES = ("reed", *COHERENT_SCHEMES)
RADIOS: dict[str, Overrides] = {"oracle": {"csi": "oracle", "impairments": None}, **OSCILLATORS}
QUICK_RADIOS = {
    "oracle": RADIOS["oracle"] | ON_SYMBOLS,
    "shared reference": RADIOS["shared reference"],
    "20 ppm": RADIOS["20 ppm"],
}


def _radios(quick: bool) -> dict[str, Overrides]:
    return QUICK_RADIOS if quick else RADIOS


def _oscillator_labels(scheme: str, radios: str) -> dict[str, str]:
    return {"study": "oscillators", "scheme": scheme, "oscillators": radios}


def _oscillator_specs(quick: bool) -> Iterator[RunSpec]:
    for scheme, seed, radios in itertools.product(OSCILLATOR_SCHEMES, _seeds(quick), _radios(quick)):
        vectors = {
            "task": {"kind": "vectors", "length": 8000},
            "rounds": 30 if quick else 80,
            "round_interval": 1,  # Each round then has a fade of its own.
            "seed": seed,
        }
        overrides = SCHEMES[scheme].overrides | vectors | _radios(quick)[radios]
        yield RunSpec(_oscillator_labels(scheme, radios), SCENARIO, overrides)


def _oscillator_findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    lines = []
    rows = []
    losses_db = {}
    for scheme in OSCILLATOR_SCHEMES:
        runs = {radios: sweep.results(_oscillator_labels(scheme, radios)) for radios in _radios(quick)}
        lines.append(summary_line(scheme, list(runs), list(runs.values()), "mse"))
        oracle_db = error_db(runs["oracle"])
        losses_db[scheme] = {radios: error_db(runs[radios]) - oracle_db for radios in runs if radios in OSCILLATORS}
        rows.append([scheme, f"{oracle_db:.1f}", *(f"{loss_db:+.2f}" for loss_db in losses_db[scheme].values())])
    chart = Chart(
        name="oscillators",
        title="From an oracle to free-running radios",
        x_label="Oscillators: offset and linewidth",
        y_label="Mean squared error",
        lines=lines,
        log_y=True,
    )
    text = "Error with oracle CSI and perfect radios in dB, and what each step adds. 8,000 values."
    yield Section("Oscillators", text, [chart], [Table(["Scheme", *_radios(quick)], rows)])

    reed_db = losses_db["reed"]
    added_db = reed_db["20 ppm"] - reed_db["shared reference"]
    yield near("20 ppm oscillators cost REED nothing more (dB)", added_db, expected=0, tolerance=0.3)
    if not quick:  # Calibration takes time, so the oracle's run meets other fades: one seed's error is 0.6 dB.
        yield near("REED is close to its error with an oracle (dB)", reed_db["20 ppm"], expected=0, tolerance=1)
    for scheme in COHERENT_SCHEMES:
        claim = f"{scheme}: pilots cost little with a shared reference (dB)"
        yield near(claim, losses_db[scheme]["shared reference"], expected=0, tolerance=3)


# How often devices hear the beacon

SHORT_BEACON_SYMBOLS = 4
LONG_BEACON_SYMBOLS = 16
BEACON_SYMBOLS = (SHORT_BEACON_SYMBOLS, LONG_BEACON_SYMBOLS)
WEAK_DEVICES = 10
"""They follow one strong device, which keeps the run going and is not counted."""


def _beacon_snrs_db(quick: bool) -> tuple[int, ...]:
    return (-15, -12, -9, -6) if quick else (-18, -15, -12, -9, -6, -3, 0)


def _beacon_labels(symbols: int, snr_db: int) -> dict[str, str | int]:
    return {"study": "beacon", "symbols": symbols, "snr": snr_db}


def _beacon_specs(quick: bool) -> Iterator[RunSpec]:
    for symbols, snr_db in itertools.product(BEACON_SYMBOLS, _beacon_snrs_db(quick)):
        overrides = {
            "task": {"kind": "vectors", "length": 8},
            "devices": 1 + WEAK_DEVICES,
            "rounds": 10 if quick else 50,
            "channel.speed": 3,
            "channel.snr_db": snr_db,
            "channel.gains_db": [30] + [0] * WEAK_DEVICES,
            "sync.beacon_symbols": symbols,
        }
        yield RunSpec(_beacon_labels(symbols, snr_db), SCENARIO, overrides)


def _beacon_findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    snrs_db = _beacon_snrs_db(quick)
    shares = {}
    lines = []
    rows = []
    for symbols in BEACON_SYMBOLS:
        shares[symbols] = np.array([_share_joined(sweep, symbols, snr_db) for snr_db in snrs_db])
        lines.append(Line(f"{symbols} symbols", snrs_db, shares[symbols]))
        rows.append([f"{symbols} symbols", *(f"{share:.2f}" for share in shares[symbols])])
    chart = Chart("beacon", "Beacon detection", "Mean SNR (dB)", "Share of rounds joined", lines)
    table = Table(["Beacon", *(f"{snr_db} dB" for snr_db in snrs_db)], rows)
    yield Section("Beacon detection", "On TDL-A at 3 m/s, so fades are included.", [chart], [table])

    gained = shares[LONG_BEACON_SYMBOLS] - shares[SHORT_BEACON_SYMBOLS]
    yield above("a longer beacon is heard more often", float(gained.mean()), bound=0)


def _share_joined(sweep: Sweep, symbols: int, snr_db: int) -> float:
    """Of the weak devices' rounds. A device that misses the beacon does not send, and has no energy on record."""
    (result,) = sweep.results(_beacon_labels(symbols, snr_db))
    energies = result.devices[..., 0]
    return float(np.isfinite(energies[:, -WEAK_DEVICES:]).mean())
