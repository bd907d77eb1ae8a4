"""What a scheme sends on the control plane: reports, plans and broadcasts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from airfed.core.batching import Number, is_batched, number
from airfed.core.errors import RunError

Report = dict[str, Any]
"""What a device tells the server before its burst: real or complex numbers and tensors, by name. A tensor without axes
arrives as a number."""

Plan = dict[str, Any]
"""The server's answer, by name. A number goes to all senders. A list or a tensor has an entry for each sender, along
its first axis, unless it is wrapped in `ToAll` or `Private`."""


@dataclass(frozen=True, slots=True)
class ToAll:
    """In a plan: a tensor that every sender gets whole. Its bits are counted once."""

    value: Any


@dataclass(frozen=True, slots=True)
class Private:
    """In a plan: something that only `Scheme.decode` and `Scheme.theory` need. No device gets it, and it is free."""

    value: Any


class NextExchange(msgspec.Struct, frozen=True):
    """What `Scheme.decode` returns in place of the estimate, to have the senders report and send again."""

    broadcast: dict[str, Any] = {}
    """Numbers and tensors by name, which all nodes then have as ``view.broadcast``. They add to ``broadcast_bits``."""
    shape: tuple[int, int] | None = None
    """The slots and elements of the next grid, if they are not those of the first."""


class AddressedPlan(msgspec.Struct, array_like=True):
    """A plan's entries, sorted by who gets them."""

    to_all: Plan = {}
    to_each: Plan = {}
    private: Plan = {}

    @classmethod
    def of(cls, plan: Plan, senders: int) -> "AddressedPlan":
        addressed = cls()
        for name, entry in _named(plan, "plan").items():
            if isinstance(entry, ToAll):
                addressed.to_all[name] = _plain(entry.value, name)
            elif isinstance(entry, Private):
                addressed.private[name] = _plain(entry.value, name)
            elif _is_number(entry := _plain(entry, name)):
                addressed.to_all[name] = entry
            elif len(entry) == senders:
                addressed.to_each[name] = entry
            else:
                raise RunError(
                    f"plan gave {len(entry)} numbers as {name!r}, and there are {senders} senders; give one for each, "
                    "or wrap them in airfed.ToAll, or in airfed.Private if only the server needs them"
                )
        return addressed

    def whole(self) -> Plan:
        """As the server knows it."""
        return self.to_all | self.to_each | self.private

    def parts(self, senders: int) -> list[Plan]:
        """What each sender is told."""
        parts = [dict(self.to_all) for _ in range(senders)]
        for name, entries in self.to_each.items():
            are_numbers = isinstance(entries, Tensor) and entries.ndim == 1 and not is_batched(entries)
            for part, entry in zip(parts, entries.tolist() if are_numbers else entries, strict=True):
                part[name] = entry
        return parts

    def bits(self, bits: Callable[[str], int], sending: Tensor | None) -> Number:
        """What it costs, if only the senders with these flags get their entries."""
        if sending is None:
            return bits_of(self.to_all, bits) + bits_of(self.to_each, bits)
        total: Number = bits_of(self.to_all, bits)
        for name, entries in self.to_each.items():
            sizes = torch.tensor([_real_numbers(entry) for entry in entries])
            total = total + bits(name) * number((sizes * sending).sum())
        return total


class Planned(msgspec.Struct, array_like=True):
    """What the server has decided for an exchange. Each of the last three is none if the scheme leaves it open."""

    plan: AddressedPlan
    selected: Tensor | None
    elements: list[int] | None = None
    precoders: Tensor | None = None

    def sending(self) -> Tensor | None:
        """Whether each sender has a burst in this exchange, unless all have."""
        return self.selected if self.elements is None else torch.tensor(self.elements) > 0

    def bits(self, bits: Callable[[str], int]) -> Number:
        """Of the selection, and of the plan as far as it goes to devices that send."""
        selection = 0 if self.selected is None else len(self.selected)
        return selection + self.plan.bits(bits, self.sending())

    def places_by_elements(self, senders: int, elements: int) -> dict[int, list[int]]:
        """The places, among the senders, of those that send each number of elements. ``elements`` is the usual one."""
        if self.elements:
            counts = self.elements
        elif self.selected is not None:
            counts = (self.selected * elements).tolist()
        else:
            return {elements: list(range(senders))}
        places: dict[int, list[int]] = {}
        for place, count in enumerate(counts):
            if count:
                places.setdefault(count, []).append(place)
        return places


class StackedReports(Sequence[Report]):
    """The senders' reports, held as one ``[senders, ...]`` tensor for each name."""

    def __init__(self, columns: dict[str, Tensor], senders: int) -> None:
        self.columns = columns
        self.senders = senders

    def __len__(self) -> int:
        return self.senders

    def __getitem__(self, index: Any) -> Any:
        places = range(self.senders)[index]
        if isinstance(places, range):
            return [self[place] for place in places]
        return {name: _delivered(column[places]) for name, column in self.columns.items()}


def sendable(message: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """A report or broadcast in the types that travel. ``origin`` names the method that returned it."""
    entries = _named(message, origin).items()
    return {name: entry if type(entry) is float else _delivered(_plain(entry, name)) for name, entry in entries}


def delivered(message: Mapping[str, Any]) -> dict[str, Any]:
    """A device's own copy of a message, so that it makes no difference which nodes share a process."""
    return {name: entry if type(entry) is float else _delivered(entry) for name, entry in message.items()}


def bits_of(message: Mapping[str, Any], bits: Callable[[str], int]) -> int:
    """What a message costs, given the bits of one real number of each name."""
    return sum(bits(name) * _real_numbers(entry) for name, entry in message.items())


def stacked(entries: Sequence[Any] | Tensor) -> Tensor:
    """The senders' numbers or tensors as ``[senders, ...]``. Numbers come in double precision."""
    if isinstance(entries, Tensor):
        return entries
    if not any(issubclass(kind, Tensor) for kind in set(map(type, entries))):
        return torch.from_numpy(np.array(entries))
    return torch.stack([entry if isinstance(entry, Tensor) else stacked([entry])[0] for entry in entries])


def in_double(numbers: Tensor) -> Tensor:
    return numbers.to(torch.complex128 if numbers.is_complex() else torch.float64)


def _is_number(entry: Any) -> bool:
    return not entry.ndim if isinstance(entry, Tensor) else not isinstance(entry, list)


def _named(message: Any, origin: str) -> Mapping[str, Any]:
    if not isinstance(message, dict):
        raise RunError(f"{origin} must give a dictionary of numbers and tensors by name, not {type(message).__name__}")
    return message


def _plain(entry: Any, name: str) -> Any:
    """A Python number, a tensor with axes that the scheme no longer holds, or a list of those."""
    if type(entry) in (float, int, bool, complex):
        return entry
    if isinstance(entry, list | tuple):
        return [_plain(item, name) for item in entry]
    if not hasattr(entry, "ndim"):
        raise RunError(f"{name!r} is a {type(entry).__name__}, and only numbers, lists and arrays can be sent")
    if isinstance(entry, Tensor) and is_batched(entry):
        return entry if entry.ndim else in_double(entry)
    return torch.as_tensor(entry).detach().clone() if entry.ndim else entry.item()


def _delivered(entry: Any) -> Any:
    """Real numbers arrive as floats."""
    if isinstance(entry, float | complex):
        return entry
    if isinstance(entry, list):
        return [_delivered(item) for item in entry]
    if isinstance(entry, Tensor):
        if entry.ndim:
            return entry.clone()
        return in_double(entry) if is_batched(entry) else _delivered(entry.item())
    return float(entry)


def _real_numbers(entry: Any) -> int:
    if isinstance(entry, float | int):
        return 1
    if isinstance(entry, list):
        return sum(map(_real_numbers, entry))
    tensor = torch.as_tensor(entry)
    return 2 * tensor.numel() if tensor.is_complex() else tensor.numel()
