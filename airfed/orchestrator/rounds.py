"""The round loop. It is the same whatever carries its calls."""

import time

from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.server import Aggregated
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.sounding import Sounder
from airfed.orchestrator.link.uplink import Payload, Uplink
from airfed.orchestrator.metrics import costs, errors, links
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import RoundRecord

HEAVY_SECONDS = 0.005
"""Devices that take longer than this each to compute are given the cores in turn."""
FAULTS = ("lost", "late", "rejoined", "discarded an uplink")
"""Events that would not come again if their round were played again."""


class Rounds:
    def __init__(self, experiment: Experiment, cluster: Cluster, checkpoint: Checkpoint) -> None:
        self.experiment = experiment
        self.scenario = experiment.scenario
        self.cluster = cluster
        self.names = self.scenario.device_names
        self.candidates = [device for device, weight in enumerate(experiment.weights) if weight]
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

    def play(self, round_: int) -> RoundRecord:
        started = time.perf_counter()
        self._readmit()
        self.air.schedule.begin(round_)
        vectors = self._compute(round_, self._choose(round_))
        payloads = self.uplink.send(list(vectors))
        aggregated = self._aggregate(round_, payloads)
        record = self._record(round_, vectors, payloads, aggregated)
        self.model = aggregated.model
        record.metrics["seconds"] = time.perf_counter() - started
        return record

    def _readmit(self) -> None:
        if returned := self.cluster.newcomers():
            self.sounder.forget(self.air.admit(returned))
        for name in returned:
            self.cluster.record(name, "rejoined")

    def _choose(self, round_: int) -> list[int]:
        drawn = self.scenario.participation.draw(self.candidates, self.scenario.seed, round_)
        for device in drawn.stragglers:
            self.cluster.record(self.names[device], "straggled")
        return [device for device in drawn.punctual if self.cluster.present(self.names[device])]

    def _compute(self, round_: int, chosen: list[int]) -> dict[int, Tensor]:
        """Broadcast the model, and give the vectors of the devices that are in time with a finite one."""
        largest_first = sorted(chosen, key=lambda device: self.experiment.weights[device], reverse=True)
        calls = [Call(self.names[device], "compute", (round_, self.model)) for device in largest_first]
        deadline = self.scenario.participation.deadline
        started = time.perf_counter()
        results = self.cluster.call(calls, deadline=deadline, heavy=self.computing_is_heavy and deadline is None)
        self.computing_is_heavy = time.perf_counter() - started > HEAVY_SECONDS * len(calls)
        answers = {device: results[self.names[device]] for device in chosen if self.names[device] in results}
        vectors = {device: vector for device, vector in answers.items() if vector is not None}
        not_finite = [self.names[device] for device in answers if device not in vectors]
        if vectors:
            self.diverged.clear()
        elif not_finite:
            self._check_divergence(round_, not_finite)
        for name in not_finite:
            self.cluster.record(name, "left out", "its update is not finite")
        return vectors

    def _check_divergence(self, round_: int, not_finite: list[str]) -> None:
        """With few devices in each round, it takes several rounds to know that all have diverged."""
        self.diverged.update(not_finite)
        candidates = (self.names[device] for device in self.candidates)
        if all(name in self.diverged for name in candidates if self.cluster.present(name)):
            raise RunError(f"no device's update is finite in round {round_}; training has diverged")

    def _aggregate(self, round_: int, payloads: list[Payload]) -> Aggregated:
        last = round_ == self.scenario.rounds
        aggregated: Aggregated
        if payloads:
            aggregated = self.cluster.ask("server", "aggregate", round_, last, payloads[-1].exact_grid)
        else:
            aggregated = self.cluster.ask("server", "skip", round_, last)
            self.cluster.record("server", "heard no device")
        self.air.states.server = aggregated.state
        for event, detail in aggregated.events.items():
            self.cluster.record("server", event, detail)
        return aggregated

    def _record(
        self, round_: int, vectors: dict[int, Tensor], payloads: list[Payload], aggregated: Aggregated
    ) -> RoundRecord:
        scenario = self.scenario
        on_air = payloads if scenario.scheme.over_the_air else []
        senders = {device for payload in payloads for device in payload.senders.devices}
        metrics = {"round": round_, "participants": len(senders)}
        events = self.cluster.take_events()
        record = RoundRecord(
            metrics=aggregated.metrics | metrics,
            events=events,
            devices=links.per_device(scenario.devices, on_air),
            checkpoint=Checkpoint(round_, self.air.schedule.clock, self.sounder.state(), self.air.states.copy()),
            repeatable=self.air.repeatable and not any(event.event in FAULTS for event in events),
            samples=aggregated.snapshot,
        )
        record.metrics |= costs.airtime(self.air.schedule)
        record.metrics |= costs.broadcast(self.model)
        record.metrics |= costs.uplink(scenario.scheme, on_air)
        if aggregated.estimate is not None:
            values = [payload.weighted(vectors) for payload in payloads]
            truth = None
            for payload, own in zip(payloads, values, strict=True):
                truth = payload.segment.put(own.sum(0), truth)
            assert truth is not None
            record.estimate = scenario.task.result(scenario, aggregated.estimate)
            record.truth = scenario.task.result(scenario, truth)
            record.metrics |= errors.errors(record.estimate, record.truth, scenario.scheme.signs)
            record.metrics |= links.against_truth(self.experiment, payloads, values)
        return record
