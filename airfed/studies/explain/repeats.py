"""Playing some of a run's rounds again, with some causes of its error removed."""

import contextlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from airfed.core.progress import quiet
from airfed.core.validation import validate
from airfed.orchestrator import running
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.layering import merge, nested
from airfed.orchestrator.rounds import Rounds
from airfed.orchestrator.scenario import Scenario
from airfed.orchestrator.symbols.trials import Trials
from airfed.phy.cause import Cause
from airfed.phy.channels.medium import Medium
from airfed.results import storage
from airfed.results.checkpoint import Checkpoint
from airfed.studies.explain.past_run import PastRun

NOT_REPEATED = ("expect", "budget", "record", "save_updates", "processes", "downlink")
"""An analog downlink changes the updates, and not how well they are aggregated."""


class Measured(NamedTuple):
    error: float
    """The mean of the run's `PastRun.metric`."""
    mean_square: float
    """Of the true aggregate."""

    @classmethod
    def over(cls, rounds: Mapping[int, "Measured"], shares: Mapping[int, float]) -> "Measured":
        """That of the run, from some rounds and the shares of it that they stand for."""
        return cls(
            error=sum(share * rounds[number].error for number, share in shares.items()),
            mean_square=sum(share * rounds[number].mean_square for number, share in shares.items()),
        )


class Repeats(ABC):
    shares: dict[int, float]
    """The rounds that are repeated, each with the share of the run that it stands for."""
    values: int
    """How many are aggregated in one repeat."""
    caveat = ""
    """How the repeats differ from the run, in a sentence."""
    medium: Medium
    """The channel of the latest repeat."""

    def __init__(self, run: PastRun) -> None:
        self.run = run
        self.keys = run.scenario.model_dump(mode="json", exclude=set(NOT_REPEATED))
        self.tables = storage.load_state(run.result.folder / "tables.safetensors")

    @abstractmethod
    def play(self, removed: Sequence[Cause]) -> Measured:
        """The first call must remove nothing."""

    @contextlib.contextmanager
    def _opened(self, removed: Sequence[Cause]) -> Iterator[Rounds | Trials]:
        """The scheme keeps the run's tables, so that no policy is trained again."""
        changes: dict[str, Any] = {key: value for cause in removed for key, value in cause.without.items()}
        experiment = Experiment.of(validate(Scenario, merge(self.keys, nested(changes))), in_process=True)
        experiment.prepare(self.tables, quiet)
        self.tables = experiment.tables
        with tempfile.TemporaryDirectory(prefix="airfed-explain-") as folder:
            Path(folder, "logs").mkdir()
            with running.open_rounds(experiment, Path(folder), None, quiet, Checkpoint()) as rounds:
                yield rounds


def calibrated_in(scenario: Scenario, round_: int) -> int:
    """The round of the latest calibration."""
    interval = scenario.calibration.interval
    return round_ - (round_ - 1) % interval if interval else 1
