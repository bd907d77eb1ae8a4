"""Clocks for the benchmarks. Every figure is a median after a warm-up."""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch

import airfed

CORES = len(os.sched_getaffinity(0))
AIRFED = Path(sys.executable).with_name("airfed")


class TimedRun(NamedTuple):
    round_seconds: float
    """From one round's end to the next, which includes writing the results."""
    samples: float
    """Of the last round, which has no calibration."""
    summary: dict


def median_seconds(function, least_calls=3, least_seconds=0.5):
    function()
    times = []
    while len(times) < least_calls or sum(times) < least_seconds:
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    yield
    torch.set_num_threads(before)


def time_run(scenario, overrides=None, in_process=False, after_round=None):
    """Run a scenario. ``after_round`` is called with each round's record and the run's folder."""
    round_ends = []

    def on_round(record):
        if after_round:
            after_round(record, Path(folder))
        round_ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        result = airfed.run(scenario, overrides, out=folder, in_process=in_process, report=False, on_round=on_round)
        samples = result.metrics["samples"][-1]
    intervals = [later - earlier for earlier, later in itertools.pairwise(round_ends)]
    round_seconds = statistics.median(intervals) if intervals else result.summary["seconds"]
    return TimedRun(round_seconds, samples, result.summary)


def command_seconds(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        subprocess.run([AIRFED, *map(str, arguments)], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def duration_text(seconds):
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms"


def rate_text(samples_per_second):
    return f"{samples_per_second / 1e6:.3g} MS/s"
