"""The parts of ``run.json`` and ``sweep.json`` that the page shows. `Result` and `Sweep` would import PyTorch."""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec

from airfed.results import liveness

TROUBLES = ("failed", "killed")


class DescribedRun(msgspec.Struct):
    format: Literal[1]
    status: str
    summary: dict[str, float]
    """It is complete only once the run has ended."""
    resumed_after: int = 0
    task_columns: tuple[str, ...] = ("accuracy", "loss")
    """Release 0.1.0 does not name them."""
    error: str = ""
    verdicts: list[dict[str, Any]] = []


class DescribedPoint(msgspec.Struct):
    labels: dict[str, Any]
    seed: int
    folder: str
    error: str


class DescribedSweep(msgspec.Struct):
    format: Literal[1]
    points: list[DescribedPoint]


def read_run(folder: Path) -> DescribedRun:
    """With the status ``killed`` for one whose process is gone."""
    is_gone = liveness.was_killed(folder)  # It is asked first, since a run says how it has ended and then goes.
    run = msgspec.convert(json.loads((folder / "run.json").read_bytes()), DescribedRun)
    if run.status == "running" and is_gone:
        run.status = "killed"
    return run


def read_sweep(path: Path) -> DescribedSweep:
    return msgspec.convert(json.loads(path.read_bytes()), DescribedSweep)
