"""The round loop. It is the same whatever carries its calls."""

import math
import time
from collections.abc import Iterator, Mapping

from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.device import Computed
from airfed.nodes.server import Aggregated
from airfed.nodes.transport.wire import Call
from airfed.orchestrator import attackers
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.given import Given
from airfed.orchestrator.link.downlink import send_model
from airfed.orchestrator.link.sounding import Sounder
from airfed.orchestrator.link.uplink import Delivery, Uplink
from airfed.orchestrator.metrics import costs, errors, links, truth
from airfed.phy.arrays import is_finite
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import RoundRecord, Updates
from airfed.tasks import checks

HEAVY_SECONDS = 0.005
"""Devices that take longer than this each to compute are given the cores in turn."""
FAULTS = ("lost", "late", "rejoined", "discarded an uplink", "discarded a downlink")
"""Events that would not come again if their round were played again."""


class Rounds:
    def __init__(self, experiment: Experiment, cluster: Cluster, checkpoint: Checkpoint) -> None:
        self.experiment = experiment
        self.scenario = experiment.scenario
        self.cluster = cluster
        self.first_round = checkpoint.round + 1
        self.names = self.scenario.device_names
        self.air = experiment.air(self.scenario, cluster, checkpoint)
        reopened = self.air.admit(cluster.newcomers())
        self.air.states.server = cluster.ask("server", "state")
        self.model: Tensor | None = cluster.ask("server", "model")
        self.sounder = Sounder(self.air, checkpoint.calibration)
        self.sounder.forget(reopened)
        self.uplink = Uplink(experiment, self.air, self.sounder)
        self.computing_is_heavy = False
        self.diverged: set[str] = set()
        """The devices whose updates have not been finite since the last that was."""

    def records(self) -> Iterator[RoundRecord]:
        return map(self.play, range(self.first_round, self.scenario.rounds + 1))

    def play(self, round_: int, given: Given | None = None) -> RoundRecord:
        started = time.perf_counter()
        self._readmit()
        self.air.schedule.begin(round_)
        if weights := given.weights if given else self.scenario.task.weights_in(round_):
            self.experiment.weights = weights
        models, downlink_metrics = self._send_model(self._choose(round_))
        answers = self._hand_out(given, list(models)) if given else self._compute(round_, models)
        computed = self._finite(round_, answers)
        vectors = {device: own.vector for device, own in computed.items()}
        if self.scenario.attack:
            attackers.conspire(self.scenario.attack, self.air, vectors, self.model)
        deliveries = self.uplink.send(list(vectors))
        aggregated = self._aggregate(round_, heard=bool(deliveries))
        self.uplink.commit_memories(deliveries)
        self.air.states.commit_workers({device: computed[device].state for device in _participants(deliveries)})
        record = self._record(round_, deliveries, aggregated)
        record.metrics |= downlink_metrics
        if deliveries:
            self._score(record, vectors, deliveries)
        if self.scenario.save_updates:
            record.updates = Updates(vectors, self.experiment.weights)
        self.model = aggregated.model
        record.metrics["seconds"] = time.perf_counter() - started
        return record

    def _readmit(self) -> None:
        if returned := self.cluster.newcomers():
            self.sounder.forget(self.air.admit(returned))
        for name in returned:
            self.cluster.record(name, "rejoined")

    def _choose(self, round_: int) -> list[int]:
        drawn = self.scenario.participation.draw(self.experiment.candidates, self.scenario.seed, round_)
        for device in drawn.stragglers:
            self.cluster.record(self.names[device], "straggled")
        return [device for device in drawn.punctual if self.cluster.present(self.names[device])]

    def _send_model(self, chosen: list[int]) -> tuple[Mapping[int, Tensor | None], dict[str, float]]:
        """The model as each device has it, and the metrics of an analog downlink."""
        downlink = self.scenario.analog_downlink
        if downlink is None or self.model is None:
            return dict.fromkeys(chosen, self.model), {}
        copies = send_model(downlink, self.air, self.model, chosen)
        return copies, costs.downlink(self.scenario, self.air.schedule, self.model, copies.values())

    def _compute(self, round_: int, models: Mapping[int, Tensor | None]) -> dict[int, Computed | None]:
        """Give the work of the devices that are in time. It is None if it is not finite."""
        chosen = list(models)
        largest_first = sorted(chosen, key=lambda device: self.experiment.weights[device], reverse=True)
        states = self.air.states.workers
        calls = [
            Call(self.names[device], "compute", (round_, models[device], states.get(device, {})))
            for device in largest_first
        ]
        deadline = self.scenario.participation.deadline
        started = time.perf_counter()
        results = self.cluster.call(calls, deadline=deadline, heavy=self.computing_is_heavy and deadline is None)
        self.computing_is_heavy = time.perf_counter() - started > HEAVY_SECONDS * len(calls)
        return {device: results[self.names[device]] for device in chosen if self.names[device] in results}

    def _hand_out(self, given: Given, chosen: list[int]) -> dict[int, Computed | None]:
        """In place of `_compute`, give the devices their vectors."""
        vectors = dict(zip(chosen, given.vectors(chosen), strict=True))
        results = self.cluster.call([Call(self.names[device], "substitute", (own,)) for device, own in vectors.items()])
        reached = {device: own for device, own in vectors.items() if self.names[device] in results}
        return {device: Computed(own, {}) if is_finite(own) else None for device, own in reached.items()}

    def _finite(self, round_: int, answers: dict[int, Computed | None]) -> dict[int, Computed]:
        computed = {device: own for device, own in answers.items() if own is not None}
        for device, own in computed.items():
            checks.length(own.vector, device, self.experiment.length)
        not_finite = [self.names[device] for device in answers if device not in computed]
        if computed:
            self.diverged.clear()
        elif not_finite:
            self._check_divergence(round_, not_finite)
        for name in not_finite:
            self.cluster.record(name, "left out", "its update is not finite")
        return computed

    def _check_divergence(self, round_: int, not_finite: list[str]) -> None:
        """With few devices in each round, it takes several rounds to know that all have diverged."""
        self.diverged.update(not_finite)
        candidates = (self.names[device] for device in self.experiment.candidates)
        if all(name in self.diverged for name in candidates if self.cluster.present(name)):
            raise RunError(f"no device's update is finite in round {round_}; training has diverged")

    def _aggregate(self, round_: int, heard: bool) -> Aggregated:
        last = round_ == self.scenario.rounds
        aggregated: Aggregated = self.cluster.ask("server", "aggregate", round_, last, heard)
        if not heard:
            self.cluster.record("server", "heard no device")
        self.air.states.server = aggregated.state
        return aggregated

    def _record(self, round_: int, deliveries: list[Delivery], aggregated: Aggregated) -> RoundRecord:
        scenario = self.scenario
        on_air = deliveries if scenario.scheme.over_the_air else []
        participants = _participants(deliveries)
        events = self.cluster.take_events()
        record = RoundRecord(
            metrics=aggregated.metrics | {"round": round_, "participants": len(participants)},
            events=events,
            devices=links.per_device(scenario.devices, on_air),
            checkpoint=Checkpoint(round_, self.air.schedule.clock, self.sounder.state(), self.air.states.copy()),
            repeatable=self.air.repeatable and not any(event.event in FAULTS for event in events),
            samples=aggregated.snapshot,
        )
        record.metrics |= costs.airtime(self.air.schedule)
        record.metrics |= costs.broadcast(scenario, self.model, deliveries)
        record.metrics |= costs.uplink(scenario.scheme, on_air, len(participants))
        record.metrics |= costs.joules(scenario, self.air.schedule, record.metrics)
        if aggregated.estimate is not None:
            record.estimate = scenario.task.result(scenario, aggregated.estimate)
        return record

    def _score(self, record: RoundRecord, vectors: dict[int, Tensor], deliveries: list[Delivery]) -> None:
        assert record.estimate is not None
        experiment = self.experiment
        signs = self.scenario.scheme.signs
        values = [truth.weighted(delivery, vectors) for delivery in deliveries]
        record.truth = truth.of_participants(experiment, deliveries, values, vectors)
        if record.truth is not None:
            record.metrics |= errors.errors(record.estimate, record.truth, signs)
            record.metrics["nmse"] = errors.normalised(record.metrics)
        else:
            record.events.append(attackers.ALONE)
        if all(len(delivery.last.selected) == len(vectors) for delivery in deliveries):
            record.metrics["mse_scheduled"] = record.metrics.get("mse", math.nan)
        elif (scheduled := truth.of_scheduled(experiment, vectors)) is not None:
            record.metrics["mse_scheduled"] = errors.errors(record.estimate, scheduled, signs)["mse"]
        record.metrics |= links.against_truth(experiment, deliveries, values)


def _participants(deliveries: list[Delivery]) -> set[int]:
    """The devices whose values are in the round's estimate."""
    return {device for delivery in deliveries for device in delivery.last.selected}
