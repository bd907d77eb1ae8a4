"""The devices' side of one segment, in groups that are run together or one device at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from airfed.core.batching import (
    NotBatchedError,
    Number,
    are_alike,
    as_no_key,
    for_each_row,
    is_batched,
    map_tensors,
    number,
)
from airfed.core.threads import in_order
from airfed.orchestrator.symbols.deployment import Deployment
from airfed.phy.channels.symbol_fading import Devices
from airfed.phy.schemes.messages import Plan, Planned, Report, StackedReports, delivered, in_double, stacked
from airfed.phy.schemes.views import DeviceView
from airfed.phy.segments import Segment
from airfed.phy.sender import Sender
from airfed.phy.setup import State

FEWEST_PARALLEL_GROUPS = 8
"""Fewer are not worth starting threads for."""


class Roster(NamedTuple):
    """A round's senders. The tensors have a row for each."""

    round: int
    streams: tuple[int, ...]
    """Tells the trial's random streams from those of other batches."""
    devices: Devices
    attackers: list[int]
    """Their places."""
    weights: Tensor
    link_powers: Tensor
    values: Tensor
    """Weighted, and an attacker's as forged."""

    @property
    def has_honest(self) -> bool:
        return len(self.attackers) < len(self.devices)


def honest_places(senders: int, attackers: list[int]) -> list[int]:
    return sorted(set(range(senders)).difference(attackers))


@dataclass
class Opening:
    """What the senders are told as an exchange opens."""

    exchange: int
    broadcast: dict[str, Any]
    shape: tuple[int, int]
    channels: Tensor | None = None
    blocks: Tensor | None = None


@dataclass
class _Group:
    rows: slice
    sender: Sender
    scratch: dict[str, Any] = field(default_factory=dict)
    memory: Tensor | None = None
    """If the scheme has touched it."""


class _Own(NamedTuple):
    """What differs from device to device: for one device, or with a row for each of several."""

    values: Tensor
    numbers: dict[str, Tensor]
    """Of its view."""
    channel: Tensor | None
    committed_memory: Tensor | None
    plan: Plan
    precoder: Tensor | None


_Method = Callable[[Sender, _Own, DeviceView], Any]


class Senders:
    """They have no objects of their own.

    Args:
        together: Whether a group is many devices in a batch, or one with Python's own numbers.
        states: Each device's, by its number. A scheme that keeps any is run one device at a time.
        memory: That of the segment's values, ``[senders, values]``.
    """

    def __init__(
        self,
        deployment: Deployment,
        roster: Roster,
        segment: Segment,
        together: bool,
        states: dict[int, State],
        memory: Tensor | None,
    ) -> None:
        self.deployment = deployment
        self.roster = roster
        self.segment = segment
        self.together = together
        self.states = states
        self.values = segment.of_rows(roster.values)
        self.committed_memory = memory
        scenario = deployment.scenario
        self.groups = list(self._grouped(Sender(scenario.scheme, None), Sender(scenario.scheme, scenario.attack)))
        numbers = {
            "device": torch.as_tensor(roster.devices),
            "weight": roster.weights,
            "link_power": roster.link_powers,
        }
        self.alike = {name: values[0].item() for name, values in numbers.items() if are_alike(values)}
        """What all senders have in common stays a Python number, on which a scheme may use `math`."""
        self.differing = {name: values for name, values in numbers.items() if name not in self.alike}

    def _grouped(self, honest: Sender, attacking: Sender) -> Iterator[_Group]:
        """Neighbours that behave alike. Attackers keep their places, or a scheme could tell them by those."""
        attackers = set(self.roster.attackers)
        first = 0
        for attacks, neighbours in itertools.groupby(range(len(self.roster.devices)), attackers.__contains__):
            places = range(first, first + len(list(neighbours)))
            yield from self._in_groups(places, attacking if attacks else honest)
            first = places.stop

    def _in_groups(self, places: range, sender: Sender) -> list[_Group]:
        size = self.deployment.senders_at_once if self.together else 1
        return [_Group(slice(first, min(first + size, places.stop)), sender) for first in places[::size]]

    def report(self, opening: Opening) -> Sequence[Report]:
        self.opening = opening
        self.own_values, self.own_channels = self.deployment.experiment.lent((self.values, opening.channels))
        reports = list(self._call_each(self.groups, _report, {}, None))
        if not self.together:
            return reports
        columns = {}
        for name in reports[0]:
            pieces = [_column(report[name], group) for report, group in zip(reports, self.groups, strict=True)]
            columns[name] = _joined(pieces)
        return StackedReports(columns, len(self.roster.devices))

    def bursts(
        self, places: list[int] | None, planned: Planned, shape: tuple[int, int]
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """For each group in these places, or of all: its rows, ``[senders, slots, elements]`` and energies."""

        def burst(sender: Sender, own: _Own, view: DeviceView) -> tuple[Tensor, Number]:
            plan = planned.plan.to_all | own.plan
            if not sender.scheme.over_the_air:
                return sender.exact_grid(own.values, view, plan), 0.0
            return sender.burst(own.values, view, plan, shape, own.precoder)

        to_each = planned.plan.to_each
        if self.together:
            to_each = {name: stacked(entries) for name, entries in to_each.items()}
        groups = self._groups_at(places)
        results = self._call_each(groups, burst, to_each, planned.precoders)
        for group, (grid, energy) in zip(groups, results, strict=True):
            if self.together:
                yield group.rows, grid, _column(energy, group)
            else:
                yield group.rows, grid[None], stacked([energy])

    def _groups_at(self, places: list[int] | None) -> list[_Group]:
        if places is None or len(places) == len(self.roster.devices):
            return self.groups
        if self.together:
            raise NotBatchedError("the senders' bursts are not all alike")
        return [self.groups[place] for place in places]

    def memory(self) -> Tensor | None:
        """What the scheme has made of it, ``[senders, values]``, if it has touched any."""
        if all(group.memory is None for group in self.groups):
            return None
        rows = []
        for group in self.groups:
            if group.memory is not None:
                rows.append(group.memory if self.together else group.memory[None])
            elif self.committed_memory is not None:
                rows.append(self.committed_memory[group.rows])
            else:
                rows.append(torch.zeros_like(self.values[group.rows]))
        return _joined(rows)

    def _call_each(
        self, groups: list[_Group], method: _Method, to_each: Plan, precoders: Tensor | None
    ) -> Iterator[Any]:
        """On all cores, unless those are busy with batches of trials or the time goes into Python."""

        def call(group: _Group) -> Any:
            with self.deployment.experiment.without_autograd():  # Each thread has a mode of its own.
                return self._call(group, method, to_each, precoders)

        if self.together and len(groups) >= FEWEST_PARALLEL_GROUPS and not is_batched(self.values):
            return in_order((partial(call, group) for group in groups), parallel=True)
        return (self._call(group, method, to_each, precoders) for group in groups)

    def _call(self, group: _Group, method: _Method, to_each: Plan, precoders: Tensor | None) -> Any:
        """Call a method for the group's devices, each with its own entries of the plan and its own precoder."""
        index = group.rows if self.together else group.rows.start
        of_all = _Own(self.own_values, self.differing, self.own_channels, self.committed_memory, {}, precoders)
        of_group = map_tensors(lambda rows: rows[index], of_all)
        of_group = of_group._replace(plan={name: entries[index] for name, entries in to_each.items()})

        def on_device(given: tuple[_Own, dict[str, Any], Tensor | None]) -> tuple[Any, dict[str, Any], Tensor | None]:
            own, scratch, memory = given
            view = self._view(own, group.rows.start)
            view.scratch = scratch
            view._memory = memory
            result = method(group.sender, own, view)
            self._keep_state(view)
            return result, view.scratch, view._memory

        given = (of_group, group.scratch, group.memory)
        result, group.scratch, group.memory = for_each_row(on_device, given) if self.together else on_device(given)
        return result

    def _view(self, own: _Own, first_place: int) -> DeviceView:
        deployment = self.deployment
        numbers: dict[str, Number] = self.alike | {name: number(value) for name, value in own.numbers.items()}
        is_known = not isinstance(numbers["device"], Tensor)
        device: Number = numbers["device"] if is_known else as_no_key(numbers["device"])
        return DeviceView(
            setup=deployment.station,
            round=self.roster.round,
            device=device,
            senders=len(self.roster.devices),
            weight=numbers["weight"],
            link_power=numbers["link_power"],
            tables=deployment.tables,
            state=self.states.get(device, {}) if is_known else {},
            prior=deployment.station.prior,
            segment=self.segment.number,
            length=self.segment.count,
            exchange=self.opening.exchange,
            broadcast=delivered(self.opening.broadcast),
            _channel=own.channel,
            _blocks=self.opening.blocks,
            _trials=self.roster.streams,
            _stream=first_place,
            _in_batch=is_batched(own.values),
            _together=self.together,
            _committed_memory=own.committed_memory,
            _values=own.values,
        )

    def _keep_state(self, view: DeviceView) -> None:
        if not view.state:
            return
        if self.together or isinstance(view.device, Tensor):
            raise NotBatchedError("the scheme keeps a state for each device, and they may not all have one alike")
        self.states[view.device] = view.state


def _report(sender: Sender, own: _Own, view: DeviceView) -> Report:
    return sender.report(own.values, view)


def _joined(pieces: list[Tensor]) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces)


def _column(entry: Any, group: _Group) -> Tensor:
    """A row for each of a group's devices, also from what was the same Python number for all."""
    if isinstance(entry, list):
        return torch.stack([_column(item, group) for item in entry], 1)
    if not isinstance(entry, Tensor):
        return stacked([entry]).expand(group.rows.stop - group.rows.start)
    return entry if entry.ndim > 1 else in_double(entry)
