"""A run that is played one round at a time, and stays open in between."""

import contextlib
import ctypes
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from airfed.core import process
from airfed.core.progress import Progress
from airfed.orchestrator import inputs, running
from airfed.orchestrator.cluster.listen import Listen
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.given import Given
from airfed.orchestrator.scenario import Scenario
from airfed.orchestrator.symbols.trials import Trials
from airfed.orchestrator.writing import claimed, result_of, writing
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import RoundRecord
from airfed.results.result import Result
from airfed.results.writer import ResultWriter
from airfed.testbed import lengthening


@dataclass
class Session:
    """It holds all that must be ended, and nothing of its `Testbed`, which can so be collected and end it."""

    in_process: bool
    out: Path | None
    report: bool
    listen: Listen | None
    progress: Progress
    round: int = 0
    """The latest."""
    writer: ResultWriter | None = None
    result: Result | None = None
    is_closed: bool = False
    may_draw: bool = True
    """Whether the next round may use the global generators. Once the nodes are up, only a user's code does."""
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    owner: int = field(default_factory=os.getpid)

    def open(self, scenario: Scenario) -> None:
        """Begin the folder, and bring the nodes up."""
        experiment = self.experiment = Experiment.of(scenario, self.in_process)
        experiment.prepare({}, self.progress)
        enter = self.cleanup.enter_context
        if self.out:
            folder = self.out
            enter(claimed(folder, scenario, resume=False))
            writer = self.writer = enter(writing(experiment, folder))
            self.cleanup.callback(lambda: writer.save_scenario(rounds=max(writer.rounds, 1)))
        else:
            folder = Path(tempfile.mkdtemp(prefix="airfed-"))
            self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            (folder / "logs").mkdir()
        rounds = enter(running.open_rounds(experiment, folder, self.listen, self.progress, Checkpoint()))
        assert not isinstance(rounds, Trials)
        self.rounds = rounds
        self.may_draw = _names_users_code(scenario)

    def lengthen(self, length: int) -> None:
        """Add values at the end of the devices' vectors. The link goes on as it was."""
        experiment = self.experiment
        task = experiment.scenario.task.model_copy(update={"length": length})
        longer = Experiment.of(experiment.scenario.model_copy(update={"task": task}), self.in_process)
        longer.prepare(experiment.tables, self.progress)
        experiment.length = length
        experiment.shape = longer.shape
        lengthening.of_link(self.rounds.link, experiment)
        if self.writer:
            lengthening.of_folder(self.writer, longer.scenario, length)

    def play(self, given: Given) -> RoundRecord:
        self.round += 1
        record = self.rounds.play(self.round, given)
        if self.writer:
            self.writer.add(record)
        return record

    @process.borrowed()
    def close(self, error: BaseException | None = None) -> None:
        """End the nodes and finish the folder, which says if an ``error`` has ended the run."""
        if self.is_closed:
            return
        self.is_closed = True
        if os.getpid() != self.owner:
            # A fork, such as a data loader's worker, must not even free its copy: that would end its parent's run.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
            return
        if error:
            self.cleanup.__exit__(type(error), error, error.__traceback__)
        else:
            self.cleanup.close()
        if self.writer and self.writer.rounds:
            self.result = result_of(self.writer.folder, report=self.report and not error)


def _names_users_code(scenario: Scenario) -> bool:
    parts = (scenario.scheme, scenario.attack, scenario.channel, scenario.radio)
    return any(type(part) not in part.kinds.values() for part in parts if part) or bool(inputs.digests(scenario))
