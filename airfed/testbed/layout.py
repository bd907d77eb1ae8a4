"""Which arrays of an update travel, and how they become one vector and arrays again."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from airfed.core.errors import InputError
from airfed.testbed.forms import Arrays, Place, name_of


class Entry(NamedTuple):
    """What an array must keep from device to device, and from call to call."""

    shape: tuple[int, ...]
    kind: str
    """``real``, ``complex`` or ``integer``."""

    def __str__(self) -> str:
        return f"{self.kind} {list(self.shape)}"


KINDS = {"f": "real", "c": "complex", "i": "integer", "u": "integer", "b": "integer"}


class Layout:
    """The vector holds the floating-point arrays in order, as float32. Integers are no signal, and stay off the air.

    Args:
        first: Any update of the call.
        constants: Floating-point arrays that stay off the air too.
        earlier: A layout that the updates have outgrown. Its arrays keep their places, and the others follow them.
    """

    def __init__(self, first: Arrays, constants: Collection[Place] = (), earlier: "Layout | None" = None) -> None:
        self.entries = {place: Entry(array.shape, KINDS[array.dtype.kind]) for place, array in first.items()}
        self.integers = [place for place, entry in self.entries.items() if entry.kind == "integer"]
        floats = [place for place in first if place not in self.integers and place not in constants]
        settled = [*earlier.travelling, *earlier.tied] if earlier else []
        added = [place for place in floats if place not in settled]
        self.tied: dict[Place, Place] = (earlier.tied if earlier else {}) | _tied(first, added)
        """The names under which a state dict has a tensor again, each with its first name. It travels once."""
        self.travelling: list[Place] = [place for place in (*settled, *added) if place not in self.tied]
        self.complex = {place for place in self.travelling if self.entries[place].kind == "complex"}
        sizes = [first[place].size * (2 if place in self.complex else 1) for place in self.travelling]
        self.edges = [0, *itertools.accumulate(sizes)]
        self.length = self.edges[-1]

    def check(self, updates: dict[int, Arrays]) -> None:
        """Refuse updates, given by device, that do not fit."""
        for device, arrays in updates.items():
            found = {place: (array.shape, KINDS[array.dtype.kind]) for place, array in arrays.items()}
            if found != self.entries:
                place = next(place for place in self.entries | found if self.entries.get(place) != found.get(place))
                raise InputError(
                    f"updates: {name_of(place) or 'the array'} of device {device} is "
                    f"{Entry(*found[place]) if place in found else 'missing'}, and in an earlier update it was "
                    f"{self.entries.get(place, 'missing')}; all updates of a Testbed need one form, so give zeros "
                    "for an array that no longer changes"
                )
            for place, first_place in self.tied.items():
                if not _are_one(arrays[place], arrays[first_place]):
                    raise InputError(
                        f"updates: {name_of(place)} and {name_of(first_place)} were one tensor in an earlier update, "
                        f"and so travel once, but differ on device {device}; tie them everywhere, or give copies"
                    )
        for place in self.integers:
            first, *others = (arrays[place] for arrays in updates.values())
            if first.size > 1 and not all(np.array_equal(first, other) for other in others):
                raise InputError(
                    f"updates: {name_of(place)} holds integers that differ among the devices, and is no counter; "
                    "convert it to floating point to send it, or leave it out"
                )

    def pack(self, arrays: Arrays, vector: np.ndarray) -> None:
        """Write the travelling arrays into ``[length]``."""
        parts = [_pairs(arrays[place]) if place in self.complex else arrays[place] for place in self.travelling]
        np.concatenate(parts, axis=None, out=vector)

    def unpack(self, vector: np.ndarray) -> Arrays:
        """The travelling arrays, as views of the vector."""
        arrays = {}
        for place, (first, end) in zip(self.travelling, itertools.pairwise(self.edges), strict=True):
            part = vector[first:end]
            arrays[place] = (part.view(np.complex64) if place in self.complex else part).reshape(
                self.entries[place].shape
            )
        return arrays | {place: arrays[first_place] for place, first_place in self.tied.items()}

    def off_air(self, updates: Sequence[Arrays], weights: Sequence[float]) -> Arrays:
        """The integers: each counter's weighted mean, rounded, and each other array as all devices have it."""
        arrays = {place: updates[0][place] for place in self.integers}
        counters = [place for place, array in arrays.items() if array.size == 1]
        if counters:
            counts = np.array([[update[place].item() for place in counters] for update in updates], np.int64)
            # Differences keep the last digits of counts that a double could not hold.
            means = counts[0] + np.rint(np.average(counts - counts[0], 0, weights)).astype(np.int64)
            arrays |= {place: np.full_like(arrays[place], mean) for place, mean in zip(counters, means, strict=True)}
        return arrays


def _pairs(array: np.ndarray) -> np.ndarray:
    return np.stack((array.real, array.imag), -1)


def memory_of(array: np.ndarray) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    """The same for arrays that are one."""
    return array.__array_interface__["data"][0], array.shape, array.strides


def _tied(update: Arrays, places: list[Place]) -> dict[Place, Place]:
    named = [place for place in places if place and isinstance(place[-1], str) and update[place].size]
    first_places: dict[object, Place] = {}
    for place in named:
        first_places.setdefault(memory_of(update[place]), place)
    return {place: first for place in named if (first := first_places[memory_of(update[place])]) != place}


def _are_one(first: np.ndarray, second: np.ndarray) -> bool:
    return memory_of(first) == memory_of(second) or np.array_equal(first, second, equal_nan=True)
