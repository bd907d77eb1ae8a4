"""The arguments of one call of `aggregate`: whose updates they are, and what each weighs."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from airfed.core.errors import InputError
from airfed.core.options import per_device
from airfed.testbed import forms


class Updates:
    """Those of the devices that take part, which have an update and a weight above zero.

    Args:
        count: The number of all devices, if it is known.
        usual_weights: Those of all devices, for a call that gives none.
    """

    def __init__(
        self, updates: Any, weights: Any, devices: Any, count: int | None, usual_weights: list[float] | None
    ) -> None:
        self.given = _indexable(updates)
        self.is_stacked = isinstance(self.given, np.ndarray)
        numbers = _numbers(devices, len(self.given), count)
        self.count = count or len(numbers)
        if weights is None:
            usual = per_device(usual_weights or 1.0, self.count, "task.weights")
            weights = [usual[device] for device in numbers]
        else:
            weights = _weights(weights, len(numbers))
        if not self.is_stacked:
            weights = [0.0 if update is None else weight for update, weight in zip(self.given, weights, strict=True)]

        self.rows = {numbers[row]: row for row, weight in enumerate(weights) if weight}
        """Where each device's update is among those given."""
        if not self.rows:
            raise InputError("updates: no device has both an update and a weight above zero; skip this round")
        self.weights = [0.0] * self.count
        """Of all devices."""
        for device, row in self.rows.items():
            self.weights[device] = weights[row]

        device, row = next(iter(self.rows.items()))
        self.example = updates[row] if self.is_stacked else self.given[row]
        """The form that the estimate gets."""
        self.first = forms.arrays_of(self.given[row]) if self.is_stacked else self.arrays[device]
        self.to_check = {device: self.first} if self.is_stacked else self.arrays
        """The rows of one array are all alike."""

    @cached_property
    def arrays(self) -> dict[int, forms.Arrays]:
        """By device."""
        return {device: forms.arrays_of(self.given[row]) for device, row in self.rows.items()}

    def stacked_rows(self, devices: list[int]) -> np.ndarray:
        """``[devices, ...]``, of updates that came as one array. All of them in their order take no copy."""
        rows = [self.rows[device] for device in devices]
        return self.given if rows == list(range(len(self.given))) else self.given[rows]


def _indexable(updates: Any) -> Any:
    """One NumPy array, or a list."""
    if hasattr(updates, "shape"):
        if len(updates.shape):
            return forms.to_numpy(updates)
    elif isinstance(updates, Iterable) and not isinstance(updates, Mapping):
        return list(updates)
    raise InputError("updates: give an array of [devices, ...], or a list with one update for each device")


def _numbers(devices: Any, updates: int, count: int | None) -> list[int]:
    """The device of each update."""
    if devices is None:
        if count not in (None, updates):
            raise InputError(
                f"updates: there are {updates} for {count} devices; give None for each device that is absent, say "
                "whose they are with devices=, or set the scenario's devices"
            )
        return list(range(updates))
    if count is None:
        raise InputError(
            "devices: the first call names some, which does not tell how many there are; set the scenario's devices"
        )
    numbers = [number.item() if hasattr(number, "item") else number for number in devices]
    if len(numbers) != updates or len(set(numbers)) != updates:
        raise InputError(f"devices: {numbers} for {updates} updates; name a different device for each")
    for number in numbers:
        if type(number) is not int or not 0 <= number < count:
            raise InputError(f"devices: there is no device {number!r}; they are 0 to {count - 1}")
    return numbers


def _weights(given: Any, updates: int) -> list[float]:
    """None stands for zero."""
    wrong_form = InputError(f"weights: give a list or an array with one number for each of the {updates} updates")
    try:
        listed = forms.to_numpy(given).tolist() if hasattr(given, "shape") else given
        weights = [0.0 if weight is None else float(weight) for weight in listed]
    except (TypeError, ValueError):
        raise wrong_form from None
    if len(weights) != updates or isinstance(given, Mapping):
        raise wrong_form
    for weight in weights:
        if not 0 <= weight < math.inf:
            raise InputError(f"weights: {weight} is no weight; give a positive number, or zero to leave a device out")
    return weights
