"""One round of one trial, from the devices' vectors to the server's estimate and its metrics."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import Number, is_batched, map_tensors, number, of_all, reciprocal
from airfed.core.errors import RunError
from airfed.orchestrator import attackers
from airfed.orchestrator.link.segmenting import Segmenter
from airfed.orchestrator.metrics import costs, errors
from airfed.orchestrator.symbols.air import SymbolAir
from airfed.orchestrator.symbols.deployment import Deployment, TrialState
from airfed.orchestrator.symbols.exchange import Costs, SymbolExchange
from airfed.orchestrator.symbols.senders import Opening, Roster, Senders
from airfed.orchestrator.symbols.sounding import SymbolSounder
from airfed.phy.arrays import is_finite
from airfed.phy.attacks.base import AttackView
from airfed.phy.channels.symbol_fading import Chance, Devices, rows_of
from airfed.phy.frame import Frame
from airfed.phy.schemes import checks
from airfed.phy.schemes.messages import NextExchange, bits_of
from airfed.phy.schemes.views import Truth
from airfed.phy.segments import Segment
from airfed.results.records import Event


@dataclass
class Outcome:
    """Of a round. A trial in which nobody was heard has NaN for the estimate and its errors."""

    state: TrialState
    metrics: dict[str, Number]
    events: list[Event]
    mean: Tensor | None = None
    """The server's estimate of the weighted mean."""
    truth: Tensor | None = None
    """That of the honest participants."""
    figures: Tensor | None = None
    """``[devices, 3]``, as in ``devices.npy``."""


@dataclass
class _Delivered:
    """What a round's segments add up to."""

    mean: Tensor | None = None
    truth: Tensor | None = None
    heard: Number = True
    selected: Tensor | None = None
    """In any segment; none if the scheme does not select."""
    theory: Number = 0.0
    own_metrics: Counter[str] = field(default_factory=Counter)
    memories: list[tuple[Segment, Tensor, Tensor]] = field(default_factory=list)
    segments: int = 0


class TrialRound:
    """Args are as for `Senders`, and ``trial`` is this one's number."""

    def __init__(
        self,
        deployment: Deployment,
        state: TrialState,
        round_: int,
        trial: Tensor,
        trials: tuple[int, ...],
        together: bool,
    ) -> None:
        self.deployment = deployment
        self.experiment = deployment.experiment
        self.scenario = deployment.scenario
        self.scheme = self.scenario.scheme
        self.round = round_
        self.trials = trials
        self.together = together
        self.state = _working_copy(state)
        self.chance = Chance(trial, self._generator)
        self.air = SymbolAir(deployment, self.state, round_, self.chance)
        self.sounder = SymbolSounder(self.air, self.state.links)
        self.events: list[Event] = []

    def _generator(self, purpose: str, *indices: int) -> torch.Generator:
        return rng.generator(self.scenario.seed, f"symbols' {purpose}", self.round, *self.trials, *indices)

    def play(self, devices: Devices, honest: int, vectors: Tensor, model: Tensor | None) -> Outcome:
        """It may overwrite the scheduled devices' ``vectors``. The first ``honest`` of them do not attack."""
        scheduled = None
        ready = self.sounder.calibrate(devices) if self.scheme.over_the_air and len(devices) else devices
        if len(ready) < len(devices):
            scheduled = self._mean(devices[:honest], vectors[:honest]) if honest else None
            honest, vectors = self._without_uncalibrated(devices, ready, honest, vectors)
        if not len(ready):
            return self._unheard()
        roster = self._roster(ready, honest, vectors, model)
        senders = len(ready)
        self.spent = Costs(torch.zeros(senders, dtype=torch.float64), torch.zeros(senders, dtype=torch.bool))
        delivered = _Delivered()
        segmenter = Segmenter(self.experiment)
        while segmenter.values_done < self.experiment.length:
            self._sound(ready)
            segment = segmenter.next(senders, partial(self.sounder.conditions, ready))
            if not self._deliver(roster, segment, delivered):
                self.events.append(Event("server", "selected no device"))
                return self._unheard()
            segmenter.done(segment)
        self._commit_memories(ready, delivered)
        return self._scored(roster, delivered, scheduled)

    def _mean(self, devices: Devices, vectors: Tensor) -> Tensor:
        weights = rows_of(self.deployment.weights, devices)
        return (weights / weights.sum()).float() @ vectors

    def _without_uncalibrated(
        self, devices: Devices, ready: Devices, honest: int, vectors: Tensor
    ) -> tuple[int, Tensor]:
        known = set(ready)
        places = [place for place, device in enumerate(devices) if device in known]
        for device in set(devices) - known:
            self.events.append(Event(f"device-{device}", "not calibrated", "its pilots are lost in the noise"))
        return sum(place < honest for place in places), vectors[places]

    def _roster(self, devices: Devices, honest: int, vectors: Tensor, model: Tensor | None) -> Roster:
        attack = self.scenario.attack
        if attack and honest < len(devices):
            own = devices[honest:]
            numbers = own if isinstance(own, Tensor) else list(own)
            view = AttackView(self.scenario.seed, self.round, numbers, model, self.state.attack, self.trials)  # type: ignore[arg-type]
            vectors[honest:] = attackers.forged(attack, vectors[honest:].clone(), view)
        weights = rows_of(self.deployment.weights, devices)
        weights = weights / weights.sum()
        link_powers = rows_of(self.sounder.links.powers, devices)
        return Roster(devices, honest, weights, link_powers, vectors.mul_(weights.float()[:, None]))

    def _sound(self, devices: Devices) -> None:
        if self.scheme.over_the_air:
            self.sounder.sound(devices)

    def _deliver(self, roster: Roster, segment: Segment, delivered: _Delivered) -> bool:
        """Exchange until the segment is decoded. It is false if nobody is selected."""
        state = self.state
        memory = None if state.memory is None else segment.of_rows(rows_of(state.memory, roster.devices))
        senders = Senders(
            self.deployment, roster, self.round, segment, self.together, state.devices, memory, self.trials
        )
        first_shape = self.experiment.shape_of(segment.count)
        scratch: dict = {}
        outcome: Tensor | NextExchange = NextExchange()
        number_of_exchange = 0
        while isinstance(outcome, NextExchange):
            if number_of_exchange:
                self._sound(roster.devices)
            self.spent.broadcast_bits += bits_of(outcome.broadcast, self.scheme.bits)
            opening = Opening(number_of_exchange, outcome.broadcast)
            shape = outcome.shape or first_shape
            exchange = SymbolExchange(self.air, self.sounder, senders, opening, shape, state.server, scratch)
            selected = exchange.planned.selected
            if selected is not None:
                if not of_all(selected).any():
                    return False
                delivered.heard = delivered.heard & number(selected.any())
            outcome = checks.decoded(self.scheme, exchange.receive(self.spent), exchange.view)
            delivered.own_metrics.update(checks.own_metrics(self.scheme, exchange.view))
            self.events += [Event("server", event, str(detail)) for event, detail in exchange.view.events.items()]
            number_of_exchange += 1
        self._add_segment(exchange, outcome, delivered)
        return True

    def _add_segment(self, exchange: SymbolExchange, estimate: Tensor, delivered: _Delivered) -> None:
        senders = exchange.senders
        segment = senders.segment
        roster = senders.roster
        selected = exchange.planned.selected
        values = senders.values
        weights = roster.weights
        if selected is not None:
            values = values * selected[:, None]
            weights = weights * selected
            estimate = torch.where(selected.any(), estimate, 0)
            delivered.selected = selected if delivered.selected is None else delivered.selected | selected
        if not is_finite(estimate):
            raise RunError(f"the estimate of round {self.round} is not finite")
        truth = values[: roster.honest].sum(0)
        if selected is not None or roster.honest < len(values):
            truth = truth / weights[: roster.honest].sum().float()
        delivered.mean = segment.put(estimate, delivered.mean)
        delivered.truth = segment.put(truth, delivered.truth)
        delivered.theory += self._theory(exchange, values) * (segment.count / segment.length)
        delivered.segments += 1
        if (memory := senders.memory()) is not None:
            delivered.memories.append((segment, memory, exchange.view.selected))
        self.last_window = exchange.window

    def _theory(self, exchange: SymbolExchange, values: Tensor) -> Number:
        roster = exchange.senders.roster
        if not self.scheme.over_the_air or roster.honest < len(values):
            return math.nan
        view = exchange.new_view()
        view.plan = exchange.view.plan
        view._selected = exchange.planned.selected
        true_powers = self.air.true_powers(exchange.window.start, roster.devices)
        link_powers = true_powers if is_batched(true_powers) else true_powers.tolist()
        slot_symbols = Frame(self.scenario, exchange.window).slot_symbols
        truth = Truth(values, link_powers, self.scenario.channel, exchange.true_channels, slot_symbols)  # type: ignore[arg-type]
        if (memory := exchange.senders.committed_memory) is not None:
            truth._memory = memory * view.selected[:, None]
        return checks.theory(self.scheme, view, truth)

    def _commit_memories(self, devices: Devices, delivered: _Delivered) -> None:
        if not delivered.memories:
            return
        memory = self.state.memory
        if memory is None:
            memory = torch.zeros(self.scenario.devices, self.experiment.length)
        own = rows_of(memory, devices)
        for segment, changed, selected in delivered.memories:
            used = selected & delivered.heard
            kept = torch.where(used[:, None], changed, segment.of_rows(own))
            own = segment.into_rows(kept, own)
        places = torch.as_tensor(devices)[:, None].expand_as(own)
        self.state.memory = memory.scatter(0, places, own)

    def _scored(self, roster: Roster, delivered: _Delivered, scheduled: Tensor | None) -> Outcome:
        scenario = self.scenario
        spent = self.spent
        assert delivered.mean is not None and delivered.truth is not None
        selected = delivered.selected
        participants = len(roster.devices) if selected is None else number(selected.sum())
        found = {"participants": participants, "broadcast_bits": spent.broadcast_bits, **delivered.own_metrics}
        figures = None
        if self.scheme.over_the_air:
            true_powers = self.air.true_powers(self.last_window.start, roster.devices).double()
            figures = self._figures(roster, true_powers)
            found["energy"] = number(spent.energies.sum()) * reciprocal(participants * 1.0)
            found["control_bits"] = spent.control_bits + self.sounder.control_bits
            found |= {"channel_uses": spent.channel_uses, "segments": delivered.segments, "exchanges": spent.exchanges}
            found["calibration_error_db"] = errors.calibration_error_db(true_powers, roster.link_powers)
            found["theory_mse"] = delivered.theory * scenario.task.gain(scenario) ** 2
        if scheduled is None and selected is not None and roster.honest:
            scheduled = roster.values[: roster.honest].sum(0) / roster.weights[: roster.honest].sum().float()
        if roster.honest:
            found |= self._errors(delivered.mean, delivered.truth, scheduled)
        outcome = self._unheard(announce=False)
        if isinstance(delivered.heard, Tensor):  # In some trials of the batch nobody may have been selected.
            found = {
                name: _either(delivered.heard, value, outcome.metrics.get(name, math.nan))
                for name, value in found.items()
            }
            delivered.mean = torch.where(delivered.heard, delivered.mean, math.nan)
        outcome.metrics |= found
        outcome.mean = delivered.mean
        outcome.truth = delivered.truth
        outcome.figures = figures
        return outcome

    def _errors(self, mean: Tensor, truth: Tensor, scheduled: Tensor | None) -> dict[str, Number]:
        """There is no truth if only attackers were selected."""
        result = partial(self.scenario.task.result, self.scenario)
        signs = self.scheme.signs
        estimate = result(mean)
        if is_finite(truth):
            found = errors.errors(estimate, result(truth), signs)
        else:
            known = truth.isfinite().all()
            anyway = errors.errors(estimate, result(torch.where(known, truth, mean)), signs)
            found = {name: _either(known, value, math.nan) for name, value in anyway.items()}
        found["mse_scheduled"] = (
            found["mse"] if scheduled is None else errors.errors(estimate, result(scheduled), signs)["mse"]
        )
        return found

    def _figures(self, roster: Roster, true_powers: Tensor) -> Tensor:
        own = torch.stack((self.spent.energies, true_powers, roster.link_powers), 1)
        own = torch.where(self.spent.sent[:, None], own, math.nan)
        nobody = torch.full((self.scenario.devices, own.shape[1]), math.nan, dtype=torch.float64)
        return nobody.scatter(0, torch.as_tensor(roster.devices)[:, None].expand_as(own), own)

    def _unheard(self, announce: bool = True) -> Outcome:
        schedule = self.air.schedule
        state = self.state
        state.start = max(schedule.now, schedule.next_round)
        state.links = self.sounder.links
        state.fading = self.air.fading.held
        if announce:
            self.events.append(Event("server", "heard no device"))
        nothing = dict.fromkeys(
            ("participants", "energy", "channel_uses", "control_bits", "broadcast_bits", "segments", "exchanges"), 0
        )
        return Outcome(state, nothing | costs.airtime(schedule), self.events)


def _either(condition: Tensor, value: Number, otherwise: Number) -> Number:
    return number(torch.where(condition, torch.as_tensor(value, dtype=torch.float64), otherwise))


def _working_copy(state: TrialState) -> TrialState:
    """One whose dictionaries and tensors a scheme or an attack may change in place."""
    server, devices, attack = map_tensors(torch.clone, (state.server, state.devices, state.attack))
    return TrialState(state.start, state.links, state.fading, server, devices, state.memory, attack)
