"""A run of many trials: batches on all cores, each through all rounds, and the means of their metrics."""

import math
import time
from collections.abc import Iterator
from functools import partial

from airfed.core import rng
from airfed.core.progress import Progress
from airfed.core.threads import in_order
from airfed.orchestrator.metrics.columns import WITH_STANDARD_ERRORS
from airfed.orchestrator.symbols import limits
from airfed.orchestrator.symbols.batch import Batch
from airfed.orchestrator.symbols.deployment import Batching, Deployment
from airfed.orchestrator.symbols.fallback import MANY_TRIALS, ONE_TRIAL, Fallback
from airfed.orchestrator.symbols.rehearsal import rehearse
from airfed.orchestrator.symbols.tally import RunningMeans, Tally
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import RoundRecord
from airfed.results.summary import RUNNING_STANDARD_ERROR, STANDARD_ERROR

ONE_BY_ONE = 64
"""Trials in a batch if they are not run together."""


class Trials:
    """A batch goes through all rounds before the next begins, so that memory holds the states of only a few."""

    model = None

    def __init__(self, deployment: Deployment, progress: Progress) -> None:
        self.deployment = deployment
        self.scenario = deployment.scenario
        self.progress = progress
        self.readings = self.scenario.task.trial(self.scenario)
        self.fallback = Fallback((*MANY_TRIALS, *ONE_TRIAL), partial(rehearse, deployment))

    def records(self) -> Iterator[RoundRecord]:
        """Of all rounds from the first, which are the same whenever they are played."""
        scenario = self.scenario
        self.deployment.warm_up()
        started = time.perf_counter()
        tallies = self.fallback.attempt(self._tallies)
        wall_time_per_second = (time.perf_counter() - started) / sum(tally.seconds for tally in tallies)
        for round_, tally in enumerate(tallies, start=1):
            assert tally.first
            metrics = {name: moments.mean for name, moments in tally.moments.items() if moments.count}
            metrics.pop("theory_gap", None)
            for name in WITH_STANDARD_ERRORS:
                if name in tally.moments:
                    metrics[name + STANDARD_ERROR] = tally.moments[name].standard_error
                if tally.running[name].count:
                    metrics[name + RUNNING_STANDARD_ERROR] = tally.running[name].standard_error
            metrics["seconds"] = tally.seconds * wall_time_per_second
            tally.first.metrics = metrics
            tally.first.events = [*self.fallback.take_events(), *tally.events.values()]
            yield tally.first.record(scenario, Checkpoint(round_))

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
            self.fallback.tell()
            self.progress("Trials", min(number * size, scenario.trials), scenario.trials)
        return totals

    def _play(self, trials: range, batching: Batching) -> list[Tally]:
        batch = Batch(self.deployment, trials, batching, self.readings)
        running = RunningMeans(trials)
        tallies = []
        experiment = self.deployment.experiment
        in_bulk = batching.trials and limits.draws_in_bulk(self.scenario, experiment.length, experiment.shape)
        with experiment.without_autograd(), rng.in_bulk(in_bulk):
            for round_ in range(1, self.scenario.rounds + 1):
                started = time.perf_counter()
                tally = Tally()
                for played in batch.play(round_):
                    metrics = played.outcome.metrics
                    metrics["theory_gap"] = metrics.get("mse", math.nan) - metrics.get("theory_mse", math.nan)
                    tally.add(played)
                    running.add(played)
                tally.running = running.moments()
                tally.seconds = time.perf_counter() - started
                tallies.append(tally)
        return tallies
