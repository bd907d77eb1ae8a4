"""Every scheme, channel, impairment, task and front end, small and large, in-process and across processes."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from airfed.orchestrator import loading
from benchmarks import peers
from benchmarks.jobs import noise, vectors
from benchmarks.timing import CORES, command_seconds, duration_text, median_seconds, threads, time_run

HEADER = ("Feature", "Values", "In-process", "8 processes", "Command", "Baseline", "Its time", "Speed ratio")
DEVICES = 6
SMALL_LENGTH = 333
LARGE_LENGTH = 77_777
SHORTER_LENGTHS = {"scheme: digital": 7_777, "scheme: digital, fixed rate": 7_777}
"""In place of the large one, since each device sends its bits in turn."""
FLAT = {"channel": {"coherence": "round", "frequency_correlation": 1}}
SCHEMES = {
    "ideal": {},
    "reed": {},
    "blind": {"antennas": 8},
    "blind, lmmse": {"antennas": 8, "scheme": {"kind": "blind", "combiner": "lmmse"}},
    "power-control": FLAT,
    "inversion": {},
    "obda": {},
    "fsk-vote": {},
    "beamforming": FLAT | {"antennas": 8},
    "compressed": {},
    "sumcomp": {},
    "geometric-median": {},
    "digital": {},
    "digital, fixed rate": {"scheme": {"kind": "digital", "modulation": "qpsk", "code_rate": 0.5}},
}
CHANNEL_KINDS = ("awgn", "rician", "tdl", "cdl", "umi", "uma")
OFFSETS = {"timing_offset": 5.5, "cfo_ppm": 1, "clock_ppm": 20}
ANALOGUE = {"phase_noise_hz": 10, "iq_gain_db": 1, "dc_offset_db": -30, "amplifier_backoff_db": 6, "converter_bits": 8}


class Baseline(NamedTuple):
    name: str
    seconds: float
    """For a round."""


class Feature(NamedTuple):
    name: str
    keys: dict
    baseline: Callable
    """Measures its `Baseline`, given the scenario and its timed run."""


def bare_arithmetic(scenario, run):
    elements = int(run.summary["channel_uses"])
    if scenario.scheme.turns:  # Each device sends in only its share of them.
        elements //= DEVICES
    seconds = peers.bare_round_seconds(DEVICES, scenario.antennas, scenario.task.length, max(1, elements))
    return Baseline("bare arithmetic", seconds)


def sionna_channel(scenario, run):
    medium = scenario.channel.open(scenario)
    if hasattr(medium, "lags"):
        seconds = run.samples / peers.sionna_taps_rate(DEVICES, antennas=1, taps=len(medium.lags))
    else:
        seconds = peers.sionna_rayleigh_seconds(DEVICES, antennas=1, elements=int(run.summary["channel_uses"]))
    return Baseline("Sionna's channel", seconds)


def gnuradio_channel(scenario, run):
    rate = peers.gnuradio_rate(DEVICES, taps=1, cfo=1e-3, clock_ratio=1.00002, samples=1_000_000)
    if not rate:
        return bare_arithmetic(scenario, run)
    return Baseline("GNU Radio's channel", run.samples / rate)


CELL = {"link_budget": {}, "placement": {"radius": 300}}
SITES = {
    "link_budget and placement": CELL,
    "moving devices, csi: estimated": CELL | {"placement": {"speed": 1.4}, "csi": "estimated"},
    "interferer: noise": {"interferers": [{"kind": "noise", "duty_cycle": 0.5}]},
    "interferer: ofdm": {"interferers": ["ofdm"]},
    "csi_age": {"csi_age": 1e-3, "channel": "tdl", "scheme": "inversion"},
    "channel: ray-traced file": {
        "link_budget": {},
        "channel": {"kind": "file", "file": str(loading.BUILT_IN / "street-canyon.npz")},
    },
}


def training_alone(scenario, run):
    workers = [scenario.task.worker(scenario, device) for device in range(DEVICES)]
    model = scenario.task.learner(scenario).vector()
    with threads(CORES):
        seconds = median_seconds(lambda: [train(1, model, {}) for train in workers], least_seconds=0.2)
    return Baseline("the training alone", seconds)


def vector_features(taps_file):
    for name, keys in SCHEMES.items():
        yield Feature(f"scheme: {name}", {"scheme": name} | keys, bare_arithmetic)
    for kind in CHANNEL_KINDS:
        yield Feature(f"channel: {kind}", {"channel": kind}, sionna_channel)
    correlated = {"time_correlation": 0.9, "frequency_correlation": 0.5}
    yield Feature("channel: correlated rayleigh", {"channel": correlated}, sionna_channel)
    yield Feature("channel: file", {"channel": {"kind": "file", "file": str(taps_file)}}, sionna_channel)
    for key, value in OFFSETS.items():
        yield Feature(key, {"channel": "awgn", "impairments": {key: value}}, gnuradio_channel)
    for key, value in ANALOGUE.items():
        yield Feature(key, {"channel": "awgn", "impairments": {key: value}}, bare_arithmetic)
    yield Feature("drift", {"drift": {"power_db": 2}}, bare_arithmetic)
    yield Feature("csi: estimated", {"csi": "estimated"}, bare_arithmetic)
    for name, keys in SITES.items():
        yield Feature(name, keys, bare_arithmetic)
    yield Feature("recording the server", {"record": ["server"]}, bare_arithmetic)


def one_round_command_seconds(keys):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scenario.json")
        file.write_text(json.dumps(keys | {"rounds": 1}))
        return command_seconds("run", file, "--no-report", "--in-process")


def row(feature, size):
    """``size`` has the keys that say how large the run is."""
    keys = feature.keys | size
    in_process = time_run(keys, in_process=True)
    across_processes = time_run(keys)
    command = one_round_command_seconds(keys)
    scenario = loading.load(keys)
    baseline = feature.baseline(scenario, in_process)

    values = scenario.task.survey(scenario, scenario.rounds, scenario.scheme.signs).length
    fastest = min(in_process.round_seconds, across_processes.round_seconds)
    return (
        feature.name,
        f"{values:,.0f}",
        duration_text(in_process.round_seconds),
        duration_text(across_processes.round_seconds),
        duration_text(command),
        baseline.name,
        duration_text(baseline.seconds),
        f"{baseline.seconds / fastest:.2g}",
    )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        taps_file = Path(folder, "taps.npy")
        np.save(taps_file, noise(DEVICES, 20).numpy())
        for feature in vector_features(taps_file):
            large_length = SHORTER_LENGTHS.get(feature.name, LARGE_LENGTH)
            yield row(feature, vectors(DEVICES, SMALL_LENGTH, rounds=16))
            yield row(feature, vectors(DEVICES, large_length, rounds=4))
    for model, algorithm in (("linear", "fedsgd"), ("mlp", "fedavg"), ("cnn", "fedavg")):
        task = {"model": model, "algorithm": algorithm}
        feature = Feature(f"learning: {model}, {algorithm}", {"task": task}, training_alone)
        yield row(feature, {"devices": DEVICES, "rounds": 15})
    noisy = Feature("learning: mlp, analog downlink", {"task": {"model": "mlp"}, "downlink": "analog"}, training_alone)
    yield row(noisy, {"devices": DEVICES, "rounds": 15})
