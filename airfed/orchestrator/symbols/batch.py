"""Some trials of a run, advanced together."""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import for_each_row, map_tensors, tensors_in, with_tensors
from airfed.orchestrator.symbols.deployment import Batching, Deployment, TrialState
from airfed.orchestrator.symbols.outcome import Outcome
from airfed.orchestrator.symbols.trial import TrialRound
from airfed.phy.channels.symbol_fading import Devices, rows_of
from airfed.phy.schemes.views import Tables
from airfed.tasks.base import Readings

ABSENT = -1


class Lockstep(NamedTuple):
    """Trials whose states differ only in the values of their tensors, which have a row for each."""

    trials: Tensor
    state: TrialState


class Played(NamedTuple):
    """A round of some trials. Its tensors have a row for each, and its numbers hold for all."""

    trials: Tensor
    outcome: Outcome


class Batch:
    """Trials that have as many senders, with any attackers in the same places, are played together."""

    def __init__(self, deployment: Deployment, trials: range, batching: Batching, readings: Readings) -> None:
        self.deployment = deployment
        self.scenario = deployment.scenario
        self.batching = batching
        self.readings = readings
        numbers = torch.arange(trials.start, trials.stop)
        self.locksteps = [Lockstep(some, TrialState()) for some in numbers.split(len(trials) if batching.trials else 1)]

    def play(self, round_: int) -> list[Played]:
        self.deployment = self.deployment.with_weights(self.scenario.task.weights_in(round_))
        played = []
        for lockstep in self.locksteps:
            for some, devices, attackers in self._by_participants(lockstep, round_):
                played.append(Played(some.trials, self._play(some, devices, attackers, round_)))
        self.locksteps = [Lockstep(trials, outcome.state) for trials, outcome in played]
        if self.batching.trials and len(played) > 1:
            self.locksteps = _merged(self.locksteps)
        return played

    def _by_participants(self, lockstep: Lockstep, round_: int) -> Iterator[tuple[Lockstep, Devices, list[int]]]:
        """Parts of a lockstep, with their devices, ``[trials, senders]`` if those differ, and attackers' places."""
        deployment = self.deployment
        participation = self.scenario.participation
        candidates = deployment.candidates
        attackers = deployment.attackers_among(candidates)
        if not participation.is_partial:
            yield lockstep, deployment.everyone, attackers
            return
        random = rng.generator(self.scenario.seed, "participants of trials", round_, int(lockstep.trials[0]))
        takes_part = participation.draw_for_trials(len(candidates), len(lockstep.trials), random)
        places = torch.where(takes_part, takes_part.cumsum(1) - 1, ABSENT)[:, attackers].sort(1).values
        counts = takes_part.sum(1, keepdim=True)
        line_ups, line_up_of = torch.cat((counts, places), 1).unique(dim=0, return_inverse=True)
        for number, (senders, *own_places) in enumerate(line_ups.tolist()):
            rows = (line_up_of == number).nonzero()[:, 0]
            present = [place for place in own_places if place != ABSENT]
            devices = torch.tensor(candidates).expand(len(rows), -1)[takes_part[rows]].view(len(rows), senders)
            if self.batching.trials:
                yield map_tensors(itemgetter(rows), lockstep), devices, present
            else:
                yield lockstep, devices[0].tolist(), present

    def _play(self, lockstep: Lockstep, devices: Devices, attackers: list[int], round_: int) -> Outcome:
        streams = (int(lockstep.trials[0]),)

        def one_trial(own: tuple[Tensor, TrialState, Devices, Tables]) -> Outcome:
            trial, state, devices, trained = own
            deployment = self.deployment.with_tables(trained)
            playing = TrialRound(deployment, state, round_, trial, streams, self.batching.devices)
            vectors = rows_of(self.readings(round_, trial, playing.generator("readings")), devices)
            return playing.play(devices, attackers, vectors, model=None)

        if self.batching.trials:
            # What is worked out from a tensor of the batch stays a tensor, and so keeps its gradient.
            trained = {
                name: table.expand(len(lockstep.trials), *table.shape)
                for name, table in self.deployment.tables.items()
                if table.requires_grad
            }
            return for_each_row(one_trial, (lockstep.trials, lockstep.state, devices, trained))
        outcome = one_trial((lockstep.trials[0], lockstep.state, devices, {}))
        state = outcome.state
        outcome.state = TrialState()
        outcome = map_tensors(lambda values: values[None], outcome)
        outcome.state = state
        return outcome


def _merged(locksteps: list[Lockstep]) -> list[Lockstep]:
    alike: dict[str, list[Lockstep]] = {}
    for lockstep in locksteps:
        form = repr(map_tensors(lambda values: (values.shape[1:], values.dtype), lockstep))
        alike.setdefault(form, []).append(lockstep)
    merged = []
    for some in alike.values():
        columns = zip(*map(tensors_in, some), strict=True)
        merged.append(with_tensors(some[0], [torch.cat(column) for column in columns]))
    return merged
