"""Amiri, Duman and Gündüz's blind transmitters, and better combiners for them."""

import itertools
from collections.abc import Iterator

from airfed.results.figures.charts import against_rounds, summary_line
from airfed.results.figures.line_chart import Chart
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.measures import accuracies, error_db, mean_and_spread, worst_gap_to_law_db
from airfed.studies.papers.study import ON_SYMBOLS, Finding, Overrides, Study, above, near
from airfed.studies.sweeping import RunSpec

SCENARIO = "papers/blind"
SMALL_TASK = {"task.dataset": "digits", "task.partition.size": 100, "task.algorithm.lr": 0.01, "rounds": 200}
"""What the quick edition learns."""
LAW_TOLERANCE_DB = 0.13


def specs(quick: bool) -> Iterator[RunSpec]:
    task: Overrides = SMALL_TASK | ON_SYMBOLS if quick else {}
    yield from _paper_specs(task)
    yield from _imperfect_csi_specs(task)
    yield from _combiner_specs(quick)


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    yield from _paper_findings(sweep, quick)
    yield from _imperfect_csi_findings(sweep)
    yield from _combiner_findings(sweep)


STUDY = Study("Blind transmitters", specs, findings)


# The paper's experiment: accuracy and power against the server's antennas

ANTENNAS = (1, 5, 40, 800)
NOISE_POWERS = (20, 100)
REFERENCE_ACCURACY = {
    20: {1: 76.8, 5: 82.0, 40: 86.2, 800: 89.5},
    100: {1: 65.4, 5: 76.6, 40: 83.1, 800: 87.7},
}
"""In percent, by noise power and antennas. It is from an independent symbol-level simulation with one seed, since the
paper gives only curves."""
PAPER_POWER = 0.21
"""At 800 antennas and a noise power of 100."""
ERROR_FREE_LABELS = {"study": "paper", "antennas": 0}


def _paper_specs(task: Overrides) -> Iterator[RunSpec]:
    for antennas, noise in itertools.product(reversed(ANTENNAS), NOISE_POWERS):
        labels = {"study": "paper", "antennas": antennas, "noise": noise}
        yield RunSpec(labels, SCENARIO, task | {"antennas": antennas, "channel.noise_power": noise})
    yield RunSpec(ERROR_FREE_LABELS, SCENARIO, task | {"scheme": "ideal"})


def _paper_runs(sweep: Sweep, noise: int) -> dict[int, list[Result]]:
    """By the count of antennas."""
    return {antennas: sweep.results({"study": "paper", "antennas": antennas, "noise": noise}) for antennas in ANTENNAS}


def _accuracy(results: list[Result]) -> float:
    return accuracies(results)[0]


def _power(results: list[Result]) -> float:
    """What the paper calls the average power is a device's energy per round."""
    return results[0].summary["energy"]


def _paper_findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    for noise in NOISE_POWERS:
        yield from _antenna_claims(_paper_runs(sweep, noise), noise, quick)
    if not quick:
        power = _power(_paper_runs(sweep, noise=100)[800])
        claim = "the paper's average power at 800 antennas and noise 100"
        yield near(claim, power, expected=PAPER_POWER, tolerance=0.02)
    yield _paper_section(sweep)


def _antenna_claims(runs: dict[int, list[Result]], noise: int, quick: bool) -> Iterator[Finding]:
    steps = list(itertools.pairwise(runs.values()))
    least_rise = min(_accuracy(more) - _accuracy(fewer) for fewer, more in steps)
    yield above(f"noise {noise}: more antennas raise accuracy (least step, points)", least_rise, bound=0)
    least_saving = min(_power(fewer) - _power(more) for fewer, more in steps)
    yield above(f"noise {noise}: more antennas lower the power (least step)", least_saving, bound=0)
    gap_db = worst_gap_to_law_db(runs.values())
    yield near(f"noise {noise}: the error follows its law (worst, dB)", gap_db, expected=0, tolerance=LAW_TOLERANCE_DB)
    if quick:  # The reference is for the paper's data.
        return
    for antennas in ANTENNAS[1:]:
        claim = f"noise {noise}, {antennas} antennas: accuracy (%)"
        yield near(claim, _accuracy(runs[antennas]), expected=REFERENCE_ACCURACY[noise][antennas], tolerance=2)


def _paper_section(sweep: Sweep) -> Section:
    error_free = sweep.results(ERROR_FREE_LABELS)
    charts = []
    rows = []
    for noise in NOISE_POWERS:
        runs = _paper_runs(sweep, noise)
        groups = {"error-free": error_free}
        for antennas, results in reversed(runs.items()):
            groups[f"A = {antennas}, power {_power(results):.2f}"] = results
        charts.append(against_rounds(f"blind-noise-{noise}", f"Noise power {noise}", groups, "accuracy"))
        cells = [f"{_accuracy(results):.1f} / {_power(results):.2f}" for results in runs.values()]
        rows.append([str(noise), *cells, f"{_accuracy(error_free):.1f}"])
    table = Table(["Noise", *(f"A = {antennas}" for antennas in ANTENNAS), "Error-free"], rows)
    return Section("The paper's experiment", "Final accuracy in percent / average power. Seed 1.", charts, [table])


# Imperfect CSI at the server

CSI_ERROR_VARIANCES = (0, 5, 20, 60)


def _imperfect_csi_labels(variance: int) -> dict[str, str | int]:
    return {"study": "csi", "csi_error": variance}


def _imperfect_csi_specs(task: Overrides) -> Iterator[RunSpec]:
    for variance in CSI_ERROR_VARIANCES:
        overrides = task | {"antennas": 40, "channel.noise_power": 20}
        if variance:  # Without one, the run is shared with the paper's experiment.
            overrides["scheme.csi_error"] = variance
        yield RunSpec(_imperfect_csi_labels(variance), SCENARIO, overrides)


def _imperfect_csi_findings(sweep: Sweep) -> Iterator[Finding]:
    groups = {}
    rows = []
    for variance in CSI_ERROR_VARIANCES:
        results = sweep.results(_imperfect_csi_labels(variance))
        groups[f"error variance {variance}"] = results
        law_db = error_db(results, "theory_mse")
        rows.append([str(variance), f"{error_db(results):.2f}", f"{law_db:.2f}", mean_and_spread(accuracies(results))])
    chart = against_rounds("blind-csi", "Imperfect CSI, 40 antennas", groups, "accuracy")
    table = Table(["CSI error variance", "Error (dB)", "Law (dB)", "Accuracy (%)"], rows)
    yield Section("Imperfect CSI", "Noise power 20. The summed channel has the variance 20.", [chart], [table])

    gap_db = worst_gap_to_law_db(groups.values())
    yield near("imperfect CSI follows its law (worst, dB)", gap_db, expected=0, tolerance=LAW_TOLERANCE_DB)


# Other combiners

OTHER_COMBINERS = ("normalized", "lmmse")
COMBINERS = ("paper", *OTHER_COMBINERS)
COMBINER_ANTENNAS = (2, 5, 10, 20, 40, 80)
SNRS_DB = (10, -25)
READING_MEANS = {"independent": 0, "alike": 3}
"""The readings have unit variance. Devices that agree are what `normalized` gains from."""


def _combiner_labels(combiner: str, antennas: int, snr_db: int, readings: str) -> dict[str, str | int]:
    return {"study": "combiners", "combiner": combiner, "antennas": antennas, "snr": snr_db, "readings": readings}


def _combiner_specs(quick: bool) -> Iterator[RunSpec]:
    scenario = {"scheme": "blind", "task": {"kind": "vectors", "length": 768}}
    for combiner, antennas, snr_db, readings in itertools.product(COMBINERS, COMBINER_ANTENNAS, SNRS_DB, READING_MEANS):
        overrides = {
            "devices": 20,
            "antennas": antennas,
            "rounds": 10 if quick else 40,
            "channel.snr_db": snr_db,
            "task.mean": READING_MEANS[readings],
            "scheme.combiner": combiner,
        }
        if quick:
            overrides |= ON_SYMBOLS
        yield RunSpec(_combiner_labels(combiner, antennas, snr_db, readings), scenario, overrides)


def _combiner_findings(sweep: Sweep) -> Iterator[Finding]:
    charts = []
    rows = []
    for readings, snr_db in itertools.product(READING_MEANS, SNRS_DB):
        charts.append(_combiner_chart(sweep, snr_db, readings))
        for combiner in OTHER_COMBINERS:
            gains_db = [_gain_db(sweep, combiner, antennas, snr_db, readings) for antennas in COMBINER_ANTENNAS]
            rows.append([readings, str(snr_db), combiner, *(f"{gain_db:.1f}" for gain_db in gains_db)])
    header = ["Readings", "SNR (dB)", "Combiner", *(f"{antennas} antennas" for antennas in COMBINER_ANTENNAS)]
    text = "Gain over the paper's combiner in dB, for 20 devices."
    yield Section("Other combiners", text, charts, [Table(header, rows)])

    normalized_db = _gain_db(sweep, "normalized", antennas=40, snr_db=10, readings="alike")
    yield above("normalized wins where devices agree (dB, 40 antennas)", normalized_db, bound=6)
    lmmse_db = _gain_db(sweep, "lmmse", antennas=40, snr_db=10, readings="independent")
    yield above("lmmse wins once antennas outnumber devices (dB, 40 antennas)", lmmse_db, bound=15)


def _gain_db(sweep: Sweep, combiner: str, antennas: int, snr_db: int, readings: str) -> float:
    """By how much a combiner's error is below that of the paper's."""
    paper = sweep.results(_combiner_labels("paper", antennas, snr_db, readings))
    other = sweep.results(_combiner_labels(combiner, antennas, snr_db, readings))
    return error_db(paper) - error_db(other)


def _combiner_chart(sweep: Sweep, snr_db: int, readings: str) -> Chart:
    lines = []
    for combiner in COMBINERS:
        runs = [sweep.results(_combiner_labels(combiner, antennas, snr_db, readings)) for antennas in COMBINER_ANTENNAS]
        lines.append(summary_line(combiner, COMBINER_ANTENNAS, runs, "mse", theory=True))
    return Chart(
        name=f"blind-combiners-{readings}-{snr_db + 100}",  # A figure's file name would lose a minus sign.
        title=f"Readings {readings}, {snr_db} dB",
        x_label="Antennas",
        y_label="Mean squared error",
        lines=lines,
        log_x=True,
        log_y=True,
    )
