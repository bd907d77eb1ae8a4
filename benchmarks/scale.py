"""How time and memory grow."""

import time

import psutil

from benchmarks.channel import TDL
from benchmarks.timing import duration, round_seconds

HEADER = ("Job", "Measured")


def proportional_megabytes():
    me = psutil.Process()
    return sum(process.memory_full_info().pss for process in (me, *me.children(recursive=True))) / 1e6


def peak_megabytes(folder, node):
    pid = (folder / "logs" / f"{node}.log").read_text().split()[1]
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3


def vectors(devices, length, rounds):
    return {"devices": devices, "rounds": rounds, "task": {"kind": "vectors", "length": length}}


def rows():
    seen, started = [], time.perf_counter()
    round_seconds(
        "quickstart",
        {"devices": 100, "rounds": 2},
        watch=lambda *_: seen.append((time.perf_counter() - started, proportional_megabytes())),
    )
    yield "100 device processes, learning: from the call to the end of round 1", duration(seen[0][0])
    yield "Their proportional set size, with all other processes", f"{seen[1][1] / 1e3:.2f} GB"
    for name, small, large, more in (
        ("devices, 100 to 1,000, with 1,000 values", vectors(100, 1000, 12), vectors(1000, 1000, 6), {"processes": 2}),
        (
            "devices, 10 to 100, each a process, with 20,000 values",
            vectors(10, 20_000, 30),
            vectors(100, 20_000, 10),
            {},
        ),
        ("values, 100,000 to 1,000,000", vectors(10, 10**5, 15), vectors(10, 10**6, 5), {}),
    ):
        before, after = (round_seconds(keys, more)[0] for keys in (small, large))
        yield f"Ten times the {name}", f"{duration(before)} to {duration(after)} a round: {after / before:.1f} times"
    sizes = []
    round_seconds(
        vectors(4, 32, 5000),
        watch=lambda outcome, _: outcome.metrics["round"] in (500, 5000) and sizes.append(proportional_megabytes()),
    )
    yield "Memory of all processes at rounds 500 and 5,000", f"{sizes[0]:.0f} MB and {sizes[1]:.0f} MB"
    for length in (10**5, 10**7):
        peaks = []
        round_seconds(
            vectors(10, length, 1) | TDL,
            watch=lambda _, folder, peaks=peaks: peaks.append(peak_megabytes(folder, "emulator")),
        )
        yield f"The emulator's peak resident memory: {length:,} values from 10 devices", f"{peaks[0]:.0f} MB"
