"""Writing a result folder as the rounds end, and opening it again to resume."""

import contextlib
import itertools
import json
import math
import os
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.torch
import yaml
from torch import Tensor

from airfed.core.errors import InputError, RunError
from airfed.core.paths import write_atomically
from airfed.results import csv_files, storage, summary
from airfed.results.checkpoint import Checkpoint
from airfed.results.growing_array import FLOAT64, GrowingArray, as_npy
from airfed.results.records import DeviceFigures, Event, RoundRecord, SyncEstimates
from airfed.results.result import FORMAT
from airfed.results.saved_updates import SavedUpdates
from airfed.results.snapshot import SNAPSHOT_FILE

CHECKPOINT_SECONDS = 0.5
"""Rounds that are quicker than this share a checkpoint. Resuming plays them again, and keeps their rows."""
LIBRARIES = ("airfed", "torch", "sionna-no-rt", "numpy", "pyzmq")
SNAPSHOT_VALUES = 2000
SNAPSHOT_SECONDS = 2.0
"""How often the live page gets new samples."""


@dataclass(frozen=True)
class RunDescription:
    """What is known of a run before its first round."""

    keys: dict[str, Any]
    """The scenario's, as plain data."""
    inputs: dict[str, str]
    """The digest of each file that the results depend on."""
    columns: tuple[str, ...]
    final_columns: tuple[str, ...]
    """Those whose last value stands in the summary, and not their mean."""
    devices: int
    estimate_length: int | None
    """None if the estimates are not kept."""
    update_length: int | None
    """None if the updates are not kept."""


class ResultWriter:
    """A round has finished once its row is in ``metrics.csv``, which is written after its other files."""

    def __init__(self, folder: Path, run: RunDescription) -> None:
        self.folder = folder
        self.run = run
        self.save_scenario()
        (folder / "logs").mkdir(exist_ok=True)

        csv_files.add_later_columns(folder / "metrics.csv")
        self.rounds = csv_files.keep_rounds(folder / "metrics.csv", run.columns, math.inf)
        csv_files.keep_rounds(folder / "events.csv", ("round", *Event._fields), self.rounds)
        self.resumed_after = self.rounds
        self.checkpoint = Checkpoint.load(folder / "checkpoint.safetensors")
        if self.checkpoint.round > self.rounds:
            raise InputError(f"{folder / 'metrics.csv'} holds fewer rounds than its checkpoint; it has been changed")

        self.metrics = (folder / "metrics.csv").open("ab")
        self.events = (folder / "events.csv").open("ab")
        self.devices = GrowingArray(folder / "devices.npy", (run.devices, len(DeviceFigures._fields)), self.rounds)
        self.arrays = [self.devices]
        self.estimates = None
        if run.estimate_length:
            self.estimates = GrowingArray(folder / "estimates.npy", (run.estimate_length,), self.rounds)
            self.arrays.append(self.estimates)
        self.updates = None
        if run.update_length:
            self.updates = SavedUpdates(folder, run.keys, run.update_length, self.rounds)
            self.arrays += [self.updates.weights, self.updates.vectors]
        self.sync = self._open_sync() if (folder / "sync.npy").exists() else None

        self.saved_at = time.monotonic()
        self.snapshot_at = self.saved_at
        self.last_heard: RoundRecord | None = None
        self.describe("running")

    def _open_sync(self) -> GrowingArray:
        """The rounds that were played before the file was begun have NaN."""
        path = self.folder / "sync.npy"
        row_shape = (self.run.devices, len(SyncEstimates._fields))
        if not path.exists():
            write_atomically(path, as_npy(np.full((self.rounds, *row_shape), np.nan, FLOAT64)))
        array = GrowingArray(path, row_shape, self.rounds, FLOAT64)
        self.arrays.append(array)
        return array

    @property
    def files(self) -> list[IO[bytes]]:
        return [self.metrics, self.events, *(array.file for array in self.arrays)]

    def save_scenario(self, **changed: Any) -> None:
        text = yaml.safe_dump(self.run.keys | changed, sort_keys=False, allow_unicode=True)
        write_atomically(self.folder / "scenario.yaml", text.encode())

    def add(self, record: RoundRecord) -> None:
        if record.checkpoint.round > self.rounds:
            self._append(record)
        self.checkpoint = record.checkpoint
        if record.truth is not None:
            self.last_heard = record
        if not record.repeatable or time.monotonic() > self.saved_at + CHECKPOINT_SECONDS:
            self._save_checkpoint()
        if time.monotonic() > self.snapshot_at + SNAPSHOT_SECONDS:
            self._save_snapshot()

    def _append(self, record: RoundRecord) -> None:
        if unnamed := record.metrics.keys() - self.run.columns:
            raise RunError(f"the metrics {sorted(unnamed)} would be lost; name them in metrics/columns.py")
        round_ = record.checkpoint.round
        self.devices.append(list(itertools.chain.from_iterable(record.devices)))
        if self.estimates and record.estimate is not None:
            self.estimates.append(record.estimate.numpy())
        elif self.estimates:
            self.estimates.append(np.full(self.run.estimate_length or 0, np.nan))
        if self.updates and record.updates:
            self.updates.append(record.updates)
        if record.sync:
            self.sync = self.sync or self._open_sync()
            self.sync.append(record.sync)
        if record.response is not None:
            write_atomically(self.folder / "response.npy", as_npy(record.response.numpy()))
        if record.events:
            rows = ((round_, node, event, " ".join(detail.split())) for node, event, detail in record.events)
            self.events.write(csv_files.lines(rows))
            self.events.flush()
        self._write_row(record.metrics)
        self.rounds = round_

    def _write_row(self, metrics: dict[str, float]) -> None:
        self.last_row = csv_files.lines([[metrics.get(name, math.nan) for name in self.run.columns]])
        self.metrics.write(self.last_row)
        self.metrics.flush()

    def amend(self, metrics: dict[str, float]) -> None:
        """Replace the latest row. A metric that is new gets a column, and counts as one of the task's."""
        self.metrics.truncate(os.fstat(self.metrics.fileno()).st_size - len(self.last_row))
        if added := [name for name in metrics if name not in self.run.columns]:
            self._add_task_columns(added)
        self._write_row(metrics)
        if added:
            self.describe("running")

    def _add_task_columns(self, names: list[str]) -> None:
        run = self.run
        place = run.columns.index("participants") + 1 + len(run.final_columns)
        columns = (*run.columns[:place], *names, *run.columns[place:])
        self.run = replace(run, columns=columns, final_columns=(*run.final_columns, *names))
        csv_files.set_columns(self.folder / "metrics.csv", columns)
        self.metrics.close()
        self.metrics = (self.folder / "metrics.csv").open("ab")

    def _save_checkpoint(self) -> None:
        for file in self.files:
            os.fsync(file.fileno())
        self.checkpoint.save(self.folder / "checkpoint.safetensors")
        self.saved_at = time.monotonic()

    def close(self) -> None:
        """Keep exactly the finished rounds, and what the report shows of the last."""
        with contextlib.ExitStack() as closing:
            for file in self.files:
                closing.enter_context(file)
            self.metrics.flush()
            self.rounds = (self.folder / "metrics.csv").read_bytes().count(b"\n") - 1
            for array in self.arrays:
                array.cut(self.rounds)
            if self.checkpoint.round:
                self._save_checkpoint()
        self._save_snapshot()

    def _save_snapshot(self) -> None:
        record = self.last_heard
        if record is None:
            return
        assert record.estimate is not None and record.truth is not None
        step = math.ceil(len(record.truth) / SNAPSHOT_VALUES)
        snapshot = {
            "estimate": record.estimate[::step],
            "truth": record.truth[::step],
            "samples": record.samples,
            "noise_power": record.noise_power,
        }
        storage.save_state(self.folder / SNAPSHOT_FILE, snapshot)
        self.snapshot_at = time.monotonic()

    def save_model(self, tensors: dict[str, Tensor]) -> None:
        write_atomically(self.folder / "model.safetensors", safetensors.torch.save(tensors))

    def describe(self, status: str, **facts: Any) -> None:
        """Write ``run.json``."""
        columns = csv_files.read_columns(self.folder / "metrics.csv")
        events = csv_files.read_rows(self.folder / "events.csv")
        described = {
            "format": FORMAT,
            "status": status,
            "versions": library_versions(),
            "summary": summary.summarise(columns, final=self.run.final_columns),
            "task_columns": self.run.final_columns,
            "events": Counter(row["event"] for row in events),
            "resumed_after": self.resumed_after,
            "inputs": self.run.inputs,
            **facts,
        }
        write_atomically(self.folder / "run.json", json.dumps(described, indent=2).encode())


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}
