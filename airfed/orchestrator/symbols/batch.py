"""Some trials of a run, advanced together."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import for_each_row, map_tensors, tensors_in, with_tensors
from airfed.orchestrator.symbols.deployment import Batching, Deployment, TrialState
from airfed.orchestrator.symbols.trial import Outcome, TrialRound
from airfed.phy.channels.symbol_fading import Devices, rows_of


class Cohort(NamedTuple):
    """Trials whose states differ only in the values of their tensors, which have a row for each."""

    trials: Tensor
    state: TrialState


class Played(NamedTuple):
    """A round of some trials. Its tensors have a row for each, and its numbers hold for all."""

    trials: Tensor
    outcome: Outcome


class Batch:
    """Trials in which as many honest and attacking devices take part are played together."""

    def __init__(self, deployment: Deployment, trials: range, batching: Batching) -> None:
        self.deployment = deployment
        self.scenario = deployment.scenario
        self.batching = batching
        self.readings = self.scenario.task.trial(self.scenario)
        numbers = torch.arange(trials.start, trials.stop)
        self.cohorts = [Cohort(some, TrialState()) for some in numbers.split(len(trials) if batching.trials else 1)]

    def play(self, round_: int) -> list[Played]:
        played = []
        for cohort in self.cohorts:
            for some, devices, honest in self._by_participants(cohort, round_):
                played.append(Played(some.trials, self._play(some, devices, honest, round_)))
        self.cohorts = [Cohort(trials, outcome.state) for trials, outcome in played]
        if self.batching.trials and len(played) > 1:
            self.cohorts = _merged(self.cohorts)
        return played

    def _by_participants(self, cohort: Cohort, round_: int) -> Iterator[tuple[Cohort, Devices, int]]:
        """Parts of a cohort, each with its devices, ``[trials, senders]`` if they differ, and how many are honest."""
        deployment = self.deployment
        participation = self.scenario.participation
        candidates = deployment.candidates
        if not participation.is_partial:
            yield cohort, deployment.everyone, deployment.honest
            return
        random = rng.generator(self.scenario.seed, "participants of trials", round_, int(cohort.trials[0]))
        takes_part = participation.draw_for_trials(len(candidates), len(cohort.trials), random)
        counts = torch.stack((takes_part[:, : deployment.honest].sum(1), takes_part.sum(1)), 1)
        for honest, senders in counts.unique(dim=0).tolist():
            rows = ((counts[:, 0] == honest) & (counts[:, 1] == senders)).nonzero()[:, 0]
            devices = torch.tensor(candidates).expand(len(rows), -1)[takes_part[rows]].view(len(rows), senders)
            if self.batching.trials:
                yield map_tensors(lambda values, rows=rows: values[rows], cohort), devices, honest  # type: ignore[misc]
            else:
                yield cohort, devices[0].tolist(), honest

    def _play(self, cohort: Cohort, devices: Devices, honest: int, round_: int) -> Outcome:
        streams = (int(cohort.trials[0]),)

        def one_trial(own: tuple[Tensor, TrialState, Devices]) -> Outcome:
            trial, state, devices = own
            playing = TrialRound(self.deployment, state, round_, trial, streams, self.batching.devices)
            vectors = rows_of(self.readings(round_, playing.chance.generator("readings")), devices)
            return playing.play(devices, honest, vectors, model=None)

        if self.batching.trials:
            return for_each_row(one_trial, (cohort.trials, cohort.state, devices))
        outcome = one_trial((cohort.trials[0], cohort.state, devices))
        state = outcome.state
        outcome.state = TrialState()
        outcome = map_tensors(lambda values: values[None], outcome)
        outcome.state = state
        return outcome


def _merged(cohorts: list[Cohort]) -> list[Cohort]:
    alike: dict[str, list[Cohort]] = {}
    for cohort in cohorts:
        form = repr(map_tensors(lambda values: (values.shape[1:], values.dtype), cohort))
        alike.setdefault(form, []).append(cohort)
    merged = []
    for some in alike.values():
        columns = zip(*map(tensors_in, some), strict=True)
        merged.append(with_tensors(some[0], [torch.cat(column) for column in columns]))
    return merged
