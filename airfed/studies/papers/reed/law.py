"""The variance law."""

from collections.abc import Iterator

import numpy as np

from airfed.results.figures.charts import summary_line
from airfed.results.figures.line_chart import Chart, Line
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.reed.common import VECTORS_TASK
from airfed.studies.papers.study import Finding, near
from airfed.studies.sweeping import RunSpec

GAINS = (0.1, 0.3, 1, 3, 10, 30, 100, 1000)
TERMS = ("fading", "signal × noise", "noise")
"""Of the variance a + b/G + c/G² at the gain G."""


def specs() -> Iterator[RunSpec]:
    scenario = {
        "task": VECTORS_TASK,
        "rounds": 100,
        "seed": 1,
        "scheme": {"kind": "reed", "chips": 2},
        "channel": {"snr_db": 0},
    }
    for gain in GAINS:
        yield RunSpec({"study": "law", "gain": gain}, scenario, {"scheme.gain": gain})


def findings(sweep: Sweep) -> Iterator[Finding]:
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
