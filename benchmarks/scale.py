"""How time and memory grow."""

import time

import psutil

from benchmarks.jobs import TDL, vectors
from benchmarks.timing import duration_text, time_run

HEADER = ("Job", "Measured")


def rows():
    yield from many_process_rows()
    yield growth_row(
        "devices, 100 to 1,000, with 1,000 values",
        small=vectors(devices=100, length=1000, rounds=12),
        large=vectors(devices=1000, length=1000, rounds=6),
        overrides={"processes": 2},
    )
    yield growth_row(
        "devices, 10 to 100, each a process, with 20,000 values",
        small=vectors(devices=10, length=20_000, rounds=30),
        large=vectors(devices=100, length=20_000, rounds=10),
        overrides={"processes": 100},
    )
    yield growth_row(
        "values, 100,000 to 1,000,000",
        small=vectors(devices=10, length=10**5, rounds=15),
        large=vectors(devices=10, length=10**6, rounds=5),
    )
    yield long_run_row()
    for length in (10**5, 10**7):
        yield emulator_memory_row(length)


def proportional_megabytes():
    """Of this process and all below it. A shared page is counted only once."""
    orchestrator = psutil.Process()
    processes = [orchestrator, *orchestrator.children(recursive=True)]
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def peak_megabytes(folder, node):
    pid = (folder / "logs" / f"{node}.log").read_text().split()[1]  # A node's log starts with "pid 1234".
    with open(f"/proc/{pid}/status") as status:
        peak_line = next(line for line in status if line.startswith("VmHWM"))
    _, kilobytes, _ = peak_line.split()
    return int(kilobytes) / 1e3


def many_process_rows():
    elapsed = []
    megabytes = []
    started = time.perf_counter()

    def after_round(record, folder):
        elapsed.append(time.perf_counter() - started)
        megabytes.append(proportional_megabytes())

    time_run("quickstart", {"devices": 100, "processes": 100, "rounds": 2}, after_round=after_round)
    yield "100 device processes, learning: from the call to the end of round 1", duration_text(elapsed[0])
    yield "Their proportional set size, with all other processes", f"{megabytes[-1] / 1e3:.2f} GB"


def growth_row(what, small, large, overrides=None):
    before = time_run(small, overrides).round_seconds
    after = time_run(large, overrides).round_seconds
    measured = f"{duration_text(before)} to {duration_text(after)} a round: {after / before:.1f} times"
    return f"Ten times the {what}", measured


def long_run_row():
    megabytes = []

    def after_round(record, folder):
        if record.metrics["round"] in (500, 5000):
            megabytes.append(proportional_megabytes())

    time_run(vectors(devices=4, length=32, rounds=5000), after_round=after_round)
    early, late = megabytes
    return "Memory of all processes at rounds 500 and 5,000", f"{early:.0f} MB and {late:.0f} MB"


def emulator_memory_row(length):
    peaks = []

    def after_round(record, folder):
        peaks.append(peak_megabytes(folder, "emulator"))

    time_run(vectors(devices=10, length=length, rounds=1) | TDL, after_round=after_round)
    return f"The emulator's peak resident memory: {length:,} values from 10 devices", f"{peaks[0]:.0f} MB"
