"""The link as nodes that exchange samples, whatever carries the calls to them."""

import math
import time
from collections.abc import Mapping

from torch import Tensor

from airfed.nodes.device import Computed
from airfed.nodes.server import Aggregated
from airfed.nodes.transport.wire import Call
from airfed.orchestrator import attackers
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.given import Given
from airfed.orchestrator.link.base import Link
from airfed.orchestrator.link.downlink import send_model
from airfed.orchestrator.link.sounding import Sounder
from airfed.orchestrator.link.uplink import Delivery, Uplink
from airfed.orchestrator.metrics import channel_response, costs, errors, links, truth
from airfed.phy.arrays import is_finite
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import RoundRecord, Updates
from airfed.tasks import checks

HEAVY_SECONDS = 0.005
"""Devices that take longer than this each to compute are given the cores in turn."""
FAULTS = ("lost", "late", "rejoined", "discarded an uplink", "discarded a downlink")
"""Events that would not come again if their round were played again."""


class OnWaveforms(Link):
    def __init__(self, experiment: Experiment, cluster: Cluster, checkpoint: Checkpoint) -> None:
        self.experiment = experiment
        self.scenario = experiment.scenario
        self.cluster = cluster
        self.names = self.scenario.device_names
        self.air = experiment.air(self.scenario, cluster, checkpoint)
        reopened = self.air.admit(cluster.newcomers())
        self.air.states.server = cluster.ask("server", "state")
        self.model = cluster.ask("server", "model")
        self.sounder = Sounder(self.air, checkpoint.calibration)
        self.sounder.forget(reopened)
        self.uplink = Uplink(experiment, self.air, self.sounder)
        self.computing_is_heavy = False

    def begin(self, round_: int, weights: list[float] | None) -> None:
        self.round = round_
        self._readmit()
        self.air.schedule.begin(round_)
        if weights:
            self.experiment.weights = weights

    def candidates(self) -> list[int]:
        return self.experiment.candidates

    def is_present(self, device: int) -> bool:
        return self.cluster.present(self.names[device])

    def note(self, device: int, event: str, detail: str = "") -> None:
        self.cluster.record(self.names[device], event, detail)

    def compute(self, devices: list[int], given: Given | None) -> dict[int, bool]:
        models, self.downlink_metrics = self._send_model(devices)
        answers = self._hand_out(given, list(models)) if given else self._compute(models)
        self.computed = {device: own for device, own in answers.items() if own is not None}
        self.vectors = {device: own.vector for device, own in self.computed.items()}
        for device, vector in self.vectors.items():
            checks.length(vector, device, self.experiment.length)
        return {device: own is not None for device, own in answers.items()}

    def send(self) -> None:
        if self.scenario.attack:
            attackers.conspire(self.scenario.attack, self.air, self.vectors, self.model)
        self.deliveries = self.uplink.send(list(self.vectors))

    def aggregate(self, last: bool) -> RoundRecord:
        deliveries = self.deliveries
        aggregated: Aggregated = self.cluster.ask("server", "aggregate", self.round, last, bool(deliveries))
        if not deliveries:
            self.cluster.record("server", "heard no device")
        self.air.states.server = aggregated.state
        self.uplink.commit_memories(deliveries)
        self.air.states.commit_workers({device: self.computed[device].state for device in _participants(deliveries)})
        record = self._record(deliveries, aggregated)
        if deliveries:
            self._score(record, self.vectors, deliveries)
        if self.scenario.save_updates:
            record.updates = Updates(self.vectors, self.experiment.weights)
        self.model = aggregated.model
        del self.computed, self.vectors, self.deliveries  # They would lie in memory beside the next round's.
        return record

    def end_at(self, checkpoint: Checkpoint) -> dict[str, float]:
        self.cluster.ask("server", "restore", checkpoint.nodes.server)
        self.model = self.cluster.ask("server", "model")
        aggregated: Aggregated = self.cluster.ask("server", "aggregate", checkpoint.round, True, False)
        return aggregated.metrics

    def _readmit(self) -> None:
        if returned := self.cluster.newcomers():
            self.sounder.forget(self.air.admit(returned))
        for name in returned:
            self.cluster.record(name, "rejoined")

    def _send_model(self, chosen: list[int]) -> tuple[Mapping[int, Tensor | None], dict[str, float]]:
        """The model as each device has it, and the metrics of an analog downlink."""
        downlink = self.scenario.analog_downlink
        if downlink is None or self.model is None:
            return dict.fromkeys(chosen, self.model), {}
        copies = send_model(downlink, self.air, self.model, chosen)
        return copies, costs.downlink(self.scenario, self.air.schedule, self.model, copies.values())

    def _compute(self, models: Mapping[int, Tensor | None]) -> dict[int, Computed | None]:
        """Give the work of the devices that are in time. It is None if it is not finite."""
        chosen = list(models)
        largest_first = sorted(chosen, key=lambda device: self.experiment.weights[device], reverse=True)
        states = self.air.states.workers
        calls = [
            Call(self.names[device], "compute", (self.round, models[device], states.get(device, {})))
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

    def _record(self, deliveries: list[Delivery], aggregated: Aggregated) -> RoundRecord:
        scenario = self.scenario
        on_air = deliveries if scenario.scheme.over_the_air else []
        participants = _participants(deliveries)
        events = self.cluster.take_events()
        record = RoundRecord(
            metrics=aggregated.metrics | {"round": self.round, "participants": len(participants)},
            events=events,
            devices=links.per_device(scenario.devices, on_air),
            checkpoint=Checkpoint(self.round, self.air.schedule.clock, self.sounder.state(), self.air.states.copy()),
            repeatable=self.air.repeatable and not any(event.event in FAULTS for event in events),
            samples=aggregated.snapshot,
            noise_power=self.sounder.noise,
            sync=links.sync_estimates(self.sounder),
        )
        if on_air and self.round == 1:
            record.response = channel_response.on_waveforms(self.air, self.sounder, on_air[0].last.windows[0])
        record.metrics |= costs.airtime(self.air.schedule)
        record.metrics |= costs.broadcast(scenario, self.model, deliveries)
        record.metrics |= costs.uplink(scenario.scheme, on_air, len(participants))
        record.metrics |= costs.joules(scenario, self.air.schedule, record.metrics)
        record.metrics |= self.downlink_metrics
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
