"""The SoapySDR front end on the simulated bench, and long updates in the emulator."""

import math
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from airfed.core import process
from airfed.nodes.receiver import Receiver
from airfed.orchestrator import loading
from airfed.phy.frame import Frame
from airfed.phy.resource_grid import ResourceMapper
from airfed.phy.window import Window
from benchmarks.timing import duration_text, rate_text, time_run

HEADER = ("Job", "Measured", "Beside")
MODELS = {
    "B210": "driver=uhd",
    "X310": "driver=uhd,type=x300,master_clock_rate=184.32e6",
    "LimeSDR": "driver=lime",
    "bladeRF": "driver=bladerf",
}
BENCH_SNR_DB = 25
FASTEST_RATE = 30.72e6
WINDOW_SYMBOLS = 3200
WINDOWS = 30


def lab(models, rate=1.92e6, **radio):
    names = ["server", *(f"device-{device}" for device in range(len(models) - 1))]
    nodes = {name: {"args": f"{MODELS[model]},serial={name}"} for name, model in zip(names, models, strict=True)}
    common = {"kind": "soapy", "bench": True, "frequency": 2.45e9, "tx_gain_db": 40, "rx_gain_db": 30, "nodes": nodes}
    return {"devices": len(models) - 1, "ofdm": {"sample_rate": rate}, "radio": common | radio}


def error_db(run):
    return 10 * math.log10(run.summary["nmse"])


def round_rate():
    fitted = time_run("quickstart", lab(["B210"] * 3) | {"rounds": 100}).round_seconds
    fixed = time_run("quickstart", lab(["B210"] * 3, lead=0.25) | {"rounds": 6}).round_seconds
    return "Quickstart rounds with two devices", f"{1 / fitted:.1f} a second", f"{1 / fixed:.1f} with `lead: 0.25`"


def receive_windows(keys):
    """On one core: the samples that a second of it receives and demodulates, and the windows that lost any."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    process.take_over()
    scenario = loading.load(keys)
    radio = scenario.radio.open("server", scenario, None)
    receiver = Receiver(radio)
    samples = 0
    spoiled = 0
    started = time.process_time()
    for round_ in range(1, WINDOWS + 1):
        start = radio.now() + round(0.003 * FASTEST_RATE)
        frame = Frame(scenario, Window(round_, 0, "payload", start, (0,), 1, 192 * WINDOW_SYMBOLS))
        radio.listen(frame.window, start, frame.length)
        receiver.receive_payload(ResourceMapper(frame))
        samples += frame.length
        if radio.flush().spoiled:
            spoiled += 1
    seconds = time.process_time() - started
    radio.close()
    return samples / seconds, spoiled


def receiver_rate():
    keys = lab(["B210"] * 2, FASTEST_RATE)
    with (
        loading.load(keys).radio.environment() as variables,
        mock.patch.dict(os.environ, variables),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), add_to_path, (variables,)) as pool,
    ):
        rate, spoiled = pool.submit(receive_windows, keys).result()
    job = "Receiving at 30.72 MS/s and demodulating, on one core with the driver"
    return job, rate_text(rate), f"{spoiled} of {WINDOWS} windows lost samples"


def add_to_path(variables):
    """A spawned process takes its parent's import path, and not PYTHONPATH."""
    sys.path += variables.get("PYTHONPATH", "").split(os.pathsep)


def training():
    benches = {model: [model] * 4 for model in MODELS} | {"All four": ["bladeRF", "B210", "X310", "LimeSDR"]}

    def accuracies(keys, in_process):
        runs = [time_run("quickstart", keys | {"scheme": scheme}, in_process) for scheme in ("reed", "blind")]
        return " / ".join(f"{100 * run.summary['accuracy']:.1f}" for run in runs)

    emulated = accuracies({"devices": 3}, in_process=True)
    for name, models in benches.items():
        measured = accuracies(lab(models), in_process=False)
        yield f"{name}: accuracy of `reed` / `blind`, three devices", f"{measured}%", f"{emulated}% in the emulator"


def inversion():
    keys = {"task": {"kind": "vectors", "length": 2000}, "scheme": "inversion", "rounds": 30}
    channel = {"kind": "awgn", "snr_db": BENCH_SNR_DB}
    emulated = error_db(time_run(keys | {"devices": 3, "csi": "estimated", "channel": channel}, in_process=True))
    for latency in (0, 92.4, 200):
        bench = {"latency": latency, "multipath": False}
        measured = error_db(time_run(keys | lab(list(MODELS), clock="external", bench=bench)))
        job = f"`inversion` on a shared reference, latency {latency:g}: nmse"
        yield job, f"{measured:.1f} dB", f"{emulated:.1f} dB in the emulator"


def long_updates():
    keys = {
        "csi": "estimated",
        "channel": {"kind": "tdl", "speed": 1.4},
        "impairments": {"cfo_ppm": 20, "clock_ppm": 20},
    }
    for scheme in ("inversion", "blind", "reed"):
        short, long = (
            time_run(keys, {"scheme": scheme, "task": {"kind": "vectors", "length": length}, "rounds": rounds}, True)
            for length, rounds in ((2000, 300), (1_000_000, 4))
        )
        segments = f"segments: {long.summary['segments']:.0f}; {duration_text(long.round_seconds)} a round"
        job = f"Emulator, `{scheme}`, 1,000,000 values: nmse"
        yield job, f"{error_db(long):.1f} dB ({segments})", f"{error_db(short):.1f} dB for 2,000"


def rows():
    yield round_rate()
    yield receiver_rate()
    yield from training()
    yield from inversion()
    yield from long_updates()
