"""A grid of runs over paired seeds, gathered in one tidy table."""

import hashlib
import importlib.util
import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airfed.core import process
from airfed.core.errors import InputError
from airfed.core.progress import Progress, quiet
from airfed.core.threads import cores
from airfed.orchestrator import inputs, loading, resuming
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.scenario import Scenario
from airfed.results import folders
from airfed.results.sweep import Point, Sweep, write_sweep
from airfed.studies.workers import NOT_RUN, Done, Job, run_here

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
    progress: Progress = quiet,
) -> Sweep:
    """Run every combination of some keys' values, each with the same seeds.

    Calling it again goes on where it stopped. A point that fails is recorded, and the others still run.

    Args:
        scenario: A file, a built-in name or a dictionary of keys.
        vary: The values that each key path takes: ``{"channel.snr_db": [0, 10]}``.
        overrides: Values by key path, for all points.
        seeds: How many each point gets, from the scenario's own on.
        out: The sweep's folder; by default one under ``results`` that the same call finds again.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        workers: Runs at a time on this machine; by default one per core.
        report: Write ``report.html``.
        progress: Called with what is being done, the steps done and their total.

    Raises:
        InputError: The grid cannot be used, or none of its points can.
    """
    if len({key.lower() for key in vary}) < len(vary):
        raise InputError("vary: a key is given twice, in different letter case; put all its values in one list")
    vary = {key.lower(): [_plain(value) for value in values] for key, values in vary.items()}
    _check_grid(vary, seeds)
    specs = []
    first_runs = []
    for combination in itertools.product(*vary.values()):
        labels = dict(zip(vary, combination, strict=True))
        changes = {**(overrides or {}), **labels}
        first_runs.append(loading.load(scenario, changes))
        first_seed = first_runs[-1].seed
        specs += [RunSpec(labels, scenario, changes | {"seed": seed}) for seed in range(first_seed, first_seed + seeds)]
    folder = Path(out) if out else _default_folder(loading.name_of(scenario), vary, first_runs)
    done = run_specs(specs, folder, scheduler, workers, progress)
    if report:
        from airfed.results.report import report as write_report

        write_report(done.folder)
    return done


def _plain(value: Any) -> Any:
    """Python's number or list in place of NumPy's number or array."""
    return value.tolist() if hasattr(value, "tolist") else value


def _check_grid(vary: Mapping[str, Sequence[Any]], seeds: int) -> None:
    for key, values in vary.items():
        if not values or any(first == second for first, second in itertools.combinations(values, 2)):
            raise InputError(f"--vary {key}: give one or more values, each only once")
    if "seed" in vary:
        raise InputError("--vary seed: use --seeds, which gives every point the same ones")
    if not 1 <= seeds * math.prod(map(len, vary.values())) <= MOST_POINTS:
        raise InputError(f"a sweep takes from 1 to {MOST_POINTS:,} runs; change --vary or --seeds")


def _default_folder(name: str, vary: Mapping[str, Sequence[Any]], first_runs: list[Scenario]) -> Path:
    """Another grid, scenario or version of the code gets another folder, and the same one resumes."""
    identity = [vary, first_runs[0].model_dump(), inputs.own_digests()]
    identity += [inputs.digests(scenario, written=False) for scenario in first_runs]
    return Path("results", f"{name}-sweep-{_digest(identity)}")


def run_specs(
    specs: list[RunSpec], folder: Path, scheduler: str | None, workers: int | None, progress: Progress
) -> Sweep:
    """Run what has not finished, and write ``sweep.json`` and ``sweep.csv``. Specs that are alike share a run."""
    is_sweep = (folder / "sweep.json").exists()
    if folder.is_dir() and not is_sweep and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty and holds no sweep; choose another --out")
    points = []
    scenarios: dict[str, Scenario] = {}
    for spec in specs:
        name = f"points/{_digest([loading.name_of(spec.scenario), spec.overrides])}"
        scenarios[name] = loading.load(spec.scenario, {"expect": {}} | spec.overrides)
        resuming.check_folder(folder / name, scenarios[name], resume=True)
        points.append(Point(spec.labels, scenarios[name].seed, name))
    if is_sweep and any(point.folder not in scenarios for point in Sweep(folder).points):
        raise InputError(f"{folder} holds another sweep; choose another --out, or only add values and seeds")
    unfinished = [name for name, scenario in scenarios.items() if not resuming.is_finished(folder / name, scenario)]
    if len(unfinished) == len(scenarios):
        _refuse_if_hopeless(list(scenarios.values()))

    folder = folder.resolve()
    jobs = [Job(scenarios[name].model_dump(mode="json"), str(folder / name)) for name in unfinished]
    errors = {job.folder: NOT_RUN for job in jobs}
    finished = len(scenarios) - len(jobs)
    with folders.locked(folder):
        try:
            _write(folder, points, errors)
            progress("Runs", finished, len(scenarios))
            for done in _run(jobs, scheduler, workers):
                errors[done.job.folder] = done.error
                finished += 1
                progress("Runs", finished, len(scenarios))
        finally:
            _write(folder, points, errors)
    return Sweep(folder)


def _run(jobs: list[Job], scheduler: str | None, workers: int | None) -> Iterator[Done]:
    if not scheduler:
        return run_here(jobs, workers or cores())
    if not importlib.util.find_spec("distributed"):
        raise InputError("--scheduler needs Dask; install airfed with its cluster extra")
    from airfed.studies.dask_workers import run_on_cluster

    return run_on_cluster(jobs, scheduler)


@process.borrowed()
def _refuse_if_hopeless(scenarios: list[Scenario]) -> None:
    """Some combinations in a grid may be refused. If all are, the input is at fault."""
    refusals = []
    for scenario in scenarios:
        try:
            Experiment.of(scenario, in_process=True)
            return
        except InputError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]


def _write(folder: Path, points: list[Point], errors: dict[str, str]) -> None:
    for point in points:
        point.error = errors.get(str(folder / point.folder), "")
    write_sweep(folder, points)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]
