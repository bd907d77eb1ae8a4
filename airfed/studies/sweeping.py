"""A grid of runs over paired seeds, gathered in one tidy table."""

import hashlib
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airfed.core.errors import InputError
from airfed.orchestrator import inputs, loading, running
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.scenario import Scenario
from airfed.phy.schemes.base import Progress
from airfed.results import csv_files, storage, writer
from airfed.results.result import Point, Result, Sweep
from airfed.studies import workers

MOST_POINTS = 100_000


@dataclass
class RunSpec:
    """A run to make: its labels in the table, and the changes to a scenario that give it."""

    labels: dict[str, Any]
    scenario: loading.Source
    overrides: dict[str, Any] = field(default_factory=dict)


def sweep(
    scenario: loading.Source,
    vary: Mapping[str, Sequence[Any]],
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: int = 1,
    out: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    report: bool = True,
    progress: Progress = running.quiet,
) -> Sweep:
    """Run every combination of the values in ``vary`` with each of ``seeds`` seeds, from the scenario's own on.

    Calling it again goes on where it stopped. A point that fails is recorded, and the others still run.
    """
    vary = {key.lower(): [v.item() if hasattr(v, "item") else v for v in values] for key, values in vary.items()}
    for key, values in vary.items():
        if not values or len({_digest(value) for value in values}) < len(values):
            raise InputError(f"--vary {key}: give one or more values, each only once")
    if "seed" in vary:
        raise InputError("--vary seed: use --seeds, which gives every point the same ones")
    grid = list(itertools.islice(itertools.product(*vary.values()), MOST_POINTS + 1))
    if not 1 <= len(grid) * seeds <= MOST_POINTS:
        raise InputError(f"a sweep takes from 1 to {MOST_POINTS:,} runs; change --vary or --seeds")
    specs = []
    for combination in grid:
        labels = dict(zip(vary, combination, strict=True))
        first = loading.load(scenario, {**(overrides or {}), **labels}).seed
        specs += [RunSpec(labels, scenario, {**(overrides or {}), **labels, "seed": first + n}) for n in range(seeds)]
    # Another grid, scenario or version of the code gets another folder, and the same one resumes.
    firsts = [loading.load(scenario, spec.overrides) for spec in specs[::seeds]]
    identity = [vary, firsts[0].model_dump(), inputs.own_digests()]
    identity += [inputs.digests(first, written=False) for first in firsts]
    default = f"{loading.name_of(scenario)}-sweep-{_digest(identity)}"
    done = run_specs(specs, Path(out or Path("results", default)), scheduler, workers, progress)
    if report:
        from airfed.results.report import report as write_report

        write_report(done.folder)
    return done


def run_specs(specs: list[RunSpec], folder: Path, scheduler: str | None, count: int | None, progress: Progress) -> Sweep:
    """Run what has not finished, and write ``sweep.json`` and ``sweep.csv``. Wishes that are alike share a run."""
    if folder.is_dir() and not (folder / "sweep.json").exists() and any(p.name[0] != "." for p in folder.iterdir()):
        raise InputError(f"{folder} is not empty and holds no sweep; choose another --out")
    points, scenarios = [], dict[str, Scenario]()
    for spec in specs:
        name = f"points/{_digest([loading.name_of(spec.scenario), spec.overrides])}"
        scenarios[name] = loaded = loading.load(spec.scenario, {"expect": {}} | spec.overrides)
        writer.check_folder(folder / name, loaded, resume=True)
        points.append(Point(spec.labels, loaded.seed, name))
    if (folder / "sweep.json").exists() and {point.folder for point in Sweep(folder).points} - set(scenarios):
        raise InputError(f"{folder} holds another sweep; choose another --out, or only add values and seeds")
    todo = [name for name, loaded in scenarios.items() if not running.finished(folder / name, loaded)]
    _refuse_if_hopeless([scenarios[name] for name in todo] if len(todo) == len(scenarios) else [])

    folder, errors = folder.resolve(), dict.fromkeys(todo, "not run")
    with writer.locked(folder):
        try:
            _write(folder, points, errors)
            jobs = [(scenarios[name].model_dump(mode="json"), str(folder / name)) for name in todo]
            progress("Runs", len(scenarios) - len(todo), len(scenarios))
            for done, (index, error) in enumerate(
                workers.run_all(jobs, scheduler, count), len(scenarios) - len(todo) + 1
            ):
                errors[todo[index]] = error
                progress("Runs", done, len(scenarios))
        finally:
            _write(folder, points, errors)
    return Sweep(folder)


def _refuse_if_hopeless(scenarios: list[Scenario]) -> None:
    """Some combinations in a grid may be refused. If all are, the input is at fault."""
    refusals = []
    for scenario in scenarios:
        try:
            with running.computing():
                Experiment.of(scenario, in_process=True)
            return
        except InputError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]


def _write(folder: Path, points: list[Point], errors: dict[str, str]) -> None:
    rows: list[dict[str, Any]] = []
    for point in points:
        point.error = errors.get(point.folder, "")
        labels = {
            key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in point.labels.items()
        }
        head = labels | {"seed": point.seed, "status": "failed" if point.error else "finished", "error": point.error}
        metrics = {} if point.error else Result(folder / point.folder).metrics
        values = zip(*(column.tolist() for column in metrics.values()), strict=True)
        rows += [
            head | {n: int(v) if v.is_integer() and abs(v) < 2**53 else v for n, v in zip(metrics, row, strict=True)}
            for row in values
        ] or [head]
    columns = list(dict.fromkeys(name for row in rows for name in row))
    Sweep.write(folder, points)
    storage.replace(
        folder / "sweep.csv", csv_files.lines([columns, *([row.get(name, "") for name in columns] for row in rows)])
    )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]
