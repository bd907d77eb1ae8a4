"""Whole rounds and commands."""

import statistics
import time

import torch

from airfed.core.progress import quiet
from airfed.orchestrator import loading
from airfed.phy.schemes.power_control import policies
from benchmarks import peers
from benchmarks.jobs import vectors
from benchmarks.timing import command_seconds, duration_text, median_seconds, threads, time_run

HEADER = ("Job", "airfed", "Baseline", "Its time", "Speed ratio")
SENSOR_SCHEMES = {"`optimal`": {}, "`exact`": {"policy": "exact"}, "REED": {"kind": "reed"}}


def rows():
    yield large_array_row()
    yield tiny_round_row()
    yield from sensor_rows()
    with threads(1):
        yield exact_policy_row()
        yield dqn_training_row()
    yield row("`airfed --help`", statistics.median(command_seconds("--help") for _ in range(5)))
    yield row("`airfed run quickstart`, with its report", command_seconds("run", "quickstart"))


def row(job, seconds, baseline="", baseline_seconds=None):
    if not baseline_seconds:
        return job, duration_text(seconds), baseline, "", ""
    return job, duration_text(seconds), baseline, duration_text(baseline_seconds), f"{baseline_seconds / seconds:.3g}"


def large_array_row():
    sionna = peers.sionna_rayleigh_seconds(devices=20, antennas=800, elements=7850 // 2)
    run = time_run(vectors(devices=20, length=7850, rounds=20) | {"antennas": 800, "scheme": "blind"})
    job = "`blind`: 20 devices, 800 antennas, 7,850 values, 22 processes"
    return row(job, run.round_seconds, "Sionna's channel alone", sionna)


def tiny_round_row():
    run = time_run(vectors(devices=10, length=32, rounds=500))
    bare = peers.bare_round_seconds(devices=10, antennas=1, length=32, elements=64)
    return row("REED: 32 values, 12 processes", run.round_seconds, "bare arithmetic", bare)


def sensor_rows():
    bare = peers.bare_round_seconds(devices=20, antennas=1, length=32, elements=16)
    for name, scheme in SENSOR_SCHEMES.items():
        seconds = time_run("sensors", {"rounds": 1500, "scheme": scheme}, in_process=True).round_seconds
        job = f"Sensors in-process, {name}: 20 devices, 32 values ({1 / seconds:.0f} a second)"
        yield row(job, seconds, "bare arithmetic", bare)


def exact_policy_row():
    means = torch.rand(1000, dtype=torch.float64) + 0.1
    levels = torch.linspace(0.1, 1, 20, dtype=torch.float64)
    noise_power = 0.01
    seconds = median_seconds(lambda: policies.exact(means, 1.1 * means**2, levels, levels, noise_power))
    return row("`exact` decides for 1,000 devices", seconds)


def dqn_training_row():
    new_seed = time.time_ns()  # A policy that was trained before would come from the cache.
    scenario = loading.load("papers/quantized-csi", {"devices": 30, "scheme.dqn.seed": new_seed})
    started = time.perf_counter()
    scenario.scheme.prepare(scenario, scenario.channel, quiet)
    return row("Training the DQN for 30 sensors, one core", time.perf_counter() - started)
