"""Reading the folder of a run."""

import json
import math
import os
import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from airfed.core.errors import InputError
from airfed.core.yaml_text import parse
from airfed.results import csv_files
from airfed.results.summary import mean

if TYPE_CHECKING:  # These take seconds to import, and a figure or a table needs none of them.
    import pandas
    from torch import Tensor

    from airfed.results.records import Verdict

FORMAT = 1
PLAINER = {"mse_scheduled": "mse", "exchanges": "segments"}
"""Metrics that most runs have equal to another."""
TOTALS = {cost: f"total_{cost}" for cost in ("airtime", "energy", "joules", "latency")}
"""For each cost of a round, the name of what has been spent by the round's end."""
CUMULATIVE = ("round", "time", *TOTALS.values())
"""The columns that only grow."""
VALUE_ERRORS = ("mse", "mse_sem", "nmse", "mse_scheduled")
SHOWN_ERRORS = ("sign_errors", "mse", "nmse")
FIRST_TASK_COLUMNS = ("accuracy", "loss")
"""The only ones that a task had in release 0.1.0, whose ``run.json`` does not name them."""


class Result:
    """A run's folder. Its files are read when they are first asked for. It shows itself in a notebook."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        """As an absolute path."""
        self.described = read_description(self.folder / "run.json")
        """The contents of ``run.json``."""

    def __repr__(self) -> str:
        return f"Result({str(self.folder)!r}, {self.status}, {self.summary['rounds']} rounds)"

    def _repr_html_(self) -> str:
        from airfed.results.figures.notebook import run_view

        metrics = [name for name in (*self.task_columns, *SHOWN_ERRORS, *TOTALS.values()) if self.has(name)]
        figures = {name: self.value(name) for name in metrics}
        scenario = self.scenario
        headline = f"{self.folder}: {scenario['scheme']['kind']} with {scenario['devices']} devices, {self.status}."
        return run_view(headline, figures, self.columns, self.trials)

    @property
    def status(self) -> str:
        """``finished``, ``failed``, ``interrupted``, or ``running``, which a killed run also keeps."""
        return self.described["status"]

    @property
    def summary(self) -> dict[str, float]:
        """The final value of each of the `task_columns`, and the mean over the rounds of every other metric.

        ``nmse`` is the total error over the total signal.
        """
        return self.described["summary"]

    def has(self, metric: str) -> bool:
        """Whether it has values of one of the `columns`. Errors of signs cannot stand beside errors of values."""
        if metric in VALUE_ERRORS and "sign_errors" in self.metrics:
            return False
        columns = self.metrics if metric in self.metrics else self.columns
        return metric in columns and bool(np.isfinite(columns[metric]).any())

    def shows(self, metric: str) -> bool:
        """Whether it `has` a metric that says more than a plainer one does."""
        metrics = self.metrics
        if not self.has(metric):
            return False
        if metric in PLAINER:
            return not np.array_equal(metrics[metric], metrics[PLAINER[metric]], equal_nan=True)
        return True

    @property
    def task_columns(self) -> list[str]:
        """The metrics that the task or a testbed's user gives, such as those of a test. The main one is first."""
        return [name for name in self.described.get("task_columns", FIRST_TASK_COLUMNS) if name in self.metrics]

    @property
    def own_columns(self) -> list[str]:
        """The metrics that the scheme declares. They stand between the task's and the costs."""
        names = list(self.metrics)
        between = names[names.index("participants") + 1 : names.index("energy")] if names else []
        return [name for name in between if name not in (*self.task_columns, "sign_errors")]

    @property
    def verdicts(self) -> "list[Verdict]":
        """One for each check in the scenario's ``expect``."""
        from airfed.results.records import Verdict

        return [Verdict(**verdict) for verdict in self.described.get("verdicts", ())]

    @property
    def passed(self) -> bool:
        """Whether the run finished and met all that its scenario expects."""
        return self.status == "finished" and all(verdict.passed for verdict in self.verdicts)

    @cached_property
    def scenario(self) -> dict[str, Any]:
        """Every key as plain data. Reading it runs none of the code that it names."""
        return parse((self.folder / "scenario.yaml").read_bytes(), str(self.folder / "scenario.yaml"))

    @property
    def trials(self) -> int:
        """How many independent copies of the run its metrics are averaged over."""
        return self._count("trials")

    @property
    def seed(self) -> int:
        """That of its scenario."""
        return self._count("seed")

    def _count(self, key: str) -> int:
        """A top-level whole number, or 1 if the run is older than the key. Parsing all keys would slow large sweeps."""
        line = re.search(rf"^{key}: (\d+)".encode(), (self.folder / "scenario.yaml").read_bytes(), re.MULTILINE)
        return int(line[1]) if line else 1

    @cached_property
    def metrics(self) -> dict[str, np.ndarray]:
        """Each column of ``metrics.csv``; a missing value is NaN."""
        return csv_files.read_metrics(self.folder / "metrics.csv")

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The `metrics`, and what has been spent so far as ``total_airtime``, ``total_energy`` and so on.

        The energy is `spent_energy`. The others are ``total_joules`` and ``total_latency``.
        """
        costs = self.metrics | {"energy": self.spent_energy} if self.metrics else {}
        return self.metrics | {total: costs[cost].cumsum() for cost, total in TOTALS.items() if cost in costs}

    def value(self, metric: str) -> float:
        """One of the `columns` over the whole run, or NaN if the run has none.

        It is the last value of a task's metric or of a total, and the mean over the rounds of any other.
        """
        if not self.has(metric):
            return math.nan
        if metric in CUMULATIVE or metric in self.task_columns:
            values = self.columns[metric]
            return float(values[np.isfinite(values)][-1])
        return mean(metric, [self.metrics])

    def to_frame(self) -> "pandas.DataFrame":
        """The `columns` as a pandas data frame, with a row for each round."""
        import pandas

        return pandas.DataFrame(self.columns).astype({"round": int} if self.metrics else {})

    @cached_property
    def events(self) -> list[dict[str, str]]:
        """The rows of ``events.csv``, each with its round, node, event and detail."""
        return csv_files.read_rows(self.folder / "events.csv")

    @property
    def estimates(self) -> np.ndarray:
        """For ``vectors``: ``[rounds, d]``."""
        return np.load(self.folder / "estimates.npy")

    @property
    def devices(self) -> np.ndarray:
        """``[rounds, devices, 3]``: payload energy, true link power and calibrated link power."""
        return np.load(self.folder / "devices.npy")

    @property
    def spent_energy(self) -> np.ndarray:
        """Each round's payload energy, averaged over all devices. ``energy`` counts only those that took part."""
        return self.metrics["energy"] * self.metrics["participants"] / self._count("devices")

    @property
    def model(self) -> "dict[str, Tensor]":
        """For ``learning``: the final model's tensors by name."""
        import safetensors.torch

        return safetensors.torch.load_file(self.folder / "model.safetensors")


def events_of(results: list[Result]) -> str:
    """What happened in some runs, and how often."""
    counts = Counter[str]()
    for result in results:
        counts.update(result.described["events"])
    return ", ".join(f"{event} ({count})" for event, count in counts.items())


def read_description(path: Path) -> dict[str, Any]:
    try:
        described = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path.parent} is not a result folder: it has no readable {path.name}") from error
    if not isinstance(described, dict):
        raise InputError(f"{path} is not one that airfed wrote")
    if described.get("format") != FORMAT:
        raise InputError(f"{path} has format {described.get('format')}, and this airfed reads {FORMAT}")
    return described
