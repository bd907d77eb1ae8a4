"""A grid of runs over paired seeds, gathered in one tidy table."""

import hashlib
import importlib.util
import json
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
from airfed.results.comparison.levels import Levels, read_levels
from airfed.results.comparison.sheets import COMPARISON_FOLDER
from airfed.results.figures.groups import CASE
from airfed.results.sweep import Point, Sweep, write_sweep
from airfed.studies.sweep_plan import GridPoint, Plan, plan_of
from airfed.studies.workers import NOT_RUN, Done, Job, run_here


@dataclass
class RunSpec:
    """A run to make: its labels in the table, and the changes to a scenario that give it."""

    labels: dict[str, Any]
    scenario: loading.Source
    overrides: dict[str, Any] = field(default_factory=dict)


def sweep(
    scenario: loading.Source,
    vary: Mapping[str, Sequence[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    cases: Mapping[str, Mapping[str, Any]] | None = None,
    seeds: int | None = None,
    reach: Levels | None = None,
    out: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    report: bool = True,
    progress: Progress = quiet,
) -> Sweep:
    """Run each case with every combination of some keys' values, all with the same seeds, and compare them.

    Calling it again goes on where it stopped. A point that fails is recorded, and the others still run.

    Args:
        scenario: A file, a built-in name or a dictionary of keys. Beside a scenario's keys it may have ``cases``,
            ``vary``, ``seeds`` and ``reach``, which the arguments of those names add to or replace.
        vary: The values that each key path takes: ``{"channel.snr_db": [0, 10]}``.
        overrides: Values by key path, for all points.
        cases: For each name, the values that it sets by key path: ``{"Noncoherent": {"scheme": "reed"}}``.
        seeds: How many each point gets, from the scenario's own on; by default one.
        reach: The levels whose costs are reported, as `compare` takes them.
        out: The sweep's folder; by default one under ``results`` that the same call finds again.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        workers: Runs at a time on this machine; by default one per core.
        report: Write ``report.html``.
        progress: Called with what is being done, the steps done and their total.

    Raises:
        InputError: The grid cannot be used, or none of its points can.
    """
    plan = plan_of(scenario, cases, vary, seeds, reach)
    specs = []
    first_runs = []
    for point in plan.points(overrides or {}):
        first_runs.append(_load(point))
        first_seed = first_runs[-1].seed
        for seed in range(first_seed, first_seed + plan.seeds):
            specs.append(RunSpec(point.labels, point.scenario, point.changes | {"seed": seed}))
    task_columns = list(dict.fromkeys(name for run in first_runs for name in run.task.columns))
    levels = [str(level) for level in read_levels(plan.reach or (), task_columns)]
    folder = Path(out) if out else _default_folder(loading.name_of(scenario), plan, first_runs)
    done = run_specs(specs, folder, scheduler, workers, progress, levels)
    done.comparison.save(done.folder / COMPARISON_FOLDER)
    if report:
        from airfed.results.report import report as write_report

        write_report(done.folder)
    return done


def _load(point: GridPoint) -> Scenario:
    try:
        return loading.load(point.scenario, point.changes)
    except InputError as error:
        if CASE in point.labels:
            raise InputError(f"in the case {point.labels[CASE]}, {error}") from error
        raise


def _default_folder(name: str, plan: Plan, first_runs: list[Scenario]) -> Path:
    """Another grid, scenario or version of the code gets another folder, and the same one resumes."""
    identity = [plan.vary, list(plan.cases.values()), inputs.own_digests()]
    identity += [[scenario.model_dump(), inputs.digests(scenario, written=False)] for scenario in first_runs]
    return Path("results", f"{name}-sweep-{_digest(identity)}")


def run_specs(
    specs: list[RunSpec],
    folder: Path,
    scheduler: str | None,
    workers: int | None,
    progress: Progress,
    reach: Sequence[str] = (),
) -> Sweep:
    """Run what has not finished, and write ``sweep.json`` and ``sweep.csv``. Specs that are alike share a run."""
    is_sweep = (folder / "sweep.json").exists()
    if folder.is_dir() and not is_sweep and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty and holds no sweep; choose another --out")
    points = []
    scenarios: dict[str, Scenario] = {}
    first_seeds: dict[str, Path] = {}
    for spec in specs:
        name = f"points/{_digest([loading.name_of(spec.scenario), spec.overrides])}"
        first_seed = first_seeds.setdefault(repr(spec.labels), folder / name)  # Added seeds must mean what it does.
        scenarios[name] = resuming.as_stored(first_seed, loading.load(spec.scenario, {"expect": {}} | spec.overrides))
        resuming.check_folder(folder / name, scenarios[name], resume=True)
        points.append(Point(spec.labels, scenarios[name].seed, name))
    if is_sweep and any(point.folder not in scenarios for point in Sweep(folder).points):
        raise InputError(f"{folder} holds another sweep; choose another --out, or only add cases, values and seeds")
    unfinished = [name for name, scenario in scenarios.items() if not resuming.is_finished(folder / name, scenario)]
    if len(unfinished) == len(scenarios):
        _refuse_if_hopeless(list(scenarios.values()))

    folder = folder.resolve()
    jobs = [Job(scenarios[name].model_dump(mode="json"), str(folder / name)) for name in unfinished]
    errors = {job.folder: NOT_RUN for job in jobs}
    finished = len(scenarios) - len(jobs)
    with folders.locked(folder):
        try:
            _write(folder, points, errors, reach)
            progress("Runs", finished, len(scenarios))
            for done in _run(jobs, scheduler, workers):
                errors[done.job.folder] = done.error
                finished += 1
                progress("Runs", finished, len(scenarios))
        finally:
            _write(folder, points, errors, reach)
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


def _write(folder: Path, points: list[Point], errors: dict[str, str], reach: Sequence[str]) -> None:
    for point in points:
        point.error = errors.get(str(folder / point.folder), "")
    write_sweep(folder, points, reach)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]
