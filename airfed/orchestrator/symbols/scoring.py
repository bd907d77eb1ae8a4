"""The costs and errors of one round of one trial. They mean what those of a waveform do."""

import math
from collections import Counter
from functools import partial
from typing import Any

import torch
from torch import Tensor

from airfed.core.batching import Number, is_batched, number, reciprocal
from airfed.core.errors import RunError
from airfed.orchestrator import attackers
from airfed.orchestrator.metrics import costs, errors
from airfed.orchestrator.symbols.air import SymbolAir
from airfed.orchestrator.symbols.exchange import SymbolExchange
from airfed.orchestrator.symbols.outcome import Outcome, SenderFigures
from airfed.orchestrator.symbols.senders import Roster, honest_places
from airfed.phy.arrays import is_finite
from airfed.phy.frame import Frame
from airfed.phy.schemes import checks
from airfed.phy.schemes.messages import bits_of
from airfed.phy.schemes.views import Truth


class Score:
    """Adds up a round's exchanges and segments.

    Args:
        scheduled_mean: That of the honest devices that were scheduled, if some of them are not in the roster.
    """

    def __init__(self, air: SymbolAir, roster: Roster, scheduled_mean: Tensor | None) -> None:
        self.air = air
        self.scenario = air.scenario
        self.scheme = air.scenario.scheme
        self.roster = roster
        self.scheduled_mean = scheduled_mean
        self.totals: Counter[str] = Counter()
        self.energies = torch.zeros(len(roster.devices), dtype=torch.float64)
        self.has_sent = torch.zeros(len(roster.devices), dtype=torch.bool)
        self.heard: Tensor | bool = True
        """Whether somebody was selected in each exchange. Only in a batch can it be false."""
        self.selected: Tensor | None = None
        """In any segment; none if the scheme does not select."""
        self.mean: Tensor | None = None
        self.truth: Tensor | None = None

    def add_exchange(self, exchange: SymbolExchange) -> None:
        scheme = self.scheme
        planned = exchange.planned
        self.totals.update(checks.own_metrics(scheme, exchange.view))
        self.totals["broadcast_bits"] += bits_of(exchange.opening.broadcast, scheme.bits)
        if planned.selected is not None:
            self.heard = self.heard & number(planned.selected.any())
        if not scheme.over_the_air:
            return
        self.totals["exchanges"] += 1
        self.totals["channel_uses"] += sum(map(costs.channel_uses, exchange.windows))
        self.totals["control_bits"] += costs.report_bits(scheme, exchange.reports) + planned.bits(scheme.bits)
        self.energies = exchange.energies if self.totals["exchanges"] == 1 else self.energies + exchange.energies
        sending = planned.sending()
        self.has_sent = torch.ones_like(self.has_sent) if sending is None else self.has_sent | sending
        self.true_powers = self.air.true_powers(exchange.window.start, self.roster.devices)

    def add_segment(self, last: SymbolExchange, estimate: Tensor) -> None:
        segment = last.senders.segment
        selected = last.planned.selected
        values = last.senders.values
        weights = self.roster.weights
        if selected is not None:
            values = values * selected[:, None]
            weights = weights * selected
            estimate = torch.where(selected.any(), estimate, 0)
            self.selected = selected if self.selected is None else self.selected | selected
        if not is_finite(estimate):
            raise RunError(f"the estimate of round {self.roster.round} is not finite")
        all_count = selected is None and not self.roster.attackers
        self.mean = segment.put(estimate, self.mean)
        self.truth = segment.put(values.sum(0) if all_count else self._honest_mean(values, weights), self.truth)
        if self.scheme.over_the_air:
            share = segment.count / segment.length
            self.totals["theory_mse"] += (
                self._theory(last, values) * share * self.scenario.task.gain(self.scenario) ** 2
            )
            self.totals["segments"] += 1

    def _honest_mean(self, values: Tensor, weights: Tensor) -> Tensor:
        """NaN if the honest senders have no weight."""
        if self.roster.attackers:
            honest = honest_places(len(values), self.roster.attackers)
            values, weights = values[honest], weights[honest]
        return values.sum(0) / weights.sum().float()

    def _theory(self, exchange: SymbolExchange, values: Tensor) -> Number:
        """No scheme's closed form knows of attackers."""
        if self.roster.attackers or not self.scenario.suits_closed_forms:
            return math.nan
        view = exchange.new_view()
        view.plan = exchange.view.plan
        view._selected = exchange.planned.selected
        link_powers: Any = self.true_powers if is_batched(self.true_powers) else self.true_powers.tolist()
        slot_symbols = Frame(self.scenario, exchange.windows[0]).slot_symbols
        values = self.air.deployment.experiment.lent(values)
        truth = Truth(values, link_powers, self.scenario.channel, exchange.true_channels, slot_symbols)
        if (memory := exchange.senders.committed_memory) is not None:
            truth._memory = memory * view.selected[:, None]
        return checks.theory(self.scheme, view, truth)

    def complete(self, silence: Outcome, sounding_bits: int) -> Outcome:
        """Given the outcome that the round would have if nobody had been heard."""
        assert self.mean is not None
        roster = self.roster
        found: dict[str, Number] = dict(self.totals)
        found["participants"] = len(roster.devices) if self.selected is None else number(self.selected.double().sum())
        figures = None
        if self.scheme.over_the_air:
            found["energy"] = number(self.energies.sum()) * reciprocal(found["participants"])
            found["control_bits"] = found["control_bits"] + sounding_bits
            found["calibration_error_db"] = errors.calibration_error_db(self.true_powers.double(), roster.link_powers)
            devices = torch.as_tensor(roster.devices)
            figures = SenderFigures(devices, self.has_sent, self.energies, self.true_powers, roster.link_powers)
        if roster.has_honest:
            found |= self._errors()
        if self.truth is not None and not is_finite(torch.where(torch.as_tensor(self.heard), self.truth, 0)):
            silence.events.append(attackers.ALONE)
        mean = self.mean
        if isinstance(self.heard, Tensor):
            mean = torch.where(self.heard, mean, math.nan)
            for name, value in found.items():
                found[name] = _either(self.heard, value, silence.metrics.get(name, math.nan))
        return Outcome(silence.state, silence.metrics | found, silence.events, mean, self.truth, figures)

    def _errors(self) -> dict[str, Number]:
        assert self.mean is not None and self.truth is not None
        result = partial(self.scenario.task.result, self.scenario)
        against = partial(errors.errors, result(self.mean), signs=self.scheme.signs)
        if is_finite(self.truth):
            found = against(result(self.truth))
        else:  # Only attackers were selected, at least in some trials.
            known = self.truth.isfinite().all()
            anyway = against(result(torch.where(known, self.truth, self.mean)))
            found = {name: _either(known, value, math.nan) for name, value in anyway.items()}
        scheduled = self.scheduled_mean
        if scheduled is None and self.selected is not None:
            scheduled = self._honest_mean(self.roster.values, self.roster.weights)
        found["mse_scheduled"] = found["mse"] if scheduled is None else against(result(scheduled))["mse"]
        return found


def _either(condition: Tensor, value: Number, otherwise: Number) -> Number:
    return number(torch.where(condition, torch.as_tensor(value, dtype=torch.float64), otherwise))
