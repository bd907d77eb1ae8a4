"""The round loop. It is the same whatever carries its calls."""

import math
import time
from dataclasses import dataclass

import torch
from torch import Tensor

from airfed.nodes.server import Roster
from airfed.nodes.transport.wire import Call
from airfed.orchestrator import metrics
from airfed.orchestrator.air import Air, SpoiledError
from airfed.orchestrator.cluster import Cluster, Event
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.metrics import Uplink
from airfed.orchestrator.sounding import Sounder
from airfed.phy import keyed
from airfed.phy.errors import RunError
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
        self._muster()
        self.nodes["server"] = cluster.ask("server", "state")
        self.sounder, self.names = Sounder(self.scenario, self.air), self.air.names
        if state:
            self.air.clock, self.air.next_round = state["clock"]
            self.sounder.restore(state["sounder"])

    def play(self, round_: int) -> Outcome:
        started, scenario, on_air = time.perf_counter(), self.scenario, self.scenario.scheme.over_the_air
        self.cluster.events += [Event(name, "rejoined") for name in self._muster()]
        self.air.begin(round_)
        model = self.nodes["server"]["task"].get("model")
        vectors = self._compute(round_, model)
        uplink = self._aggregate(vectors) if on_air else None

        senders = uplink.roster.devices if uplink else [] if on_air else list(vectors)
        values = self._weighted(vectors, senders)
        exact = values.sum(0) if senders and not on_air else None
        last = round_ == scenario.rounds
        conclusion = self.cluster.ask("server", "conclude", round_, uplink is not None, exact, last)
        self.nodes["server"] = conclusion.state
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

    def _muster(self) -> list[str]:
        """Give new nodes their state. A real radio that was reopened has a new clock, and must find the beacon anew."""
        if fresh := self.cluster.muster():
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
            chosen.sort(key=lambda device: keyed.key(scenario.seed, "chosen", round_, device))
            chosen = sorted(chosen[: max(1, round(options.fraction * len(chosen)))])
        if options.stragglers:
            slow = {d for d in chosen if abs(keyed.uniform(scenario.seed, "straggler", round_, d)) < options.stragglers}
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
                    return self._uplink(ready) if (ready := self.sounder.sound(senders)) else None
            except SpoiledError as spoiled:
                self._restore(["server", *(self.names[device] for device in senders)])
                senders, attempts = [d for d in senders if d not in spoiled.devices], attempts - (not spoiled.devices)
                self.cluster.events.append(Event("server", "discarded an uplink", f"{len(senders)} devices remain"))
        return None

    def _uplink(self, senders: list[int]) -> Uplink:
        scheme, sounder, cluster = self.scenario.scheme, self.sounder, self.cluster
        window = self.air.window("payload", senders, *self.experiment.shape, scheme.turns, scheme.csi)
        weights, links = self._weights(senders), [sounder.links[device] for device in senders]
        known, channels = [None] * len(senders), None
        if scheme.csi == "transmit" and self.scenario.csi == "oracle":
            known, channels = cluster.ask(
                "emulator", "oracle", window, [(sounder.calibrated[d] or (0, 0))[1] for d in senders]
            )

        names = [self.names[device] for device in senders]
        reports = cluster.call(
            [Call(name, "report", (window, *own)) for name, *own in zip(names, weights, links, known, strict=True)]
        )
        if len(reports) < len(names):
            raise SpoiledError({device for device, name in zip(senders, names, strict=True) if name not in reports})
        roster = Roster(
            window.round, senders, weights, [link.power for link in links], sounder.noise, [reports[n] for n in names]
        )
        plan = cluster.ask("server", "plan", roster)
        sent = self.air.uplink(window, "transmit", [own_part(plan, index) for index in range(len(senders))])[1]
        self.nodes.update((name, own.state) for name, own in zip(names, sent, strict=True))
        true_powers = (self.air.carried and self.air.carried.link_powers) or sounder.true_powers
        return Uplink(window, roster, plan, sent, true_powers, channels, sounder.bits)
