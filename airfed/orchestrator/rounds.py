"""The round loop. It is the same whatever carries its calls."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import RunError
from airfed.nodes.device import Grant
from airfed.nodes.server import Planned, Senders
from airfed.nodes.transport.wire import Call
from airfed.orchestrator import metrics
from airfed.orchestrator.cluster.base import Cluster, Event
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.sounding import Sounder
from airfed.orchestrator.metrics import Uplink
from airfed.phy.frame import Window
from airfed.phy.schemes.base import Scheme, own_part
from airfed.phy.setup import State

ATTEMPTS = 3
"""How often an uplink is tried when it is spoiled through no device's fault."""
HEAVY_SECONDS = 0.005
"""Devices that take longer than this each to compute are given the cores in turn."""


@dataclass
class Outcome:
    """A finished round."""

    metrics: dict[str, float]
    events: list[Event]
    state: State
    """All that the next round depends on."""
    devices: list[tuple[float, float, float]]
    """Each device's energy, true link power and calibrated link power."""
    estimate: Tensor | None = None
    truth: Tensor | None = None
    samples: Tensor | None = None


class Rounds:
    def __init__(self, experiment: Experiment, cluster: Cluster, state: State) -> None:
        self.experiment, self.scenario, self.cluster = experiment, experiment.scenario, cluster
        self.air = Air(self.scenario, cluster)
        self.nodes, self.heavy = self.air.states, False
        self.diverged: set[str] = set()
        """The devices whose updates have not been finite since the last that was."""
        self.nodes |= state.get("nodes", {})
        self._brief_newcomers()
        self.nodes["server"] = cluster.ask("server", "state")
        self.sounder, self.names = Sounder(self.scenario, self.air), self.air.names
        if state:
            self.air.clock, self.air.next_round = state["clock"]
            self.sounder.restore(state["sounder"])

    def play(self, round_: int) -> Outcome:
        started, scenario, on_air = time.perf_counter(), self.scenario, self.scenario.scheme.over_the_air
        self.cluster.events += [Event(name, "rejoined") for name in self._brief_newcomers()]
        self.air.begin(round_)
        model = self.nodes["server"]["task"].get("model")
        vectors = self._compute(round_, model)
        arrived = self._aggregate(vectors)
        uplink = arrived if on_air else None

        senders = arrived.roster.devices if arrived else []
        values = self._weighted(vectors, senders)
        exact = arrived.exact if arrived else None
        last = round_ == scenario.rounds
        conclusion = self.cluster.ask("server", "aggregate", round_, uplink is not None, exact, last)
        self.nodes["server"] = conclusion.state
        self.cluster.events += [Event("server", event, detail) for event, detail in conclusion.events.items()]
        if not senders:
            self.cluster.events.append(Event("server", "heard no device"))

        events, self.cluster.events = self.cluster.events, []
        row = conclusion.metrics | metrics.costs(self.experiment, self.air, uplink, model)
        outcome = Outcome(row, events, self._state(round_), metrics.per_device(scenario.devices, uplink))
        if senders:
            outcome.estimate = scenario.task.result(scenario, conclusion.estimate)
            outcome.truth, outcome.samples = scenario.task.result(scenario, values.sum(0)), conclusion.samples
            row |= metrics.errors(scenario, outcome.estimate, outcome.truth)
        if uplink:
            row |= metrics.against_truth(self.experiment, uplink, values)
        row |= {"round": round_, "participants": len(senders), "seconds": time.perf_counter() - started}
        return outcome

    def _weighted(self, vectors: dict[int, Tensor], senders: list[int]) -> Tensor:
        """What the senders sent, ``[senders, length]``."""
        if not senders:
            return torch.empty(0, self.experiment.length)
        return torch.stack([vectors[device] for device in senders]).mul_(torch.tensor(self._weights(senders))[:, None])

    def _state(self, round_: int) -> State:
        return {
            "round": round_,
            "clock": [self.air.clock, self.air.next_round],
            "sounder": self.sounder.state(),
            "nodes": dict(self.nodes),
        }

    def _brief_newcomers(self) -> list[str]:
        """Give new nodes their state. A real radio that was reopened has a new clock, and must find the beacon anew."""
        if fresh := self.cluster.newcomers():
            if self.scenario.live:
                self.nodes |= {name: self.nodes[name] | {"tracker": {}} for name in fresh if name in self.nodes}
            self._restore(fresh)
        return fresh

    def _restore(self, names: list[str]) -> None:
        self.cluster.call([Call(name, "restore", (self.nodes.get(name, {}),)) for name in names])

    def _weights(self, senders: list[int]) -> list[float]:
        total = math.fsum(self.experiment.weights[device] for device in senders)
        return [self.experiment.weights[device] / total for device in senders]

    def _available(self) -> list[str]:
        return [
            name
            for name, weight in zip(self.names, self.experiment.weights, strict=True)
            if weight and self.cluster.present(name)
        ]

    def _choose(self, round_: int) -> list[int]:
        scenario, options = self.scenario, self.scenario.participation
        chosen = [device for device, weight in enumerate(self.experiment.weights) if weight]
        if options.fraction < 1:
            chosen.sort(key=lambda device: rng.key(scenario.seed, "chosen", round_, device))
            chosen = sorted(chosen[: max(1, round(options.fraction * len(chosen)))])
        if options.stragglers:
            slow = {d for d in chosen if abs(rng.uniform(scenario.seed, "straggler", round_, d)) < options.stragglers}
            self.cluster.events += [Event(self.names[device], "straggled") for device in sorted(slow)]
            chosen = [device for device in chosen if device not in slow]
        return [device for device in chosen if self.cluster.present(self.names[device])]

    def _compute(self, round_: int, model: Tensor | None) -> dict[int, Tensor]:
        chosen, arguments = self._choose(round_), (round_, model)
        largest_first = sorted(chosen, key=self.experiment.weights.__getitem__, reverse=True)
        calls = [Call(self.names[device], "compute", arguments) for device in largest_first]
        deadline, started = self.scenario.participation.deadline, time.perf_counter()
        results = self.cluster.call(calls, deadline=deadline, heavy=self.heavy and deadline is None)
        self.heavy = time.perf_counter() - started > HEAVY_SECONDS * len(calls)
        bad = [self.names[device] for device in chosen if results.get(self.names[device], True) is None]
        self.diverged = self.diverged | set(bad) if len(bad) == len(results) else set()
        if bad and all(name in self.diverged for name in self._available()):
            raise RunError(f"no device's update is finite in round {round_}; training has diverged")
        self.cluster.events += [Event(name, "left out", "its update is not finite") for name in bad]
        return {device: results[self.names[device]] for device in chosen if results.get(self.names[device]) is not None}

    def _aggregate(self, vectors: dict[int, Tensor]) -> Uplink | None:
        """Run the uplink, again with the survivors if it is spoiled. The air of a failed one is still counted."""
        senders, attempts = list(vectors), ATTEMPTS
        while senders and attempts:
            try:
                # Without autograd's bookkeeping small rounds are a sixth faster, but a user's scheme may need it.
                with torch.inference_mode(type(self.scenario.scheme) in Scheme.kinds.values()):
                    if not self.scenario.scheme.over_the_air:
                        return self._error_free(senders)
                    return self._uplink(ready) if (ready := self.sounder.sound(senders)) else None
            except SpoiledError as spoiled:
                self._restore(["server", *(self.names[device] for device in senders)])
                senders, attempts = [d for d in senders if d not in spoiled.devices], attempts - (not spoiled.devices)
                self.cluster.events.append(Event("server", "discarded an uplink", f"{len(senders)} devices remain"))
        return None

    def _uplink(self, senders: list[int]) -> Uplink:
        scheme, sounder = self.scenario.scheme, self.sounder
        window = self.air.window("payload", senders, *self.experiment.shape, scheme.turns, scheme.csi)
        known, channels = [None] * len(senders), None
        if scheme.csi == "transmit" and self.scenario.csi == "oracle":
            known, channels = self.cluster.ask(
                "emulator", "oracle", window, [(sounder.calibrated[d] or (0, 0))[1] for d in senders]
            )
        roster, planned = self._plan(window, known)
        precoders = planned.precoders
        grants = [
            Grant(own_part(planned.plan, index), None if precoders is None else precoders[index])
            for index in range(len(senders))
        ]
        sent = self.air.uplink(window, "transmit", grants, precoders)[1]
        self.nodes.update((self.names[device], own.state) for device, own in zip(senders, sent, strict=True))
        true_powers = (self.air.carried and self.air.carried.link_powers) or sounder.true_powers
        return Uplink(window, roster, planned.plan, sent, true_powers, channels, sounder.bits)

    def _error_free(self, senders: list[int]) -> Uplink:
        """The uplink of a scheme that is not over the air: its grids take the control plane."""
        window = self.air.window("payload", senders, *self.experiment.shape)
        roster, planned = self._plan(window, [None] * len(senders))
        encoded = self._ask_senders(senders, "encode", [(own_part(planned.plan, n),) for n in range(len(senders))])
        self.nodes.update((self.names[device], own.state) for device, own in zip(senders, encoded, strict=True))
        grids = torch.stack([own.grid for own in encoded])
        exact = grids.flatten(0, 1) if self.scenario.scheme.turns else grids.sum(0)
        return Uplink(window, roster, planned.plan, [], None, None, 0, exact[None])

    def _plan(self, window: Window, channels: Sequence[Tensor | None]) -> tuple[Senders, Planned]:
        """Collect the senders' reports, and have the server answer them."""
        senders = list(window.devices)
        weights = self._weights(senders)
        links = [self.sounder.links[device] for device in senders]
        arguments = [(window, *own) for own in zip(weights, links, channels, strict=True)]
        reports = self._ask_senders(senders, "report", arguments)
        roster = Senders(window.round, senders, weights, [link.power for link in links], self.sounder.noise, reports)
        return roster, self.cluster.ask("server", "plan", roster)

    def _ask_senders(self, senders: list[int], method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        names = [self.names[device] for device in senders]
        answers = self.cluster.call([Call(name, method, own) for name, own in zip(names, arguments, strict=True)])
        if len(answers) < len(names):
            raise SpoiledError({device for device, name in zip(senders, names, strict=True) if name not in answers})
        return [answers[name] for name in names]
