"""A run's result folder, from claiming it to saying how the run has ended."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from airfed.core.errors import InputError, RunError
from airfed.core.paths import write_atomically
from airfed.orchestrator import inputs, resuming
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.scenario import Scenario
from airfed.results import csv_files, folders, storage
from airfed.results.result import Result
from airfed.results.writer import ResultWriter, RunDescription


@contextlib.contextmanager
def claimed(folder: Path, scenario: Scenario, resume: bool) -> Iterator[None]:
    """Have the folder to oneself. A new one is removed again if bad input ends the run before its first round."""
    with folders.locked(folder):
        resuming.check_folder(folder, scenario, resume)
        is_new = not (folder / "scenario.yaml").exists()
        try:
            yield
        except InputError:
            if is_new and not Result(folder).summary["rounds"]:  # A node or a socket refused.
                folders.discard(folder)
            raise


@contextlib.contextmanager
def writing(experiment: Experiment, folder: Path) -> Iterator[ResultWriter]:
    """The writer for the rounds. When the block ends, ``run.json`` gets the run's status and verdicts."""
    scenario = experiment.scenario
    writer = ResultWriter(folder, _description(experiment))
    try:
        with contextlib.closing(writer):
            if experiment.tables:
                storage.save_state(folder / "tables.safetensors", experiment.tables)
            yield writer
        verdicts = _verdicts(scenario, writer)
    except BaseException as error:
        _note_failure(scenario, writer, error)
        raise
    for outdated in ("report.html", "explain.csv"):
        (folder / outdated).unlink(missing_ok=True)
    writer.describe("finished", links=experiment.links, verdicts=verdicts, end=resuming.end_of(scenario))


def complete_last_row(writer: ResultWriter, metrics: dict[str, float]) -> None:
    """Fill its empty cells, once no more rounds are to come."""
    path = writer.folder / "metrics.csv"
    *earlier, last = path.read_text("utf-8").splitlines()
    cells = [cell or str(metrics.get(name, "")) for name, cell in zip(writer.run.columns, last.split(","), strict=True)]
    write_atomically(path, "\n".join([*earlier, ",".join(cells), ""]).encode())


def result_of(folder: Path, report: bool) -> Result:
    result = Result(folder)
    if report:
        from airfed.results.report import report as write_report

        write_report(result.folder)
    return result


def _description(experiment: Experiment) -> RunDescription:
    scenario = experiment.scenario
    return RunDescription(
        keys=scenario.model_dump(mode="json"),
        inputs=inputs.digests(scenario),
        columns=scenario.columns,
        final_columns=scenario.task.columns,
        devices=scenario.devices,
        estimate_length=experiment.length if scenario.task.keeps_estimates else None,
        update_length=experiment.length if scenario.save_updates else None,
    )


def _verdicts(scenario: Scenario, writer: ResultWriter) -> list[dict[str, Any]]:
    columns = csv_files.read_columns(writer.folder / "metrics.csv")
    if not columns["participants"].any():
        raise RunError(f"no device was heard in any round; {writer.folder / 'events.csv'} says why")
    if scenario.has_caller or scenario.budget:  # Only now is the number of rounds known, and a caller's metrics.
        scenario.check_expectations(writer.run.columns, writer.rounds)
    verdicts = []
    for metric, expectation in scenario.expect.items():
        verdicts += [dataclasses.asdict(verdict) for verdict in expectation.judge(metric, columns)]
    return verdicts


def _note_failure(scenario: Scenario, writer: ResultWriter, error: BaseException) -> None:
    with contextlib.suppress(OSError):  # A full disk must not hide the first error.
        writer.describe("failed" if isinstance(error, Exception) else "interrupted", error=str(error))
    if writer.rounds and scenario.has_caller:
        error.add_note(f"{writer.rounds} rounds are kept in {writer.folder}")
    elif writer.rounds:
        command = f"airfed run {shlex.quote(str(writer.folder))} --resume"
        error.add_note(f"{writer.rounds} rounds are kept; go on with: {command}")
