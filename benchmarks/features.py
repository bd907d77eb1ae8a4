"""Every scheme, channel, impairment, task and front end, small and large, in-process and across processes."""

import json
import tempfile
from pathlib import Path

import numpy as np

from airfed.orchestrator import loading
from benchmarks import peers
from benchmarks.timing import CORES, command_seconds, duration, round_seconds, seconds, threads

HEADER = ("Feature", "Values", "In-process", "8 processes", "Command", "Baseline", "Its time", "Speed ratio")
DEVICES, SIZES = 6, {333: 16, 77_777: 4}
FLAT = {"coherence": "round", "frequency_correlation": 1}
SCHEMES = {
    "ideal": {},
    "reed": {},
    "blind": {"antennas": 8},
    "blind, lmmse": {"antennas": 8, "scheme": {"kind": "blind", "combiner": "lmmse"}},
    "power-control": {"channel": FLAT},
    "inversion": {},
    "obda": {},
    "fsk-vote": {},
    "digital": {},
}
CHANNELS = {kind: kind for kind in ("awgn", "rician", "tdl", "cdl", "umi", "uma")}
CHANNELS["correlated rayleigh"] = {"time_correlation": 0.9, "frequency_correlation": 0.5}
OFFSETS = {"timing_offset": 5.5, "cfo_ppm": 1, "clock_ppm": 20}
ANALOGUE = {"phase_noise_hz": 10, "iq_gain_db": 1, "dc_offset_db": -30, "amplifier_backoff_db": 6, "converter_bits": 8}


def bare(scenario, summary):
    elements = int(summary["channel_uses"]) // (DEVICES if scenario.scheme.turns else 1)
    return "bare arithmetic", peers.plain_round(DEVICES, scenario.antennas, scenario.task.length, max(1, elements))


def sionna(scenario, summary):
    medium = scenario.channel.open(scenario)
    if hasattr(medium, "lags"):
        return "Sionna's channel", summary["samples"] / peers.sionna_apply(DEVICES, 1, len(medium.lags))
    return "Sionna's channel", peers.sionna_rayleigh(DEVICES, 1, int(summary["channel_uses"]))


def gnuradio(scenario, summary):
    speed = peers.gnuradio(DEVICES, 1, 1e-3, 1.00002, 1_000_000)
    return ("GNU Radio's channel", summary["samples"] / speed) if speed else bare(scenario, summary)


def training(scenario, summary):
    workers = [scenario.task.worker(scenario, device) for device in range(DEVICES)]
    model = scenario.task.learner(scenario).vector()
    with threads(CORES):
        return "the training alone", seconds(lambda: [train(1, model) for train in workers], budget=0.2)


def row(name, keys, baseline):
    alone, summary = round_seconds(keys, in_process=True)
    apart = round_seconds(keys)[0]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scenario.json").write_text(json.dumps(keys | {"rounds": 1}))
        command = command_seconds("run", Path(folder, "scenario.json"), "--no-report", "--in-process")
    scenario = loading.load(keys)
    peer, theirs = baseline(scenario, summary)
    values = getattr(scenario.task, "length", summary["broadcast_bits"] / 32)
    return (
        name,
        f"{values:,.0f}",
        *map(duration, (alone, apart, command)),
        peer,
        duration(theirs),
        f"{theirs / min(alone, apart):.2g}",
    )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        taps = Path(folder, "taps.npy")
        np.save(taps, peers.noise(DEVICES, 20).numpy())
        cases = [(f"scheme: {name}", {"scheme": name} | keys, bare) for name, keys in SCHEMES.items()]
        channels = CHANNELS | {"file": {"kind": "file", "file": str(taps)}}
        cases += [(f"channel: {name}", {"channel": keys}, sionna) for name, keys in channels.items()]
        for faults, baseline in ((OFFSETS, gnuradio), (ANALOGUE, bare)):
            cases += [
                (key, {"channel": "awgn", "impairments": {key: value}}, baseline) for key, value in faults.items()
            ]
        cases += [("drift", {"drift": {"power_db": 2}}, bare), ("csi: estimated", {"csi": "estimated"}, bare)]
        cases += [("recording the server", {"record": ["server"]}, bare)]
        for name, keys, baseline in cases:
            for length, rounds in SIZES.items():
                # LDPC decoding is slow enough to be timed on a tenth of the values.
                length = length // 10 if name.endswith("digital") and length > 1000 else length
                yield row(
                    name,
                    keys | {"devices": DEVICES, "rounds": rounds, "task": {"kind": "vectors", "length": length}},
                    baseline,
                )
    for model, algorithm in (("linear", "fedsgd"), ("mlp", "fedavg"), ("cnn", "fedavg")):
        keys = {"devices": DEVICES, "rounds": 15, "task": {"model": model, "algorithm": algorithm}}
        yield row(f"learning: {model}, {algorithm}", keys, training)
