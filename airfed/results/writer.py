"""Writing a result folder as the rounds end, and opening it again to resume."""

import contextlib
import itertools
import json
import math
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import yaml

from airfed.core.errors import InputError
from airfed.orchestrator import inputs, loading
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.rounds import Outcome
from airfed.orchestrator.scenario import Scenario
from airfed.results import csv_files, storage, summary
from airfed.results.result import FORMAT, Result

CHECKPOINT_SECONDS = 0.5
"""Rounds that are quicker than this share a checkpoint. Resuming plays them again, and keeps their rows."""
LIBRARIES = ("airfed", "torch", "sionna-no-rt", "numpy", "pyzmq")
SHOWN_VALUES = 2000


def new_folder(name: str) -> Path:
    """A folder under ``results`` that no other run has."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (folder := Path("results", stem if number == 1 else f"{stem}-{number}")).mkdir(parents=True)
            return folder
        if not Path("results").is_dir():
            break
    raise InputError("results is not a folder; choose one with --out")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another run") from None
    except OSError as error:
        raise InputError(f"--out: cannot write to {folder}: {error.strerror}") from error
    with lock:
        yield


def discard(folder: Path) -> None:
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with contextlib.suppress(OSError):
        folder.rmdir()


def check_folder(folder: Path, scenario: Scenario, resume: bool) -> None:
    """Refuse to overwrite anything, and to resume what is not the same run."""
    if not folder.is_dir() or all(path.name in (".lock", ".scenario.yaml.draft") for path in folder.iterdir()):
        return
    if not (folder / "scenario.yaml").exists():
        raise InputError(f"{folder} is not empty and holds no run; choose another --out")
    if not resume:
        raise InputError(f"{folder} already holds a result; choose another --out, or add --resume")
    before, now = loading.load(folder / "scenario.yaml").model_dump(mode="json"), scenario.model_dump(mode="json")
    if now["rounds"] < before["rounds"]:
        raise InputError(f"rounds: {folder} was run for {before['rounds']}, and --resume can only add more")
    if change := _difference(before, now | {key: before[key] for key in ("rounds", "expect", "description")}):
        raise InputError(f"{change} in {folder}; --resume allows no change but more rounds")
    if not (folder / "run.json").exists() or not (result := Result(folder)).metrics:
        return  # No round has finished, so nothing can be stale.
    if name := inputs.changed(scenario, result.described.get("inputs", {})):
        raise InputError(f"{name} has changed since {folder} was run; restore it, or choose another --out")


def _difference(before: Any, now: Any, path: str = "") -> str:
    if isinstance(before, dict) and isinstance(now, dict):
        return next(
            filter(None, (_difference(before.get(key), now.get(key), f"{path}.{key}") for key in before | now)), ""
        )
    return "" if before == now else f"{path[1:]}: {now}, but it is {before}"


def _add_mean_square(path: Path) -> None:
    """Give a table of release 0.1.0 the last column that later ones have."""
    if not path.exists():
        return
    header, *rows = path.read_bytes().split(b"\n")[:-1]
    if rows and not header.endswith(b",mean_square"):
        cells = ["mean_square", *csv_files.read_metrics(path)["mean_square"].tolist()]
        lines = [line + csv_files.lines([["", cell]]) for line, cell in zip([header, *rows], cells, strict=True)]
        storage.replace(path, b"".join(lines))


class ResultWriter:
    """A round has finished once its row is in ``metrics.csv``, which is written after its other files."""

    def __init__(self, folder: Path, experiment: Experiment) -> None:
        scenario = experiment.scenario
        self.folder, self.experiment, self.columns = folder, experiment, scenario.columns
        storage.replace(
            folder / "scenario.yaml",
            yaml.safe_dump(scenario.model_dump(mode="json"), sort_keys=False, allow_unicode=True).encode(),
        )
        (folder / "logs").mkdir(exist_ok=True)
        self.inputs = inputs.digests(scenario)
        _add_mean_square(folder / "metrics.csv")
        self.rounds = self._keep("metrics.csv", self.columns, math.inf)
        self._keep("events.csv", ("round", "node", "event", "detail"), self.rounds)
        self.state = storage.load_state(folder / "checkpoint.safetensors")
        if self.state.get("round", 0) > self.rounds:
            raise InputError(f"{folder / 'metrics.csv'} holds fewer rounds than its checkpoint; it has been changed")
        self.metrics, self.events = ((folder / name).open("ab") for name in ("metrics.csv", "events.csv"))
        self.devices = storage.GrowingArray(folder / "devices.npy", (scenario.devices, 3), self.rounds)
        keeps = scenario.task.keeps_estimates
        self.estimates = (
            storage.GrowingArray(folder / "estimates.npy", (experiment.length,), self.rounds) if keeps else None
        )
        self.arrays = [array for array in (self.devices, self.estimates) if array]
        self.saved = time.monotonic()
        self.shown: Outcome | None = None
        self.describe("running")

    def _keep(self, name: str, header: tuple[str, ...], rounds: float) -> int:
        """Start a table, or cut one back to its whole rows of finished rounds. Gives how many it has."""
        path = self.folder / name
        kept = path.read_bytes().split(b"\n")[1:-1] if path.exists() else []
        try:
            kept = [line + b"\n" for line in kept if line.strip() and int(line.partition(b",")[0]) <= rounds]
        except ValueError as error:
            raise InputError(f"{path} has been changed: a row does not start with its round") from error
        storage.replace(path, csv_files.lines([header]) + b"".join(kept))
        return len(kept)

    def add(self, outcome: Outcome) -> None:
        round_ = outcome.state["round"]
        if round_ > self.rounds:
            self.devices.append(outcome.devices)
            if self.estimates:
                self.estimates.append(
                    np.full(self.experiment.length, np.nan) if outcome.estimate is None else outcome.estimate.numpy()
                )
            if outcome.events:
                self.events.write(
                    csv_files.lines(
                        (round_, node, event, " ".join(detail.split())) for node, event, detail in outcome.events
                    )
                )
                self.events.flush()
            self.metrics.write(csv_files.lines([[outcome.metrics.get(name, math.nan) for name in self.columns]]))
            self.metrics.flush()
            self.rounds = round_
        self.state, self.shown = outcome.state, outcome if outcome.truth is not None else self.shown
        # A round with a real fault, or on real radios, could not be played again.
        unique = self.experiment.scenario.live or any(
            e.event in ("lost", "late", "rejoined", "discarded an uplink") for e in outcome.events
        )
        if unique or time.monotonic() > self.saved + CHECKPOINT_SECONDS:
            self.checkpoint()

    def checkpoint(self) -> None:
        for file in (self.metrics, self.events, *(array.file for array in self.arrays)):
            os.fsync(file.fileno())
        storage.save_state(self.folder / "checkpoint.safetensors", self.state)
        self.saved = time.monotonic()

    def close(self) -> None:
        """Keep exactly the finished rounds, and what the report shows of the last."""
        with contextlib.ExitStack() as files:
            for file in (self.metrics, self.events, *(array.file for array in self.arrays)):
                files.enter_context(file)
            self.metrics.flush()
            self.rounds = (self.folder / "metrics.csv").read_bytes().count(b"\n") - 1
            for array in self.arrays:
                array.cut(self.rounds)
            if self.state:
                self.checkpoint()
        if (shown := self.shown) and shown.estimate is not None and shown.truth is not None:
            step = -(-len(shown.truth) // SHOWN_VALUES)
            glimpse = {"estimate": shown.estimate[::step], "truth": shown.truth[::step], "samples": shown.samples}
            storage.save_state(self.folder / "glimpse.safetensors", glimpse)

    def describe(self, status: str, **facts: Any) -> None:
        columns = csv_files.read_columns(self.folder / "metrics.csv")
        figures = summary.summarise(columns, final=self.experiment.scenario.task.columns)
        events = Counter(row["event"] for row in csv_files.read_rows(self.folder / "events.csv"))
        versions = {name: version(name) for name in LIBRARIES}
        described = {"format": FORMAT, "status": status, "versions": versions, "summary": figures, "events": events}
        storage.replace(
            self.folder / "run.json", json.dumps(described | {"inputs": self.inputs} | facts, indent=2).encode()
        )
