"""Chips whose fades are correlated."""

from collections.abc import Iterator

from airfed.results.figures.charts import summary_line
from airfed.results.figures.line_chart import Chart
from airfed.results.report.page import Section
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.measures import error_db, mean_and_spread, worst_gap_to_law_db
from airfed.studies.papers.reed.common import MORE_SEEDS, SCENARIO, SMALL_TASK, VECTORS_TASK, last_ten
from airfed.studies.papers.study import Finding, Overrides, above, near
from airfed.studies.sweeping import RunSpec

CORRELATIONS = (0, 0.7, 0.9, 1)


def _correlated_error_labels(correlation: float, dither: bool) -> dict[str, str | float]:
    return {"study": "correlation", "correlation": correlation, "dither": dither}


def _correlated_learning_labels(correlation: float) -> dict[str, str | float]:
    return {"study": "correlated learning", "correlation": correlation}


def specs(quick: bool) -> Iterator[RunSpec]:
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
        for seed in MORE_SEEDS[:1] if quick else MORE_SEEDS:
            yield RunSpec(_correlated_learning_labels(correlation), SCENARIO, SMALL_TASK | chips | {"seed": seed})


def findings(sweep: Sweep) -> Iterator[Finding]:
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
            mean_and_spread(last_ten(learning)),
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
    text = "Accuracy is the mean of the last ten rounds, with any seeds' standard deviation."
    yield Section("Chip correlation", text, [chart], [Table(header, rows)])

    gap_db = worst_gap_to_law_db([*dithered.values(), *undithered.values()])
    yield near("correlated chips follow the law (worst, dB)", gap_db, expected=0, tolerance=0.3)
    highest = max(CORRELATIONS)
    won_back_db = error_db(undithered[highest]) - error_db(dithered[highest])
    yield above("dither wins back part of the lost diversity (dB)", won_back_db, bound=1)
