"""What a scheme sends on the control plane: reports, plans and broadcasts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import torch
from torch import Tensor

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
            elif not isinstance(entry := _plain(entry, name), list | Tensor):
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
            for part, entry in zip(parts, entries, strict=True):
                part[name] = entry
        return parts


def sendable(message: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """A report or broadcast in the types that travel. ``origin`` names the method that returned it."""
    return {name: _delivered(_plain(entry, name)) for name, entry in _named(message, origin).items()}


def delivered(message: Mapping[str, Any]) -> dict[str, Any]:
    """A device's own copy of a message, so that it makes no difference which nodes share a process."""
    return {name: _delivered(entry) for name, entry in message.items()}


def bits_of(message: Mapping[str, Any], bits: Callable[[str], int]) -> int:
    """What a message costs, given the bits of one real number of each name."""
    return sum(bits(name) * _real_numbers(entry) for name, entry in message.items())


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
    return torch.as_tensor(entry).detach().clone() if entry.ndim else entry.item()


def _delivered(entry: Any) -> Any:
    """Real numbers arrive as floats."""
    if isinstance(entry, float | complex):
        return entry
    if isinstance(entry, list):
        return [_delivered(item) for item in entry]
    if isinstance(entry, Tensor):
        return entry.clone() if entry.ndim else _delivered(entry.item())
    return float(entry)


def _real_numbers(entry: Any) -> int:
    if isinstance(entry, float | int):
        return 1
    if isinstance(entry, list):
        return sum(map(_real_numbers, entry))
    tensor = torch.as_tensor(entry)
    return 2 * tensor.numel() if tensor.is_complex() else tensor.numel()
