"""The link of a run with one trial, which may be of any task."""

import gc
from functools import partial
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from airfed.core.batching import map_tensors
from airfed.nodes.server import ServerState
from airfed.nodes.transport.wire import convert
from airfed.orchestrator.given import Given
from airfed.orchestrator.link.base import Link
from airfed.orchestrator.metrics import channel_response, costs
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


class _Computed(NamedTuple):
    playing: TrialRound
    is_finite: dict[int, bool]
    vectors: Tensor
    """Those that are finite."""
    states: dict[int, State]
    downlink_metrics: dict[str, float]


class _Sent(NamedTuple):
    outcome: Outcome
    participants: list[int]
    updates: Updates | None
    """If they are to be saved."""


class OnSymbols(Link):
    def __init__(self, deployment: Deployment, checkpoint: Checkpoint) -> None:
        scenario = deployment.scenario
        self.deployment = deployment
        self.scenario = scenario
        self.state = convert(checkpoint.symbols, TrialState) if checkpoint.symbols else TrialState()
        self.nodes = NodeStates(workers=dict(checkpoint.nodes.workers))
        self.cohort = guarded.cohort(scenario.task, scenario, deployment.experiment.length)
        self.aggregator = guarded.aggregator(scenario.task, scenario, scenario.scheme.signs)
        self.aggregator.restore(checkpoint.nodes.server.task)
        self.model = self.aggregator.broadcast()
        were_together = checkpoint.symbols.get("together", True)
        self.fallback = Fallback(
            ONE_TRIAL if were_together else ONE_TRIAL[1:], partial(rehearse, deployment, model=self.model)
        )
        deployment.warm_up()

    def begin(self, round_: int, weights: list[float] | None) -> None:
        self.round = round_
        self.deployment = self.deployment.with_weights(weights)
        self.events: list[Event] = []

    def candidates(self) -> list[int]:
        return self.deployment.candidates

    def note(self, device: int, event: str, detail: str = "") -> None:
        self.events.append(Event(f"device-{device}", event, detail))

    def compute(self, devices: list[int], given: Given | None) -> dict[int, bool]:
        self.devices = devices
        self.given = given
        computed = self.fallback.attempt(self._compute)
        self.unsent: _Computed | None = computed
        return computed.is_finite

    def send(self) -> None:
        self.sent = self.fallback.attempt(self._send)
        if len(self.devices) * self.deployment.experiment.length > MANY_VALUES:
            gc.collect()  # `torch.func.vmap` leaves cycles, which would keep the vectors beside the next round's.

    def aggregate(self, last: bool) -> RoundRecord:
        outcome, participants, updates = self.sent
        self.state = outcome.state
        outcome.events = [*self.fallback.take_events(), *self.events, *outcome.events]
        outcome.metrics["broadcast_bits"] += costs.model_bits(self.scenario, self.model)
        estimate = None if outcome.mean is None else outcome.mean.detach().clone()
        outcome.metrics |= self.aggregator.apply(self.round, estimate, participants, last)
        self.model = self.aggregator.broadcast()
        symbols = msgspec.structs.asdict(self.state) | {"together": self.fallback.ways[0].devices}
        self.nodes.server = ServerState(task=self.aggregator.state())
        record = outcome.record(self.scenario, Checkpoint(self.round, nodes=self.nodes.copy(), symbols=symbols))
        record.updates = updates
        record.noise_power = self.scenario.channel.noise
        if self.round == 1:
            record.response = channel_response.on_symbols(self.scenario, self.deployment.medium)
        del self.sent, self.given  # They would lie in memory beside the next round's.
        return record

    def end_at(self, checkpoint: Checkpoint) -> dict[str, float]:
        self.aggregator.restore(checkpoint.nodes.server.task)
        self.model = self.aggregator.broadcast()
        return self.aggregator.apply(checkpoint.round, None, [], last=True)

    def _compute(self, batching: Batching) -> _Computed:
        devices = self.devices
        held = self.nodes.workers
        states: dict[int, State] = {
            device: map_tensors(torch.clone, held[device]) if device in held else {} for device in devices
        }
        playing = TrialRound(self.deployment, self.state, self.round, torch.tensor(0), (), batching.devices)
        given = self.given
        vectors, downlink_metrics = (given.vectors(devices), {}) if given else self._work(playing, devices, states)
        finite = _are_finite(vectors)
        if not all(finite):
            vectors = vectors[finite]
        return _Computed(playing, dict(zip(devices, finite, strict=True)), vectors, states, downlink_metrics)

    def _send(self, batching: Batching) -> _Sent:
        """The vectors are computed again for a further attempt, since the link overwrites them."""
        deployment = self.deployment
        playing, is_finite, vectors, states, downlink_metrics = self.unsent or self._compute(batching)
        self.unsent = None
        devices = [device for device, flag in is_finite.items() if flag]
        updates = None
        if self.scenario.save_updates:
            updates = Updates(dict(zip(devices, vectors.clone(), strict=True)), deployment.weight_list)
        senders: Devices = deployment.everyone if len(devices) == len(deployment.candidates) else devices
        with deployment.experiment.without_autograd():
            outcome = playing.play(senders, deployment.attackers_among(devices), vectors, self.model)
        outcome.metrics |= downlink_metrics
        participants = sorted(playing.participants())
        self.nodes.commit_workers({device: states[device] for device in participants})
        return _Sent(outcome, participants, updates)

    def _work(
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


def _are_finite(vectors: Tensor) -> list[bool]:
    """Of each row. A sum is finite if its terms are, unless it overflows, and takes no copy of them."""
    sums = vectors.sum(1).isfinite().tolist()
    return [flag or bool(vector.isfinite().all()) for flag, vector in zip(sums, vectors, strict=True)]
