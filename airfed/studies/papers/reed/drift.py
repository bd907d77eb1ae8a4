"""Links that drift away from their calibration."""

import itertools
from collections.abc import Iterator

import numpy as np

from airfed.results.figures.charts import against_rounds
from airfed.results.report.page import Section
from airfed.results.sweep import Sweep
from airfed.results.table import Table
from airfed.studies.papers.measures import error_db, mean_and_spread
from airfed.studies.papers.reed.common import (
    FADING_PER_ELEMENT,
    MORE_SEEDS,
    SCENARIO,
    SMALL_TASK,
    last_ten,
)
from airfed.studies.papers.study import Finding, above
from airfed.studies.sweeping import RunSpec

DRIFTS_DB = (3, 6)
EVERY_ROUND = 1
NEVER = 0
CALIBRATION_INTERVALS = (EVERY_ROUND, 10, NEVER)


def _drift_labels(drift_db: int, interval: int) -> dict[str, str | int]:
    return {"study": "drift", "drift": drift_db, "interval": interval}


def specs(quick: bool) -> Iterator[RunSpec]:
    drifts_db = (max(DRIFTS_DB),) if quick else DRIFTS_DB
    for drift_db, interval, seed in itertools.product(drifts_db, CALIBRATION_INTERVALS, MORE_SEEDS):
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


def findings(sweep: Sweep) -> Iterator[Finding]:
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
        if not results:  # The quick edition has only the largest drift.
            continue
        calibration_error_db = np.mean([result.summary["calibration_error_db"] for result in results])
        row = [
            str(drift_db),
            "never" if interval == NEVER else str(interval),
            f"{calibration_error_db:.2f}",
            f"{error_db(results, 'nmse'):.2f}",
            mean_and_spread(last_ten(results)),
            f"{results[0].summary['airtime'] * 1e3:.1f}",
        ]
        rows.append(row)
    return Table(header, rows)
