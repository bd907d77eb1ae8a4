"""One run, from its scenario to its result folder."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from airfed.core import process
from airfed.core.errors import InputError, RunError
from airfed.core.progress import Progress, quiet
from airfed.orchestrator import loading, resuming
from airfed.orchestrator.budget import Spending
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.cluster.in_process import InProcessCluster
from airfed.orchestrator.cluster.listen import Listen
from airfed.orchestrator.cluster.processes import ProcessCluster
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.on_waveforms import OnWaveforms
from airfed.orchestrator.metrics import links
from airfed.orchestrator.rounds import Rounds
from airfed.orchestrator.scenario import Scenario
from airfed.orchestrator.symbols.deployment import Deployment
from airfed.orchestrator.symbols.on_symbols import OnSymbols
from airfed.orchestrator.symbols.trials import Trials
from airfed.orchestrator.writing import claimed, complete_last_row, result_of, writing
from airfed.results import csv_files, folders, storage
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import RoundRecord
from airfed.results.result import Result
from airfed.results.writer import ResultWriter
from airfed.tasks import guarded
from airfed.tasks.external import NEEDS_A_CALLER


@process.borrowed()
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
    on_start: Callable[[str], None] = quiet,
    on_round: Callable[[RoundRecord], None] = quiet,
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
        on_start: Called before the first round with a line on the links' SNRs, if those are known.
        on_round: Called with each finished round.

    Raises:
        InputError: The scenario or a file cannot be used.
        RunError: A node failed. The rounds that finished are kept.
    """
    loaded = loading.load(scenario, _without_stale_expectations(scenario, overrides))
    if loaded.has_caller:
        raise InputError(NEEDS_A_CALLER)
    check_listen(listen, loaded, in_process)
    if resume and out is None:
        out = _folder_of(scenario)
    if out is not None:
        loaded = resuming.as_stored(Path(out), loaded) if resume else loaded
        resuming.check_folder(Path(out), loaded, resume)
        if resuming.is_finished(Path(out), loaded):
            return result_of(Path(out), report=report and not Path(out, "report.html").exists())
    experiment = Experiment.of(loaded, in_process)
    experiment.prepare(storage.load_state(Path(out, "tables.safetensors")) if out else {}, progress)

    folder = Path(out or folders.new_folder(loading.name_of(scenario))).resolve()
    with claimed(folder, loaded, resume):
        try:
            _play(experiment, folder, listen, progress, on_start, on_round)
        except OSError as error:
            raise RunError(
                f"cannot write to {folder}: {error.strerror or error}. Once it can, go on with --resume"
            ) from error
    return result_of(folder, report)


def check_listen(listen: Listen | None, scenario: Scenario, in_process: bool) -> None:
    if listen and in_process:
        raise InputError("--listen waits for other processes; leave out --in-process")
    if listen and scenario.fidelity == "symbol":
        raise InputError("--listen waits for nodes, and fidelity: symbol has none; leave one of them out")


def _without_stale_expectations(source: loading.Source, overrides: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """What a built-in scenario expects holds only while it is unchanged."""
    overrides = overrides or {}
    states_its_own = any(key.lower().startswith("expect") for key in overrides)
    if overrides and loading.is_built_in(source) and not states_its_own:
        return {**overrides, "expect": {}}
    return overrides


def _folder_of(source: loading.Source) -> Path:
    """The result folder that a scenario was read from."""
    if isinstance(source, str | os.PathLike):
        folder = loading.find(source).parent
        if (folder / "run.json").exists():
            return folder
    raise InputError("--resume needs the run's folder; give it with --out")


def connect(experiment: Experiment, folder: Path, listen: Listen | None, progress: Progress) -> Cluster:
    """Bring the nodes up."""
    if experiment.in_process:
        return InProcessCluster(experiment, folder)
    return ProcessCluster(experiment, folder, listen, progress)


@contextlib.contextmanager
def open_rounds(
    experiment: Experiment, folder: Path, listen: Listen | None, progress: Progress, checkpoint: Checkpoint
) -> Iterator[Rounds | Trials]:
    """The round loop of the scenario's fidelity, with any nodes up."""
    scenario = experiment.scenario
    first_round = checkpoint.round + 1
    if scenario.fidelity == "symbol":
        deployment = Deployment(experiment)
        experiment.links = links.described(scenario, deployment.medium.link_powers)
        if scenario.trials > 1:
            yield Trials(deployment, progress)
        else:
            yield Rounds(scenario, OnSymbols(deployment, checkpoint), first_round)
        return
    with connect(experiment, folder, listen, progress) as cluster:
        link = OnWaveforms(experiment, cluster, checkpoint)
        survey = link.air.survey(0)
        experiment.links = links.described(scenario, torch.tensor(survey.link_powers) if survey else None)
        yield Rounds(scenario, link, first_round)


def _play(
    experiment: Experiment,
    folder: Path,
    listen: Listen | None,
    progress: Progress,
    on_start: Callable[[str], None],
    on_round: Callable[[RoundRecord], None],
) -> None:
    scenario = experiment.scenario
    with writing(experiment, folder) as writer:
        with open_rounds(experiment, folder, listen, progress, writer.checkpoint) as rounds:
            if experiment.links:
                on_start(experiment.links)
            spending = _spending(scenario, writer)
            for record in rounds.records():
                spending.add(record.metrics)
                if spending.is_over:
                    assert isinstance(rounds, Rounds)
                    _end_before(record, rounds, writer, spending)
                    break
                writer.add(record)
                on_round(record)
                progress("Rounds", record.checkpoint.round, spending.expected_rounds())
        if isinstance(rounds, Rounds) and rounds.link.model is not None:
            writer.save_model(guarded.export(scenario.task, scenario, rounds.link.model))


def _spending(scenario: Scenario, writer: ResultWriter) -> Spending:
    """With that of the rounds up to the checkpoint."""
    spending = Spending(scenario.budget, scenario.devices, scenario.rounds)
    if scenario.budget and writer.checkpoint.round:
        columns = csv_files.read_columns(writer.folder / "metrics.csv")
        spending.add({name: column[: writer.checkpoint.round] for name, column in columns.items()})
    return spending


def _end_before(too_much: RoundRecord, rounds: Rounds, writer: ResultWriter, spending: Spending) -> None:
    """Make the round before the one that has overspent the run's last, which the task may not have tested."""
    if too_much.checkpoint.round == 1:
        raise InputError(f"budget: the first round alone takes {spending}; raise it")
    complete_last_row(writer, rounds.link.end_at(writer.checkpoint))
