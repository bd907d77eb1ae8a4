"""A run of many trials: batches on all cores, each through all rounds, and the means of their metrics."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from torch import Tensor

from airfed.core.batching import map_tensors
from airfed.core.progress import Progress
from airfed.core.threads import in_order
from airfed.orchestrator.metrics.columns import WITH_STANDARD_ERRORS
from airfed.orchestrator.symbols import limits
from airfed.orchestrator.symbols.batch import Batch, Played
from airfed.orchestrator.symbols.deployment import Batching, Deployment, TrialState
from airfed.orchestrator.symbols.fallback import Fallback
from airfed.orchestrator.symbols.records import record_of
from airfed.orchestrator.symbols.trial import Outcome
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import Event, RoundRecord

ONE_BY_ONE = 64
"""Trials in a batch if they are not run together."""


@dataclass
class Moments:
    """Of a metric over the trials that have it, kept about their mean so that nothing cancels."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """The sum of the squared deviations from the mean."""

    @classmethod
    def of(cls, values: Tensor | float, trials: int) -> "Moments":
        if not isinstance(values, Tensor):
            return cls() if math.isnan(values) else cls(trials, values)
        known = values.detach().numpy().astype(float)
        known = known[known == known]
        if not len(known):
            return cls()
        mean = known.mean()
        return cls(len(known), float(mean), float(((known - mean) ** 2).sum()))

    def join(self, other: "Moments") -> None:
        if not other.count:
            return
        share = other.count / (self.count + other.count)
        step = other.mean - self.mean
        self.squares += other.squares + step**2 * self.count * share
        self.mean += step * share
        self.count += other.count

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.squares / (self.count * (self.count - 1))) if self.count > 1 else math.nan


@dataclass
class Tally:
    """Of one round."""

    moments: dict[str, Moments] = field(default_factory=dict)
    events: dict[tuple[str, str], Event] = field(default_factory=dict)
    """The first of each kind."""
    first: Outcome | None = None
    """That of trial 0."""
    seconds: float = 0.0

    def add(self, played: Played) -> None:
        trials, outcome = played
        metrics = outcome.metrics
        if "mse" in metrics and "theory_mse" in metrics:
            metrics["theory_gap"] = metrics["mse"] - metrics["theory_mse"]
        own = Tally({name: Moments.of(values, len(trials)) for name, values in metrics.items()})
        own.events = {(event.node, event.event): event for event in reversed(outcome.events)}
        if len(row := (trials == 0).nonzero()):
            shown = Outcome(TrialState(), {}, [], outcome.mean, outcome.truth, outcome.figures)
            own.first = map_tensors(lambda values: values[row.item()].clone(), shown)
        self.join(own)

    def join(self, other: "Tally") -> None:
        for name, moments in other.moments.items():
            self.moments.setdefault(name, Moments()).join(moments)
        self.events = other.events | self.events
        self.first = self.first or other.first
        self.seconds += other.seconds


class Trials:
    """A batch goes through all rounds before the next begins, so that memory holds the states of only a few."""

    model = None

    def __init__(self, deployment: Deployment, progress: Progress) -> None:
        self.deployment = deployment
        self.scenario = deployment.scenario
        self.progress = progress

    def records(self) -> Iterator[RoundRecord]:
        """Of all rounds from the first, which are the same whenever they are played."""
        scenario = self.scenario
        self.deployment.warm_up()
        fallback = Fallback(trials=True)
        started = time.perf_counter()
        tallies = fallback.attempt(self._tallies)
        wall_time_per_second = (time.perf_counter() - started) / sum(tally.seconds for tally in tallies)
        for round_, tally in enumerate(tallies, start=1):
            assert tally.first
            metrics = {name: moments.mean for name, moments in tally.moments.items() if moments.count}
            metrics.pop("theory_gap", None)
            for name in WITH_STANDARD_ERRORS:
                if name in tally.moments:
                    metrics[f"{name}_sem"] = tally.moments[name].standard_error
            metrics["seconds"] = tally.seconds * wall_time_per_second
            tally.first.metrics = metrics
            tally.first.events = [*fallback.take_events(), *tally.events.values()]
            yield record_of(scenario, tally.first, Checkpoint(round_))

    def _tallies(self, batching: Batching) -> list[Tally]:
        scenario = self.scenario
        experiment = self.deployment.experiment
        size = limits.trials_at_once(scenario, experiment.length, experiment.shape) if batching.trials else ONE_BY_ONE
        batches = (range(first, min(first + size, scenario.trials)) for first in range(0, scenario.trials, size))
        totals = [Tally() for _ in range(scenario.rounds)]
        jobs = (partial(self._play, trials, batching) for trials in batches)
        # Trials that run one by one spend their time in Python, where threads only wait for each other.
        for number, tallies in enumerate(in_order(jobs, parallel=batching.trials), start=1):
            for total, tally in zip(totals, tallies, strict=True):
                total.join(tally)
            self.progress("Trials", min(number * size, scenario.trials), scenario.trials)
        return totals

    def _play(self, trials: range, batching: Batching) -> list[Tally]:
        batch = Batch(self.deployment, trials, batching)
        tallies = []
        with self.deployment.experiment.without_autograd():
            for round_ in range(1, self.scenario.rounds + 1):
                started = time.perf_counter()
                tally = Tally()
                for played in batch.play(round_):
                    tally.add(played)
                tally.seconds = time.perf_counter() - started
                tallies.append(tally)
        return tallies
