"""Repeats of a run with many trials."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from airfed.orchestrator.symbols import limits
from airfed.orchestrator.symbols.batch import Batch, Lockstep
from airfed.orchestrator.symbols.deployment import Batching
from airfed.orchestrator.symbols.tally import Tally
from airfed.orchestrator.symbols.trials import ONE_BY_ONE, Trials
from airfed.phy.cause import Cause
from airfed.phy.channels.held import held
from airfed.studies.explain.past_run import PastRun
from airfed.studies.explain.repeats import Measured, Repeats, calibrated_in
from airfed.studies.explain.sampling import representative


class TrialRepeats(Repeats):
    """The run's first batch of trials plays each round at its time, after the round of its calibration."""

    def __init__(self, run: PastRun, count: int) -> None:
        super().__init__(run)
        self.shares = representative(run.errors, count, by_size=True)
        self.batch_size = 0
        """The first repeat sets it, since a batch of another size has other draws."""

    def play(self, removed: Sequence[Cause]) -> Measured:
        with self._opened(removed) as trials:
            assert isinstance(trials, Trials)
            deployment = trials.deployment
            self.medium = deployment.medium
            if any(cause.holds_channel for cause in removed):
                deployment.medium = held(self.medium)
            deployment.warm_up()
            with deployment.experiment.without_autograd():
                return trials.fallback.attempt(partial(self._play_batch, trials))

    def _play_batch(self, trials: Trials, batching: Batching) -> Measured:
        experiment = trials.deployment.experiment
        self.batch_size = self.batch_size or limits.trials_at_once(trials.scenario, experiment.length, experiment.shape)
        size = self.batch_size if batching.trials else min(self.batch_size, ONE_BY_ONE)
        self.values = size * len(self.shares) * experiment.length
        self.caveat = f"They have {size:,} of its {trials.scenario.trials:,} trials."
        batch = Batch(trials.deployment, range(size), batching, trials.readings)
        played = {*self.shares, *(calibrated_in(trials.scenario, number) for number in self.shares)}
        scores = {number: self._play_round(batch, number) for number in sorted(played)}
        return Measured.over(scores, self.shares)

    def _play_round(self, batch: Batch, number: int) -> Measured:
        """The mean over the trials in which anybody is heard; without any, the estimate is zero."""
        start = self.run.start_of(number)
        batch.locksteps = [Lockstep(trials, replace(state, start=start)) for trials, state in batch.locksteps]
        tally = Tally()
        for played in batch.play(number):
            tally.add(played)
        error = tally.moments.get(self.run.metric)
        if error and error.count:
            return Measured(error.mean, tally.moments["mean_square"].mean)
        signal = self.run.result.summary.get("mean_square", 1)
        return Measured(signal, signal)
