"""More chips, and other sources of diversity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airfed.results.figures.charts import against_rounds
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.measures import accuracies, error_db, mean_and_spread
from airfed.studies.papers.reed.common import FADING_PER_ELEMENT, SCENARIO, SEEDS, SMALL_TASK, accuracy_cells
from airfed.studies.papers.reed.schemes import SCHEMES
from airfed.studies.papers.study import Finding, Overrides, above
from airfed.studies.sweeping import RunSpec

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


def specs(quick: bool) -> Iterator[RunSpec]:
    task = SMALL_TASK if quick else {}
    for seed in SEEDS[:1] if quick else SEEDS:
        yield RunSpec(CLEAN_LABELS, SCENARIO, task | SCHEMES["clean"] | {"seed": seed})
        variants = list(CHIP_VARIANTS)
        if seed == 1:
            variants += DIVERSE_VARIANTS
        for variant in variants:
            yield RunSpec(variant.labels(), SCENARIO, task | variant.overrides() | {"seed": seed})


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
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
    rows = [["clean", "", *accuracy_cells(clean), "", ""]]
    charted = {"clean": clean}
    for variant, results in runs.items():
        gap_cells = [mean_and_spread(_gaps(clean, results, last)) for last in (1, 10)]
        rows.append([variant.channel, str(variant.chips), *accuracy_cells(results), *gap_cells])
        if variant.channel != HIGH_SNR and variant.chips != 2:  # More lines would crowd the chart.
            charted[f"{variant.chips} chip(s), {variant.channel}"] = results
    chart = against_rounds("reed-chips", "Chips and diversity, Dirichlet 0.3", charted, "accuracy")
    table = Table(["Channel", "Chips", "Last round", "Last ten", "Gap, last round", "Gap, last ten"], rows)
    text = "Accuracy in percent and gaps to clean FedAvg in points: mean ± standard deviation over paired seeds."
    return Section("Chips and diversity", text, [chart], [table])
