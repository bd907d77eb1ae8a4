"""One run, from its scenario to its result folder."""

import contextlib
import dataclasses
import os
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from airfed.core.errors import InputError, RunError
from airfed.nodes import roles
from airfed.orchestrator import loading
from airfed.orchestrator.cluster.base import Cluster, InProcess
from airfed.orchestrator.cluster.processes import Listen, ProcessCluster
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.rounds import Outcome, Rounds
from airfed.orchestrator.scenario import Scenario
from airfed.phy.schemes.base import Progress
from airfed.results import csv_files, storage, writer
from airfed.results.result import Result
from airfed.results.writer import ResultWriter

_torch_globals = threading.RLock()


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Compute in this process as a node would, and leave the caller's threads and random generator as they were."""
    with _torch_globals, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        roles.tune_process()
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def quiet(*_: object) -> None:
    """Show nothing."""


def run(
    scenario: loading.Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    in_process: bool = False,
    resume: bool = False,
    report: bool = True,
    listen: Listen | None = None,
    progress: Progress = quiet,
    on_round: Callable[[Outcome], None] = quiet,
) -> Result:
    """Run a scenario and write its result folder.

    Args:
        scenario: A file, a built-in name or a dictionary of keys.
        overrides: Values by key path, as with ``--set``: ``{"channel.snr_db": 0}``.
        out: The result folder; by default a new one under ``results``.
        in_process: Run all nodes in this process. The results are the same.
        resume: Go on with the run in ``out``.
        report: Write ``report.html``, which takes a few seconds.
        listen: Wait for nodes on other hosts.
        progress: Called with what is being done, the steps done and their total.
        on_round: Called with each finished round.

    Raises:
        InputError: The scenario or a file cannot be used.
        RunError: A node failed. The rounds that finished are kept.
    """
    if overrides and loading.is_built_in(scenario) and not any(key.lower().startswith("expect") for key in overrides):
        overrides = {**overrides, "expect": {}}  # What a built-in scenario expects holds only while it is unchanged.
    loaded = loading.load(scenario, overrides)
    if listen and in_process:
        raise InputError("--listen waits for other processes; leave out --in-process")
    if resume and out is None:
        out = loading.find(scenario).parent if isinstance(scenario, str | os.PathLike) else None
        if out is None or not (out / "run.json").exists():
            raise InputError("--resume needs the run's folder; give it with --out")
    if out is not None:
        writer.check_folder(Path(out), loaded, resume)
        if finished(Path(out), loaded):
            return _reported(Result(out), report and not Path(out, "report.html").exists())
    with computing():
        experiment = Experiment.of(loaded, in_process)
        saved = storage.load_state(Path(out) / "tables.safetensors") if out else {}
        experiment.prepare(saved, progress)
    folder = Path(out or writer.new_folder(loading.name_of(scenario))).resolve()
    with writer.locked(folder), computing():
        writer.check_folder(folder, loaded, resume)
        fresh = not (folder / "scenario.yaml").exists()
        try:
            _play(
                experiment,
                folder,
                lambda: connect(experiment, folder, listen, progress),
                progress,
                on_round,
            )
        except InputError:
            if (
                fresh and not Result(folder).summary["rounds"]
            ):  # A node or a socket refused, so there is nothing to keep.
                writer.discard(folder)
            raise
        except OSError as error:
            raise RunError(
                f"cannot write to {folder}: {error.strerror or error}. Once it can, go on with --resume"
            ) from error
    return _reported(Result(folder), report)


def finished(folder: Path, scenario: Scenario) -> bool:
    """Whether the folder holds all the scenario's rounds, judged by what it now expects."""
    if not (folder / "run.json").exists() or (result := Result(folder)).status != "finished":
        return False
    return (
        result.summary["rounds"] == scenario.rounds
        and result.scenario["expect"] == scenario.model_dump(mode="json")["expect"]
    )


def connect(experiment: Experiment, folder: Path, listen: Listen | None, progress: Progress) -> Cluster:
    return InProcess(experiment, folder) if experiment.in_process else ProcessCluster(experiment, folder, listen, progress)


def _play(
    experiment: Experiment,
    folder: Path,
    start: Callable[[], Cluster],
    progress: Progress,
    on_round: Callable[[Outcome], None],
) -> None:
    scenario, log = experiment.scenario, ResultWriter(folder, experiment)
    try:
        with contextlib.closing(log):
            if experiment.tables:
                storage.save_state(folder / "tables.safetensors", experiment.tables)
            with start() as cluster:
                rounds = Rounds(experiment, cluster, log.state)
                for number in range(log.state.get("round", 0) + 1, scenario.rounds + 1):
                    log.add(outcome := rounds.play(number))
                    on_round(outcome)
                    progress("Rounds", number, scenario.rounds)
        if (model := log.state["nodes"]["server"]["task"].get("model")) is not None:
            storage.replace(folder / "model.safetensors", safetensors.torch.save(scenario.task.export(scenario, model)))
        columns = csv_files.read_columns(folder / "metrics.csv")
        if not columns["participants"].any():
            raise RunError(f"no device was heard in any round; {folder / 'events.csv'} says why")
    except BaseException as error:
        with contextlib.suppress(OSError):  # A full disk must not hide the first error.
            log.describe("failed" if isinstance(error, Exception) else "interrupted", error=str(error))
        if log.rounds:
            error.add_note(f"{log.rounds} rounds are kept; go on with: airfed run {shlex.quote(str(folder))} --resume")
        raise
    verdicts = [
        verdict for metric, expectation in scenario.expect.items() for verdict in expectation.judge(metric, columns)
    ]
    (folder / "report.html").unlink(missing_ok=True)
    log.describe("finished", verdicts=[dataclasses.asdict(verdict) for verdict in verdicts])


def _reported(result: Result, wanted: bool) -> Result:
    if wanted:
        from airfed.results.report import report

        report(result.folder)
    return result
