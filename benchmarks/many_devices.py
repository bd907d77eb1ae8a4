"""FedSGD with REED for thousands of devices: the `mlp` on Fashion-MNIST. A round includes testing the model."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from airfed.core import process
from benchmarks.timing import duration_text, time_run

HEADER = ("Job", "A round on symbols", "On waveforms, in-process", "Speed ratio", "Peak resident memory")
TASK = {"kind": "learning", "dataset": "fashion-mnist", "model": "mlp", "algorithm": "fedsgd"}


def rows():
    yield fidelity_row(devices=1000)
    yield memory_row(devices=10_000)


def round_seconds(devices, rounds, fidelity):
    keys = {"devices": devices, "rounds": rounds, "fidelity": fidelity, "task": TASK, "scheme": "reed"}
    return time_run(keys, in_process=True).round_seconds


def fidelity_row(devices):
    symbol = round_seconds(devices, rounds=4, fidelity="symbol")
    waveform = round_seconds(devices, rounds=4, fidelity="waveform")
    return f"{devices:,} devices", duration_text(symbol), duration_text(waveform), f"{waveform / symbol:.3g}", ""


def memory_row(devices):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=process.take_over) as fresh:
        seconds = fresh.submit(round_seconds, devices, rounds=2, fidelity="symbol").result()
        peak = fresh.submit(peak_bytes).result()
    return f"{devices:,} devices, in a fresh process", duration_text(seconds), "", "", f"{peak / 1e9:.2f} GB"


def peak_bytes():
    """Of this process alone. The figure from `getrusage` starts at that of its parent."""
    lines = Path("/proc/self/status").read_text().splitlines()
    peak_line = next(line for line in lines if line.startswith("VmHWM"))
    _, kibibytes, _ = peak_line.split()
    return 1024 * int(kibibytes)
