"""What `Testbed` adds to a round, and a round of FedAvg against Flower's simulation, which has no channel."""

import statistics
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import airfed
from benchmarks import flower_simulation
from benchmarks.bare_steps import BATCH_SIZE, CLASSES, IMAGE_SHAPE, bare_steps
from benchmarks.timing import duration_text, time_run

HEADER = ("Job", "A round", "Baseline", "Its round", "Time ratio", "Bare steps", "Their ratio")
DEVICES = 10
UPDATES = [
    # Values, the tensors that a state dict has them in, and rounds
    (32, None, 200),
    (21_840, 8, 30),
    (270_000, 128, 5),
    (1_000_000, None, 2),
]
JOBS = [
    # The model, the training images and the rounds
    ("mlp", 3000, 6),
    ("cnn", 3000, 4),
    ("mlp", 60_000, 4),
    ("cnn", 60_000, 2),
]
TRAINING = {"lr": 0.05, "batch_size": BATCH_SIZE}


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for sizes in UPDATES:
            yield overhead_row(Path(folder), "symbols", {"fidelity": "symbol"}, *sizes)
            yield overhead_row(Path(folder), "in-process", {}, *sizes)
        yield overhead_row(Path(folder), "12 processes", {}, *UPDATES[1], in_process=False)
        if find_spec("flwr") and find_spec("ray"):
            datasets = {images: write_images(Path(folder, f"{images}.npz"), images) for _, images, _ in JOBS}
            yield from flower_rows(datasets, devices=10)
            yield from flower_rows(datasets, devices=100)


def row(job, seconds, baseline, baseline_seconds, bare_seconds=None):
    """Both ratios are over the baseline's round."""
    compared = (duration_text(seconds), baseline, duration_text(baseline_seconds), f"{seconds / baseline_seconds:.2f}")
    bare = (duration_text(bare_seconds), f"{bare_seconds / baseline_seconds:.2f}") if bare_seconds else ("", "")
    return job, *compared, *bare


def overhead_row(folder, mode, keys, length, tensors, rounds, in_process=True):
    """Both write a result folder. They take turns, and the best turn of each counts."""
    values = torch.randn(DEVICES, length)
    np.save(folder / "values.npy", values.numpy())
    scenario = keys | {"rounds": rounds + 1, "task": {"kind": "vectors", "file": folder / "values.npy"}}
    updates = [state_dict(own, tensors) for own in values] if tensors else values
    runs = []
    calls = []
    for _ in range(2 if in_process else 1):
        runs.append(time_run(scenario, in_process=in_process).round_seconds)
        calls.append(aggregate_seconds(scenario, updates, in_process))
    form = f" in state dicts of {tensors}" if tensors else ""
    return row(f"`aggregate`, {mode}: {DEVICES} × {length:,} values{form}", min(calls), "`airfed run`", min(runs))


def state_dict(values, tensors):
    return {f"layer{number}.weight": part.clone() for number, part in enumerate(values.tensor_split(tensors))}


def aggregate_seconds(scenario, updates, in_process):
    round_ends = []
    with tempfile.TemporaryDirectory() as out, airfed.Testbed(scenario, None, in_process, out, report=False) as air:
        for _ in range(scenario["rounds"]):
            air.aggregate(updates)
            round_ends.append(time.perf_counter())
    return np.median(np.diff(round_ends))


def write_images(path, images):
    """With a sixth as many to test on, as MNIST has. Each is its class's pattern in noise."""
    random = np.random.default_rng(0)
    patterns = random.standard_normal((CLASSES, *IMAGE_SHAPE), np.float32)
    arrays = {}
    for part, count in (("train", images), ("test", images // 6)):
        labels = random.integers(CLASSES, size=count)
        arrays[f"x_{part}"] = patterns[labels] + random.standard_normal((count, *IMAGE_SHAPE), np.float32)
        arrays[f"y_{part}"] = labels
    np.savez(path, **arrays)
    return str(path)


def flower_rows(datasets, devices):
    """One epoch on each device and a test of the model. The first round is the warm-up."""
    tasks = [{"dataset": datasets[images], "model": model} for model, images, _ in JOBS]
    jobs = [{"rounds": rounds, "config": task | TRAINING} for task, (_, _, rounds) in zip(tasks, JOBS, strict=True)]
    simulated = flower_simulation.simulate(devices, jobs)
    for task, (model, images, rounds), records in zip(tasks, JOBS, simulated, strict=True):
        flower = np.median(np.diff([record["time"] for record in records[1:]]))
        ours = time_run({"devices": devices, "rounds": rounds, "task": task | {"algorithm": TRAINING}})
        with bare_steps(model, devices, images // devices) as time_bare_steps:
            bare = statistics.median(time_bare_steps() for _ in range(rounds + 1))
        job = f"FedAvg with REED's waveforms: `{model}`, {images:,} images, {devices} devices"
        yield row(job, ours.round_seconds, "Flower's simulation", flower, bare)
