"""Chen and Bozorgasl's REED: its variance law, its learning experiment, and what they leave open."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airfed.results.report.charts import against_rounds, summary_line
from airfed.results.report.line_chart import Chart, Line
from airfed.results.report.page import Section, Table
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.studies.papers.measures import accuracies, error_db, mean_and_spread, worst_gap_to_law_db
from airfed.studies.papers.study import Finding, Overrides, Study, above, near
from airfed.studies.sweeping import RunSpec

SCENARIO = "papers/reed"
SMALL_TASK: Overrides = {
    "task.dataset": "digits",
    "task.model": "mlp",
    "task.algorithm.batch_size": 16,
    "task.algorithm.lr": 0.1,
    "rounds": 30,
}
"""What the quick edition learns. The studies of correlation and drift take it in both editions, and so can afford more
seeds."""
SEEDS = (1, 2, 3)
MORE_SEEDS = (1, 2, 3, 4, 5)
VECTORS_TASK = {"kind": "vectors", "length": 2000}
FADING_PER_ELEMENT: Overrides = {"channel.coherence": "symbol", "channel.frequency_correlation": 0}


def specs(quick: bool) -> Iterator[RunSpec]:
    yield from _scheme_specs(quick)
    yield from _chip_specs(quick)
    yield from _law_specs()
    yield from _correlation_specs()
    yield from _drift_specs()


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    yield from _law_findings(sweep)
    yield from _scheme_findings(sweep, quick)
    yield from _chip_findings(sweep, quick)
    yield from _correlation_findings(sweep)
    yield from _drift_findings(sweep)


STUDY = Study("Resource-element energy difference", specs, findings)


def _last_ten(results: list[Result]) -> np.ndarray:
    """Each run's accuracy in percent over its last ten rounds, which varies less than that of the last one."""
    return accuracies(results, last=10)


def _accuracy_cells(results: list[Result]) -> list[str]:
    """That of the last round, and that of the last ten."""
    return [mean_and_spread(accuracies(results)), mean_and_spread(_last_ten(results))]


# The variance law

GAINS = (0.1, 0.3, 1, 3, 10, 30, 100, 1000)
TERMS = ("fading", "signal × noise", "noise")
"""Of the variance a + b/G + c/G² at the gain G."""


def _law_specs() -> Iterator[RunSpec]:
    scenario = {
        "task": VECTORS_TASK,
        "rounds": 100,
        "seed": 1,
        "scheme": {"kind": "reed", "chips": 2},
        "channel": {"snr_db": 0},
    }
    for gain in GAINS:
        yield RunSpec({"study": "law", "gain": gain}, scenario, {"scheme.gain": gain})


def _law_findings(sweep: Sweep) -> Iterator[Finding]:
    runs = [sweep.results({"study": "law", "gain": gain}) for gain in GAINS]
    measured = _fitted_terms(runs, "mse")
    law = _fitted_terms(runs, "theory_mse")

    gains = np.array(GAINS)
    lines = [summary_line("measured", GAINS, runs, "mse", theory=True)]
    for order, term in enumerate(TERMS):
        lines.append(Line(term, gains, law[term] * (1 / gains) ** order, marked=False))
    chart = Chart(
        name="reed-law",
        title="The three variance terms",
        x_label="Gain G",
        y_label="Mean squared error",
        lines=lines,
        log_x=True,
        log_y=True,
        floor=1e-3,
    )
    rows = [[term, f"{measured[term]:.4f}", f"{law[term]:.4f}"] for term in TERMS]
    table = Table(["Term", "Fitted to the measured error", "Law"], rows)
    text = "Ten devices, two chips and unit noise on independent Rayleigh fading."
    yield Section("The variance law", text, [chart], [table])

    for term in TERMS:
        yield near(f"the {term} term follows the law", measured[term], expected=law[term], tolerance=0.03 * law[term])


def _fitted_terms(runs: list[list[Result]], metric: str) -> dict[str, float]:
    """The a, b and c whose a + b/G + c/G² has the least relative error from a metric at all gains."""
    errors = np.array([results[0].summary[metric] for results in runs])
    coefficients = np.polynomial.polynomial.polyfit(1 / np.array(GAINS), errors, deg=2, w=1 / errors)
    return dict(zip(TERMS, coefficients, strict=True))


# One chip beside clean and coherent aggregation

SCHEMES: dict[str, Overrides] = {
    "clean": {"scheme": "ideal"},
    # Two values share an element, so a power of 2 is REED's energy of 1 per value.
    "coherent": {"scheme": "power-control", "power": 2},
    "REED": {},
}
PARTITIONS: dict[str, Overrides] = {"IID": {"task.partition": "iid"}, "Dirichlet": {}}


def _datasets(quick: bool) -> dict[str, Overrides]:
    if quick:
        return {"digits": SMALL_TASK}
    return {"Fashion-MNIST": {}, "MNIST": {"task.dataset": "mnist"}}


def _scheme_labels(dataset: str, partition: str, scheme: str) -> dict[str, str]:
    return {"study": "schemes", "data": dataset, "partition": partition, "scheme": scheme}


def _scheme_specs(quick: bool) -> Iterator[RunSpec]:
    datasets = _datasets(quick)
    for dataset, partition, scheme in itertools.product(datasets, PARTITIONS, SCHEMES):
        overrides = datasets[dataset] | PARTITIONS[partition] | SCHEMES[scheme] | {"seed": 1}
        yield RunSpec(_scheme_labels(dataset, partition, scheme), SCENARIO, overrides)


def _scheme_findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    charts = []
    rows = []
    for dataset, partition in itertools.product(_datasets(quick), PARTITIONS):
        runs = {scheme: sweep.results(_scheme_labels(dataset, partition, scheme)) for scheme in SCHEMES}
        charts.append(against_rounds(f"reed-{dataset}-{partition}", f"{dataset}, {partition}", runs, "accuracy"))
        rows.append([dataset, partition, *(" / ".join(_accuracy_cells(results)) for results in runs.values())])
        if partition == "IID":
            (gap,) = _last_ten(runs["clean"]) - _last_ten(runs["REED"])
            claim = f"on IID {dataset}, REED's gap to clean FedAvg is small (points)"
            yield near(claim, gap, expected=0, tolerance=2 if quick else 1)
    text = "Accuracy in percent: the last round / the mean of the last ten. Seed 1."
    yield Section("One chip at -10 dB", text, charts, [Table(["Data", "Partition", *SCHEMES], rows)])


# More chips, and other sources of diversity

CHIPS = (1, 2, 4)
LOW_SNR = "-10 dB"
HIGH_SNR = "+20 dB, log-normal links"
SNR_CHANNELS: dict[str, Overrides] = {
    LOW_SNR: {},
    HIGH_SNR: {"channel.snr_db": 20, "channel.path_loss.shadowing_db": 3.474},  # ln Ω has σ = 0.8.
}
"""These are tried with each count of chips."""
DIVERSE_CHANNELS: dict[str, Overrides] = {"fading per element": FADING_PER_ELEMENT, "4 antennas": {"antennas": 4}}
"""These are tried with one chip."""
CLEAN_LABELS = {"study": "chips", "variant": "clean"}


class Variant(NamedTuple):
    channel: str
    chips: int

    def labels(self) -> dict[str, str | int]:
        return {"study": "chips", "variant": self.channel, "chips": self.chips}

    def overrides(self) -> Overrides:
        channel = (SNR_CHANNELS | DIVERSE_CHANNELS)[self.channel]
        if self.chips == 1:
            return channel
        return channel | {"scheme.chips": self.chips}


CHIP_VARIANTS = [Variant(channel, chips) for channel in SNR_CHANNELS for chips in CHIPS]
DIVERSE_VARIANTS = [Variant(channel, chips=1) for channel in DIVERSE_CHANNELS]


def _chip_specs(quick: bool) -> Iterator[RunSpec]:
    task = SMALL_TASK if quick else {}
    for seed in SEEDS:
        yield RunSpec(CLEAN_LABELS, SCENARIO, task | SCHEMES["clean"] | {"seed": seed})
        variants = list(CHIP_VARIANTS)
        if quick or seed == 1:
            variants += DIVERSE_VARIANTS
        for variant in variants:
            yield RunSpec(variant.labels(), SCENARIO, task | variant.overrides() | {"seed": seed})


def _chip_findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    clean = sweep.results(CLEAN_LABELS)
    runs = {variant: sweep.results(variant.labels()) for variant in CHIP_VARIANTS + DIVERSE_VARIANTS}
    yield _chip_section(clean, runs)

    one_chip_db = error_db(runs[Variant(HIGH_SNR, chips=1)], "nmse")
    four_chips_db = error_db(runs[Variant(HIGH_SNR, chips=4)], "nmse")
    yield above("at +20 dB, four chips lower the error of one (dB)", one_chip_db - four_chips_db, bound=3)
    if quick:  # The small task's gaps are within the spread of its seeds.
        return

    gaps = {variant: _gaps(clean, results, last=10) for variant, results in runs.items()}

    def mean_gap(chips: int) -> float:
        return float(np.concatenate([gaps[Variant(channel, chips)] for channel in SNR_CHANNELS]).mean())

    gained = mean_gap(chips=1) - mean_gap(chips=4)
    yield above("four chips leave a smaller Dirichlet gap than one (points gained)", gained, bound=0)
    # Fading per element has only the first seed.
    gained = gaps[Variant(LOW_SNR, chips=1)][0] - gaps[Variant("fading per element", chips=1)][0]
    yield above("fading per element leaves a smaller gap than flat fading (points gained)", gained, bound=0)


def _gaps(clean: list[Result], results: list[Result], last: int) -> np.ndarray:
    """The points by which each run's accuracy is below that of the clean run with its seed."""
    return accuracies(clean[: len(results)], last) - accuracies(results, last)


def _chip_section(clean: list[Result], runs: dict[Variant, list[Result]]) -> Section:
    rows = [["clean", "", *_accuracy_cells(clean), "", ""]]
    charted = {"clean": clean}
    for variant, results in runs.items():
        gap_cells = [mean_and_spread(_gaps(clean, results, last)) for last in (1, 10)]
        rows.append([variant.channel, str(variant.chips), *_accuracy_cells(results), *gap_cells])
        if variant.channel != HIGH_SNR and variant.chips != 2:  # More lines would crowd the chart.
            charted[f"{variant.chips} chip(s), {variant.channel}"] = results
    chart = against_rounds("reed-chips", "Chips and diversity, Dirichlet 0.3", charted, "accuracy")
    table = Table(["Channel", "Chips", "Last round", "Last ten", "Gap, last round", "Gap, last ten"], rows)
    text = "Accuracy in percent and gaps to clean FedAvg in points: mean ± standard deviation over paired seeds."
    return Section("Chips and diversity", text, [chart], [table])


# Chips whose fades are correlated

CORRELATIONS = (0, 0.7, 0.9, 1)


def _correlated_error_labels(correlation: float, dither: bool) -> dict[str, str | float]:
    return {"study": "correlation", "correlation": correlation, "dither": dither}


def _correlated_learning_labels(correlation: float) -> dict[str, str | float]:
    return {"study": "correlated learning", "correlation": correlation}


def _correlation_specs() -> Iterator[RunSpec]:
    vectors = {"task": VECTORS_TASK, "rounds": 100, "channel.snr_db": 20, "channel.frequency_correlation": 0}
    for correlation in CORRELATIONS:
        chips: Overrides = {"scheme.chips": 4}
        if correlation < 1:
            chips["channel.time_correlation"] = correlation
        else:  # A time correlation of 1 would also freeze the channel from round to round.
            chips["channel.coherence"] = "round"
        for dither in (True, False):
            overrides = chips | vectors | {"scheme.dither": dither}
            yield RunSpec(_correlated_error_labels(correlation, dither), SCENARIO, overrides)
        for seed in MORE_SEEDS:
            yield RunSpec(_correlated_learning_labels(correlation), SCENARIO, SMALL_TASK | chips | {"seed": seed})


def _correlation_findings(sweep: Sweep) -> Iterator[Finding]:
    dithered = {}
    undithered = {}
    rows = []
    for correlation in CORRELATIONS:
        dithered[correlation] = sweep.results(_correlated_error_labels(correlation, dither=True))
        undithered[correlation] = sweep.results(_correlated_error_labels(correlation, dither=False))
        learning = sweep.results(_correlated_learning_labels(correlation))
        row = [
            str(correlation),
            f"{error_db(dithered[correlation]):.2f}",
            f"{error_db(undithered[correlation]):.2f}",
            mean_and_spread(_last_ten(learning)),
        ]
        rows.append(row)
    chart = Chart(
        name="reed-correlation",
        title="Four correlated chips",
        x_label="Amplitude correlation of neighbouring chips",
        y_label="Mean squared error",
        lines=[
            summary_line("dither", CORRELATIONS, list(dithered.values()), "mse", theory=True),
            summary_line("no dither", CORRELATIONS, list(undithered.values()), "mse", theory=True),
        ],
    )
    header = ["Correlation", "Error with dither (dB)", "Without (dB)", "Accuracy on digits, flat fading (%)"]
    text = "Accuracy is the mean of the last ten rounds, over five seeds."
    yield Section("Chip correlation", text, [chart], [Table(header, rows)])

    gap_db = worst_gap_to_law_db([*dithered.values(), *undithered.values()])
    yield near("correlated chips follow the law (worst, dB)", gap_db, expected=0, tolerance=0.3)
    highest = max(CORRELATIONS)
    won_back_db = error_db(undithered[highest]) - error_db(dithered[highest])
    yield above("dither wins back part of the lost diversity (dB)", won_back_db, bound=1)


# Links that drift away from their calibration

DRIFTS_DB = (3, 6)
EVERY_ROUND = 1
NEVER = 0
CALIBRATION_INTERVALS = (EVERY_ROUND, 10, NEVER)


def _drift_labels(drift_db: int, interval: int) -> dict[str, str | int]:
    return {"study": "drift", "drift": drift_db, "interval": interval}


def _drift_specs() -> Iterator[RunSpec]:
    for drift_db, interval, seed in itertools.product(DRIFTS_DB, CALIBRATION_INTERVALS, MORE_SEEDS):
        overrides = {
            **SMALL_TASK,
            "drift": {"power_db": drift_db, "time": 1.5},
            "calibration.interval": interval,
            "scheme.chips": 4,
            **FADING_PER_ELEMENT,
            "channel.snr_db": 10,
            "seed": seed,
        }
        yield RunSpec(_drift_labels(drift_db, interval), SCENARIO, overrides)


def _drift_findings(sweep: Sweep) -> Iterator[Finding]:
    drift_db = max(DRIFTS_DB)
    runs = {interval: sweep.results(_drift_labels(drift_db, interval)) for interval in CALIBRATION_INTERVALS}
    charted = {}
    for interval, results in runs.items():
        label = "never" if interval == NEVER else f"every {interval}"
        charted[label] = results
    chart = against_rounds("reed-drift", f"Recalibration under {drift_db} dB of drift", charted, "nmse")
    text = "Digits, Dirichlet 0.3, four chips at 10 dB, a drift time of 15 rounds, five seeds."
    yield Section("Drift and calibration", text, [chart], [_drift_table(sweep)])

    gained_db = error_db(runs[NEVER], "nmse") - error_db(runs[EVERY_ROUND], "nmse")
    yield above("recalibration lowers the error (dB)", gained_db, bound=1)


def _drift_table(sweep: Sweep) -> Table:
    header = [
        "Drift (dB)",
        "Rounds between calibrations",
        "Calibration error (dB)",
        "NMSE (dB)",
        "Accuracy (%)",
        "Airtime per round (ms)",
    ]
    rows = []
    for drift_db, interval in itertools.product(DRIFTS_DB, CALIBRATION_INTERVALS):
        results = sweep.results(_drift_labels(drift_db, interval))
        calibration_error_db = np.mean([result.summary["calibration_error_db"] for result in results])
        row = [
            str(drift_db),
            "never" if interval == NEVER else str(interval),
            f"{calibration_error_db:.2f}",
            f"{error_db(results, 'nmse'):.2f}",
            mean_and_spread(_last_ten(results)),
            f"{results[0].summary['airtime'] * 1e3:.1f}",
        ]
        rows.append(row)
    return Table(header, rows)
