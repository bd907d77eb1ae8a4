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

import torch

import airfed

CORES = len(os.sched_getaffinity(0))
AIRFED = Path(sys.executable).with_name("airfed")


def seconds(function, least=3, budget=0.5):
    function()
    times = []
    while len(times) < least or sum(times) < budget:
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


def round_seconds(scenario, overrides=None, in_process=False, watch=None):
    """The time from one round's end to the next, which includes writing the results, and the run's summary."""
    ends = []

    def on_round(outcome):
        if watch:
            watch(outcome, Path(folder))
        ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        result = airfed.run(scenario, overrides, out=folder, in_process=in_process, report=False, on_round=on_round)
        summary = result.summary | {"samples": result.metrics["samples"][-1]}
    return statistics.median([b - a for a, b in itertools.pairwise(ends)] or [summary["seconds"]]), summary


def command_seconds(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        subprocess.run([AIRFED, *map(str, arguments)], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def duration(value):
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def rate(samples_per_second):
    return f"{samples_per_second / 1e6:.3g} MS/s"
