"""What `Testbed` adds to a round, and a round of FedAvg against Flower's simulation, which has no channel."""

import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import airfed
from benchmarks import flower_simulation
from benchmarks.timing import duration_text, time_run

HEADER = ("Job", "A round", "Baseline", "Its round", "Time ratio")
DEVICES = 10
UPDATES = [
    # Values, the tensors that a state dict has them in, and rounds
    (32, None, 200),
    (21_840, 8, 30),
    (270_000, 128, 5),
    (1_000_000, None, 2),
]
IMAGE_SHAPE = (1, 28, 28)
CLASSES = 10
MODEL_ROUNDS = {"mlp": 4, "cnn": 2}
TRAINING = {"lr": 0.05, "batch_size": 64}


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for sizes in UPDATES:
            yield overhead_row(Path(folder), "symbols", {"fidelity": "symbol"}, *sizes)
            yield overhead_row(Path(folder), "in-process", {}, *sizes)
        yield overhead_row(Path(folder), "12 processes", {}, *UPDATES[1], in_process=False)
        if find_spec("flwr") and find_spec("ray"):
            dataset = write_images(Path(folder, "images.npz"))
            yield from flower_rows(dataset, devices=10)
            yield from flower_rows(dataset, devices=100)


def row(job, seconds, baseline, baseline_seconds):
    return job, duration_text(seconds), baseline, duration_text(baseline_seconds), f"{seconds / baseline_seconds:.2f}"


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


def write_images(path):
    """As many as MNIST has. Each is its class's pattern in noise."""
    random = np.random.default_rng(0)
    patterns = random.standard_normal((CLASSES, *IMAGE_SHAPE), np.float32)
    arrays = {}
    for part, count in (("train", 60_000), ("test", 10_000)):
        labels = random.integers(CLASSES, size=count)
        arrays[f"x_{part}"] = patterns[labels] + random.standard_normal((count, *IMAGE_SHAPE), np.float32)
        arrays[f"y_{part}"] = labels
    np.savez(path, **arrays)
    return str(path)


def flower_rows(dataset, devices):
    """One epoch on each device and a test of the model. The first round is the warm-up."""
    tasks = [{"dataset": dataset, "model": model} for model in MODEL_ROUNDS]
    jobs = [{"rounds": MODEL_ROUNDS[task["model"]], "config": task | TRAINING} for task in tasks]
    for task, rounds in zip(tasks, flower_simulation.simulate(devices, jobs), strict=True):
        flower = np.median(np.diff([round_["time"] for round_ in rounds[1:]]))
        keys = {"devices": devices, "rounds": MODEL_ROUNDS[task["model"]], "task": task | {"algorithm": TRAINING}}
        ours = time_run(keys)
        job = f"FedAvg with REED's waveforms: `{task['model']}`, 60,000 images, {devices} devices"
        yield row(job, ours.round_seconds, "Flower's simulation", flower)
