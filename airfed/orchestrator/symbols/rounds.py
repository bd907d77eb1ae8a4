"""The rounds of a run with one trial, which may be of any task."""

import gc
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from airfed.core.batching import map_tensors
from airfed.core.errors import RunError
from airfed.nodes.server import ServerState
from airfed.nodes.transport.wire import convert
from airfed.orchestrator.given import Given
from airfed.orchestrator.metrics import costs
from airfed.orchestrator.symbols.deployment import Batching, Deployment, TrialState
from airfed.orchestrator.symbols.downlink import send_model
from airfed.orchestrator.symbols.fallback import ONE_TRIAL, Fallback
from airfed.orchestrator.symbols.outcome import Outcome
from airfed.orchestrator.symbols.rehearsal import rehearse
from airfed.orchestrator.symbols.trial import TrialRound
from airfed.phy.channels.symbol_fading import Devices
from airfed.phy.setup import State
from airfed.results.checkpoint import Checkpoint, NodeStates
from airfed.results.records import Event, RoundRecord, Updates
from airfed.tasks import guarded

MANY_VALUES = 10**8


class _Sent(NamedTuple):
    outcome: Outcome
    participants: list[int]
    updates: Updates | None
    """If they are to be saved."""


class SymbolRounds:
    def __init__(self, deployment: Deployment, checkpoint: Checkpoint) -> None:
        scenario = deployment.scenario
        self.deployment = deployment
        self.scenario = scenario
        self.first_round = checkpoint.round + 1
        self.state = convert(checkpoint.symbols, TrialState) if checkpoint.symbols else TrialState()
        self.nodes = NodeStates(workers=dict(checkpoint.nodes.workers))
        self.cohort = guarded.cohort(scenario.task, scenario, deployment.experiment.length)
        self.aggregator = guarded.aggregator(scenario.task, scenario, scenario.scheme.signs)
        self.aggregator.restore(checkpoint.nodes.server.task)
        self.model = self.aggregator.broadcast()
        self.diverged: set[int] = set()
        """The devices whose updates have not been finite since the last that was."""
        were_together = checkpoint.symbols.get("together", True)
        self.fallback = Fallback(
            ONE_TRIAL if were_together else ONE_TRIAL[1:], partial(rehearse, deployment, model=self.model)
        )
        deployment.warm_up()

    def records(self) -> Iterator[RoundRecord]:
        return map(self.play, range(self.first_round, self.scenario.rounds + 1))

    def play(self, round_: int, given: Given | None = None) -> RoundRecord:
        started = time.perf_counter()
        scenario = self.scenario
        self.deployment = self.deployment.with_weights(given.weights if given else scenario.task.weights_in(round_))
        drawn = scenario.participation.draw(sorted(self.deployment.candidates), scenario.seed, round_)
        events = [Event(f"device-{device}", "straggled") for device in drawn.stragglers]
        outcome, participants, updates = self.fallback.attempt(partial(self._send, round_, drawn.punctual, given))
        if len(drawn.punctual) * self.deployment.experiment.length > MANY_VALUES:
            gc.collect()  # `torch.func.vmap` leaves cycles, which would keep the vectors beside the next round's.
        self.state = outcome.state
        outcome.events = [*self.fallback.take_events(), *events, *outcome.events]
        outcome.metrics["broadcast_bits"] += costs.model_bits(scenario, self.model)
        estimate = None if outcome.mean is None else outcome.mean.detach().clone()
        outcome.metrics |= self.aggregator.apply(round_, estimate, participants, last=round_ == scenario.rounds)
        self.model = self.aggregator.broadcast()
        symbols = msgspec.structs.asdict(self.state) | {"together": self.fallback.ways[0].devices}
        self.nodes.server = ServerState(task=self.aggregator.state())
        record = outcome.record(scenario, Checkpoint(round_, nodes=self.nodes.copy(), symbols=symbols))
        record.updates = updates
        record.metrics["seconds"] = time.perf_counter() - started
        return record

    def _send(self, round_: int, chosen: list[int], given: Given | None, batching: Batching) -> _Sent:
        """The vectors are computed for each attempt, since the link overwrites them."""
        deployment = self.deployment
        taking_part = set(chosen)
        devices = [device for device in deployment.candidates if device in taking_part]
        held = self.nodes.workers
        states: dict[int, State] = {
            device: map_tensors(torch.clone, held[device]) if device in held else {} for device in devices
        }
        playing = TrialRound(deployment, self.state, round_, torch.tensor(0), (), batching.devices)
        vectors, downlink_metrics = (given.vectors(devices), {}) if given else self._compute(playing, devices, states)
        finite = _are_finite(vectors)
        left_out = [device for device, flag in zip(devices, finite, strict=True) if not flag]
        self._check_divergence(round_, left_out, any(finite))
        if left_out:
            devices = [device for device, flag in zip(devices, finite, strict=True) if flag]
            vectors = vectors[finite]
        updates = None
        if self.scenario.save_updates:
            updates = Updates(dict(zip(devices, vectors.clone(), strict=True)), deployment.weight_list)
        senders: Devices = deployment.everyone if len(devices) == len(deployment.candidates) else devices
        with deployment.experiment.without_autograd():
            outcome = playing.play(senders, len(deployment.experiment.honest(devices)), vectors, self.model)
        outcome.metrics |= downlink_metrics
        outcome.events += [Event(f"device-{device}", "left out", "its update is not finite") for device in left_out]
        participants = sorted(playing.participants())
        self.nodes.commit_workers({device: states[device] for device in participants})
        return _Sent(outcome, participants, updates)

    def _compute(
        self, playing: TrialRound, devices: list[int], states: dict[int, State]
    ) -> tuple[Tensor, dict[str, float]]:
        """The devices' vectors, and the metrics of an analog downlink."""
        downlink = self.scenario.analog_downlink
        if downlink is None or self.model is None:
            if not devices:
                return torch.empty(0, 0), {}
            return self.cohort(playing.round, devices, self.model, list(states.values())), {}
        copies = send_model(downlink, playing.sounder, self.model, devices) if devices else torch.empty(0, 0)
        metrics = costs.downlink(self.scenario, playing.air.schedule, self.model, copies)
        vectors = torch.empty(len(devices), self.deployment.experiment.length)
        for row, device in enumerate(devices):
            vectors[row] = self.cohort(playing.round, [device], copies[row], [states[device]])[0]
        return vectors, metrics

    def _check_divergence(self, round_: int, not_finite: list[int], any_finite: bool) -> None:
        if any_finite:
            self.diverged.clear()
            return
        self.diverged.update(not_finite)
        if not_finite and self.diverged.issuperset(self.deployment.candidates):
            raise RunError(f"no device's update is finite in round {round_}; training has diverged")


def _are_finite(vectors: Tensor) -> list[bool]:
    """Of each row. A sum is finite if its terms are, unless it overflows, and takes no copy of them."""
    sums = vectors.sum(1).isfinite().tolist()
    return [flag or bool(vector.isfinite().all()) for flag, vector in zip(sums, vectors, strict=True)]
