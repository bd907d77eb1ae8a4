"""How many of a run's rounds `airfed explain` takes for each cause, with reading the folder and all its set-up."""

import tempfile
import time
from functools import partial

import airfed
from airfed import explain
from benchmarks.timing import duration_text, median_seconds, time_run

HEADER = ("Run", "First cause", "Causes", "Explaining", "The run's mean round", "Rounds for each cause")
FAULTS = {"impairments": {"random_phase": True, "iq_gain_db": 0.3, "amplifier_backoff_db": 9}}
RUNS = [
    ("`awgn`: 2,000 values, noise alone", "awgn", {}),
    ("The same with three impairments", "awgn", FAULTS),
    ("The same with 200,000 values", "awgn", FAULTS | {"rounds": 5, "task.length": 200_000}),
    ("`chain-drift`, never calibrated again", "chain-drift", {"calibration.interval": 0}),
    ("`outdated-csi`, on TDL", "outdated-csi", {}),
    ("`pilots`: estimated CSI on TDL", "pilots", {}),
    ("`umi`", "umi", {}),
    ("`quickstart`: learning", "quickstart", {"channel.snr_db": -10}),
    ("`monte-carlo`: 10,000 trials", "monte-carlo", {}),
    ("`cell` on symbols, with 1,000 devices", "cell", {"fidelity": "symbol", "devices": 1000, "rounds": 10}),
]


def rows():
    for label, scenario, overrides in RUNS:
        time_run(scenario, overrides | {"rounds": 1}, in_process=True)  # Imports must not lengthen the first round.
        with tempfile.TemporaryDirectory() as folder:
            round_seconds = mean_round_seconds(scenario, overrides, folder)
            gains = explain(folder).gains
            seconds = median_seconds(partial(explain, folder), least_calls=1)
        rounds = seconds / round_seconds / len(gains)
        yield label, gains[0].cause, str(len(gains)), *map(duration_text, (seconds, round_seconds)), f"{rounds:.1f}"


def mean_round_seconds(scenario, overrides, folder):
    """In one process, where rounds are quickest, and without the run's own set-up."""
    times = []
    result = airfed.run(
        scenario,
        overrides,
        out=folder,
        in_process=True,
        report=False,
        on_round=lambda record: times.append(time.perf_counter()),
    )
    return (result.metrics["seconds"][0] + times[-1] - times[0]) / len(times)
