"""One round of one trial, from the devices' vectors to the server's estimate."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import holds_for_all, is_batched, map_tensors, of_all
from airfed.orchestrator import attackers
from airfed.orchestrator.link.segmenting import Segmenter
from airfed.orchestrator.metrics import costs
from airfed.orchestrator.symbols.air import SymbolAir
from airfed.orchestrator.symbols.deployment import Deployment, TrialState
from airfed.orchestrator.symbols.exchange import SymbolExchange
from airfed.orchestrator.symbols.outcome import Outcome
from airfed.orchestrator.symbols.plain_python import without_global_draws
from airfed.orchestrator.symbols.scoring import Score
from airfed.orchestrator.symbols.senders import Opening, Roster, Senders, honest_places
from airfed.orchestrator.symbols.sounding import SymbolSounder
from airfed.phy.attacks.base import AttackView
from airfed.phy.channels.symbol_fading import Chance, Devices, rows_of
from airfed.phy.schemes import checks
from airfed.phy.schemes.messages import NextExchange
from airfed.phy.segments import Segment
from airfed.results.records import Event


class TrialRound:
    """It leaves the state that it is given as it is.

    Args:
        trial: This one's number, without axes.
        streams: Tells its batch's random streams from those of others.
        together: Whether the devices are run in a batch too.
    """

    def __init__(
        self,
        deployment: Deployment,
        state: TrialState,
        round_: int,
        trial: Tensor,
        streams: tuple[int, ...],
        together: bool,
    ) -> None:
        self.deployment = deployment
        self.scenario = deployment.scenario
        self.scheme = self.scenario.scheme
        self.round = round_
        self.streams = streams
        self.together = together
        server, devices, attack = map_tensors(torch.clone, (state.server, state.devices, state.attack))
        self.state = TrialState(state.start, state.links, state.fading, server, devices, state.memory, attack)
        self.generator = partial(_generator, self.scenario.seed, (round_, *streams))
        self.air = SymbolAir(deployment, state, round_, Chance(trial, self.generator))
        self.sounder = SymbolSounder(self.air, state.links)
        self.events: list[Event] = []
        self.memories: list[tuple[Segment, Tensor, Tensor]] = []
        """Each segment's error memories, with the senders that were selected for it."""
        self.delivered: Score | None = None

    def play(self, devices: Devices, attacking: list[int], vectors: Tensor, model: Tensor | None) -> Outcome:
        """It overwrites the scheduled devices' ``vectors``. Any attackers are in the places ``attacking``."""
        is_watched = self.deployment.experiment.runs_users_code and (self.together or is_batched(vectors))
        with without_global_draws(self.scheme) if is_watched else nullcontext():
            outcome = self._play(devices, attacking, vectors, model)
        outcome.metrics |= costs.joules(self.scenario, self.air.schedule, outcome.metrics)
        return outcome

    def _play(self, devices: Devices, attacking: list[int], vectors: Tensor, model: Tensor | None) -> Outcome:
        scheduled_mean = None
        ready = self.sounder.calibrate(devices) if self.scheme.over_the_air and len(devices) else devices
        if len(ready) < len(devices):
            if honest := honest_places(len(devices), attacking):
                scheduled_mean = self._shares(_at(devices, honest)).float() @ vectors[honest]
            places = self._places_of(ready, devices)
            attacking = [new for new, old in enumerate(places) if old in attacking]
            vectors = vectors[places]
        if not len(ready):
            return self._unheard()
        roster = self._roster(ready, attacking, vectors, model)
        score = Score(self.air, roster, scheduled_mean)
        segmenter = Segmenter(self.deployment.experiment)
        while segmenter.values_done < self.deployment.experiment.length:
            self.sounder.sound(ready)
            segment = segmenter.next(len(ready), partial(self.sounder.conditions, ready))
            if not self._deliver(roster, segment, score):
                self.events.append(Event("server", "selected no device"))
                return self._unheard()
            segmenter.done(segment)
        self._commit_memories(ready, score.heard)
        self.delivered = score
        return score.complete(self._outcome(), self.sounder.control_bits)

    def participants(self) -> list[int]:
        """After `play`, and not in a batch of trials: the devices whose values are in the estimate."""
        if self.delivered is None:
            return []
        devices = torch.as_tensor(self.delivered.roster.devices)
        selected = self.delivered.selected
        return (devices if selected is None else devices[selected]).tolist()

    def _shares(self, devices: Devices) -> Tensor:
        weights = rows_of(self.deployment.weights, devices)
        return weights / weights.sum()

    def _places_of(self, calibrated: Devices, devices: Devices) -> list[int]:
        known = set(calibrated)
        reason = "its pilots are lost in the noise" if self.scenario.measures_link_powers else "its link has no power"
        for device in devices:
            if device not in known:
                self.events.append(Event(f"device-{device}", "not calibrated", reason))
        return [place for place, device in enumerate(devices) if device in known]

    def _roster(self, devices: Devices, attacking: list[int], vectors: Tensor, model: Tensor | None) -> Roster:
        attack = self.scenario.attack
        if attack and attacking:
            numbers: Any = _at(devices, attacking)
            view = AttackView(self.scenario.seed, self.round, numbers, model, self.state.attack, self.streams)
            vectors[attacking] = attackers.forged(attack, vectors[attacking], view)
        weights = self._shares(devices)
        link_powers = rows_of(self.sounder.links.powers, devices)
        return Roster(
            self.round, self.streams, devices, attacking, weights, link_powers, vectors.mul_(weights.float()[:, None])
        )

    def _deliver(self, roster: Roster, segment: Segment, score: Score) -> bool:
        """Exchange until the segment is decoded. It is false if nobody is selected."""
        state = self.state
        memory = None if state.memory is None else segment.of_rows(rows_of(state.memory, roster.devices))
        senders = Senders(self.deployment, roster, segment, self.together, state.devices, memory)
        first_shape = self.deployment.experiment.shape_of(segment.count)
        opening = Opening(0, {}, first_shape)
        scratch: dict[str, Any] = {}
        while True:
            exchange = SymbolExchange(self.air, self.sounder, senders, opening, state.server, scratch)
            selected = exchange.planned.selected
            if selected is not None and not of_all(selected).any():
                return False
            outcome = checks.decoded(self.scheme, exchange.receive(), exchange.view)
            self._note_events(exchange.view.events)
            score.add_exchange(exchange)
            if not isinstance(outcome, NextExchange):
                break
            opening = Opening(opening.exchange + 1, outcome.broadcast, outcome.shape or first_shape)
            self.sounder.sound(roster.devices)
        score.add_segment(exchange, outcome)
        if (changed := senders.memory()) is not None:
            self.memories.append((segment, changed, exchange.view.selected))
        return True

    def _note_events(self, events: dict[str, str]) -> None:
        for event, detail in events.items():
            text = str(detail)
            self.events.append(
                Event("server", event, "it differs among the trials" if "BatchedTensor" in text else text)
            )

    def _commit_memories(self, devices: Devices, heard: Tensor | bool) -> None:
        if not self.memories:
            return
        memory = self.state.memory
        if memory is None:
            memory = torch.zeros(self.scenario.devices, self.deployment.experiment.length)
        own = rows_of(memory, devices)
        for segment, changed, selected in self.memories:
            used = selected & heard
            kept = changed if holds_for_all(used) else torch.where(used[:, None], changed, segment.of_rows(own))
            own = segment.into_rows(kept, own)
        if not isinstance(devices, range):
            own = memory.scatter(0, torch.as_tensor(devices)[:, None].expand_as(own), own)
        self.state.memory = own

    def _unheard(self) -> Outcome:
        self.events.append(Event("server", "heard no device"))
        return self._outcome()

    def _outcome(self) -> Outcome:
        """With the air that the round has taken, and nothing yet to show for it."""
        schedule = self.air.schedule
        self.state.start = max(schedule.now, schedule.next_round)
        self.state.links = self.sounder.links
        self.state.fading = self.air.fading.held
        return Outcome.of_silence(self.state, schedule, self.events)


def _generator(seed: int, indices: tuple[int, ...], purpose: str) -> torch.Generator:
    """As a method, it would tie the round and its air into a cycle that keeps their tensors alive."""
    return rng.generator(seed, f"symbols' {purpose}", *indices)


def _at(devices: Devices, places: list[int]) -> Devices:
    return devices[places] if isinstance(devices, Tensor) else [devices[place] for place in places]
