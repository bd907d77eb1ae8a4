"""Whole rounds and commands."""

import statistics
import time

import torch

from airfed.orchestrator import loading
from airfed.phy.schemes.power_control import policies
from benchmarks import peers
from benchmarks.timing import command_seconds, duration, round_seconds, seconds, threads

HEADER = ("Job", "airfed", "Baseline", "Its time", "Speed ratio")


def compared(job, ours, peer="", theirs=None):
    return job, duration(ours), peer, *((duration(theirs), f"{theirs / ours:.3g}") if theirs else ("", ""))


def rows():
    blind = {
        "devices": 20,
        "antennas": 800,
        "scheme": "blind",
        "rounds": 20,
        "task": {"kind": "vectors", "length": 7850},
    }
    theirs = peers.sionna_rayleigh(20, 800, 3925)
    yield compared(
        "`blind`: 20 devices, 800 antennas, 7,850 values, 22 processes",
        round_seconds(blind)[0],
        "Sionna's channel alone",
        theirs,
    )
    tiny = {"rounds": 500, "task": {"kind": "vectors", "length": 32}}
    yield compared(
        "REED: 32 values, 12 processes", round_seconds(tiny)[0], "bare arithmetic", peers.plain_round(10, 1, 32, 64)
    )
    bare = peers.plain_round(20, 1, 32, 16)
    for name, scheme in (("`optimal`", {}), ("`exact`", {"policy": "exact"}), ("REED", {"kind": "reed"})):
        taken = round_seconds("sensors", {"rounds": 1500, "scheme": scheme}, in_process=True)[0]
        yield compared(
            f"Sensors in-process, {name}: 20 devices, 32 values ({1 / taken:.0f} a second)",
            taken,
            "bare arithmetic",
            bare,
        )
    means, levels = torch.rand(1000, dtype=torch.float64) + 0.1, torch.linspace(0.1, 1, 20, dtype=torch.float64)
    with threads(1):
        yield compared(
            "`exact` decides for 1,000 devices",
            seconds(lambda: policies.exact(means, 1.1 * means**2, levels, levels, 0.01)),
        )
        scenario, started = (
            loading.load("papers/quantized-csi", {"devices": 30, "scheme.dqn.seed": time.time_ns()}),
            time.perf_counter(),
        )
        scenario.scheme.prepare(scenario, scenario.channel, lambda *_: None)
        yield compared("Training the DQN for 30 sensors, one core", time.perf_counter() - started)
    yield compared("`airfed --help`", statistics.median(command_seconds("--help") for _ in range(5)))
    yield compared("`airfed run quickstart`, with its report", command_seconds("run", "quickstart"))
