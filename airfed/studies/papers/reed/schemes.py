"""One chip beside clean and coherent aggregation."""

import itertools
from collections.abc import Iterator

from airfed.results.figures.charts import against_rounds
from airfed.results.report.page import Section
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.reed.common import (
    SCENARIO,
    SMALL_TASK,
    accuracy_cells,
    last_ten,
)
from airfed.studies.papers.study import Finding, Overrides, near
from airfed.studies.sweeping import RunSpec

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


def specs(quick: bool) -> Iterator[RunSpec]:
    datasets = _datasets(quick)
    for dataset, partition, scheme in itertools.product(datasets, PARTITIONS, SCHEMES):
        overrides = datasets[dataset] | PARTITIONS[partition] | SCHEMES[scheme] | {"seed": 1}
        yield RunSpec(_scheme_labels(dataset, partition, scheme), SCENARIO, overrides)


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    charts = []
    rows = []
    for dataset, partition in itertools.product(_datasets(quick), PARTITIONS):
        runs = {scheme: sweep.results(_scheme_labels(dataset, partition, scheme)) for scheme in SCHEMES}
        charts.append(against_rounds(f"reed-{dataset}-{partition}", f"{dataset}, {partition}", runs, "accuracy"))
        rows.append([dataset, partition, *(" / ".join(accuracy_cells(results)) for results in runs.values())])
        if partition == "IID":
            (gap,) = last_ten(runs["clean"]) - last_ten(runs["REED"])
            claim = f"on IID {dataset}, REED's gap to clean FedAvg is small (points)"
            yield near(claim, gap, expected=0, tolerance=2 if quick else 1)
    text = "Accuracy in percent: the last round / the mean of the last ten. Seed 1."
    yield Section("One chip at -10 dB", text, charts, [Table(["Data", "Partition", *SCHEMES], rows)])
