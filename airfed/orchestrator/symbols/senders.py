"""The devices' side of one segment, in groups that are run together or one device at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from airfed.core.batching import NotBatchedError, Number, for_each_row, is_batched, number
from airfed.orchestrator.symbols.deployment import Deployment
from airfed.phy.channels.symbol_fading import Devices
from airfed.phy.schemes.messages import AddressedPlan, Report, StackedReports, delivered, in_double, stacked
from airfed.phy.schemes.views import DeviceView
from airfed.phy.segments import Segment
from airfed.phy.sender import Sender
from airfed.phy.setup import State

PRECODER = "its precoder"
"""A name that travels with a device's entries of the plan."""


class Roster(NamedTuple):
    """A round's senders. The tensors have a row for each."""

    devices: Devices
    honest: int
    """So many come first, and any others attack."""
    weights: Tensor
    link_powers: Tensor
    values: Tensor
    """Weighted, and an attacker's as forged."""


@dataclass
class Opening:
    """What the senders are told as an exchange opens."""

    exchange: int
    broadcast: dict[str, Any]
    channels: Tensor | None = None
    blocks: Tensor | None = None


@dataclass
class Group:
    rows: slice
    sender: Sender
    scratch: dict[str, Any] = field(default_factory=dict)
    memory: Tensor | None = None
    """If the scheme has touched it."""


class Senders:
    """They have no objects of their own.

    Args:
        together: Whether a group is many devices in a batch, or one with Python's own numbers.
        states: Each device's, by its number. A scheme that keeps any is run one device at a time.
        memory: That of the segment's values, ``[senders, values]``.
        trials: Tells this trial's random streams from those of others.
    """

    def __init__(
        self,
        deployment: Deployment,
        roster: Roster,
        round_: int,
        segment: Segment,
        together: bool,
        states: dict[int, State],
        memory: Tensor | None,
        trials: tuple[int, ...],
    ) -> None:
        self.deployment = deployment
        self.roster = roster
        self.round = round_
        self.segment = segment
        self.together = together
        self.states = states
        self.trials = trials
        self.values = segment.of_rows(roster.values)
        self.committed_memory = memory
        scenario = deployment.scenario
        size = deployment.senders_at_once if together else 1
        honest = Sender(scenario.scheme, None)
        attacker = Sender(scenario.scheme, scenario.attack)
        self.groups = [
            Group(slice(first, min(first + size, stop)), sender)
            for start, stop, sender in ((0, roster.honest, honest), (roster.honest, len(roster.devices), attacker))
            for first in range(start, stop, size)
        ]
        self.numbers = {
            "device": torch.as_tensor(roster.devices),
            "weight": roster.weights,
            "link_power": roster.link_powers,
        }
        self.alike = {name: values[0].item() for name, values in self.numbers.items() if _are_alike(values)}
        """What all senders have in common stays a Python number, on which a scheme may use `math`."""

    def report(self, opening: Opening) -> Sequence[Report]:
        self.opening = opening
        reports = [
            self._call(group, lambda sender, values, view, _: sender.report(values, view)) for group in self.groups
        ]
        if not self.together:
            return reports
        columns = {}
        for name in reports[0]:
            pieces = [_column(report[name], group) for report, group in zip(reports, self.groups, strict=True)]
            columns[name] = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
        return StackedReports(columns, len(self.roster.devices))

    def bursts(
        self, groups: list[Group], plan: AddressedPlan, shape: tuple[int, int], precoders: Tensor | None
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Each group's rows, its grids ``[senders, slots, elements]`` and their energies."""

        def burst(sender: Sender, values: Tensor, view: DeviceView, own: dict[str, Any]) -> Any:
            precoder = own.pop(PRECODER, None)
            if not sender.scheme.over_the_air:
                return sender.exact_grid(values, view, plan.to_all | own), 0.0
            return tuple(sender.burst(values, view, plan.to_all | own, shape, precoder))

        each: dict[str, Any] = {
            name: stacked(entries) if self.together else entries for name, entries in plan.to_each.items()
        }
        if precoders is not None:
            each[PRECODER] = precoders
        for group in groups:
            grid, energy = self._call(group, burst, each)
            if self.together:
                yield group.rows, grid, _column(energy, group)
            else:
                yield group.rows, grid[None], stacked([energy])

    def groups_at(self, places: list[int] | None) -> list[Group]:
        """Those of the senders in these places, or of all."""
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
        return torch.cat(rows)

    def _call(self, group: Group, method: Callable[..., Any], each: dict[str, Any] | None = None) -> Any:
        """Call a method for the group's devices, with a device's own entries of ``each``."""
        index = group.rows if self.together else group.rows.start
        given = {name: values for name, values in self.numbers.items() if name not in self.alike}
        given |= {"values": self.values, "channel": self.opening.channels, "committed": self.committed_memory}
        rows = {name: None if values is None else values[index] for name, values in given.items()}
        rows |= {"scratch": group.scratch, "memory": group.memory}
        rows["own"] = {name: entries[index] for name, entries in (each or {}).items()}

        def on_device(row: dict[str, Any]) -> tuple[Any, dict[str, Any], Tensor | None]:
            view = self._view(row, group.rows.start)
            result = method(group.sender, row["values"], view, row["own"])
            self._keep_state(view)
            return result, view.scratch, view._memory

        result, group.scratch, group.memory = for_each_row(on_device, rows) if self.together else on_device(rows)
        return result

    def _view(self, row: dict[str, Any], first_place: int) -> DeviceView:
        deployment = self.deployment
        numbers = {name: self.alike[name] if name in self.alike else number(row[name]) for name in self.numbers}
        device: Number = numbers["device"]
        committed = row["committed"]
        if committed is None and is_batched(row["values"]):  # So that a scheme can add to it in place.
            committed = torch.zeros_like(row["values"][:1]).expand(self.segment.count)
        return DeviceView(
            setup=deployment.station,
            round=self.round,
            senders=len(self.roster.devices),
            tables=deployment.experiment.tables,
            state={} if isinstance(device, Tensor) else self.states.get(device, {}),
            prior=deployment.station.prior,
            segment=self.segment.number,
            length=self.segment.count,
            exchange=self.opening.exchange,
            broadcast=delivered(self.opening.broadcast),
            scratch=row["scratch"],
            _channel=row["channel"],
            _blocks=self.opening.blocks,
            _trials=self.trials,
            _stream=first_place if isinstance(device, Tensor) else None,
            _together=self.together,
            _committed_memory=committed,
            _memory=row["memory"],
            **numbers,
        )

    def _keep_state(self, view: DeviceView) -> None:
        if not view.state:
            return
        if self.together or isinstance(view.device, Tensor):
            raise NotBatchedError("the scheme keeps a state for each device, and they do not all have one alike")
        self.states[view.device] = view.state


def _are_alike(values: Tensor) -> bool:
    return not is_batched(values) and bool((values == values[0]).all())


def _column(entry: Any, group: Group) -> Tensor:
    """A row for each of a group's devices, also from what was the same Python number for all."""
    size = group.rows.stop - group.rows.start
    if isinstance(entry, list):
        return torch.stack([_column(item, group) for item in entry], 1)
    if not isinstance(entry, Tensor):
        return stacked([entry]).expand(size)
    return entry if entry.ndim > 1 else in_double(entry)
