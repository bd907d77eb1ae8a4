"""From a call's updates to the devices' vectors, and from the estimate to the caller's form."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import InputError, RunError
from airfed.testbed import forms
from airfed.testbed.changes import Changes, also_sent, check_start
from airfed.testbed.forms import Arrays, Place
from airfed.testbed.layout import Layout, memory_of
from airfed.testbed.updates import Updates


class Packer:
    """It is made from the first call, or from one that has more to send than the ``earlier`` packer has room for.

    ``start`` is that of `aggregate`.
    """

    def __init__(
        self, updates: Updates, start: Arrays | None, also_send: list[str], earlier: "Packer | None" = None
    ) -> None:
        earlier_layout = earlier.layout if earlier else None
        self.changes: Changes | None = None
        self.layout: Layout = Layout(updates.first, earlier=earlier_layout)
        if not self.layout.length:
            raise InputError("updates: they hold no floating-point values, and only those travel; convert them")
        self.layout.check(updates.to_check)
        if start is None and also_send:
            raise InputError("task.also_send: without start, all floating-point arrays travel; remove it")
        if start is not None:
            check_start(start, updates.first)
            sent = also_sent(also_send, updates.first)
            self.changes = Changes(start, list(updates.arrays.values()), sent, earlier.changes if earlier else None)
            self.layout = Layout(updates.first, self.changes.constants, earlier_layout)
        if not self.layout.length:
            raise InputError(
                "updates: no model differs from start, so nothing would travel. If they share their memory with it, "
                "give copies; if they change only later, set task.also_send: ['*']"
            )

    def share_memory(self, updates: Updates) -> bool:
        """Whether two updates are other lists or dicts of the very same arrays, as when one model trains for all."""
        if updates.is_stacked:
            return False
        containers = {id(updates.given[row]): updates.arrays[device] for device, row in updates.rows.items()}
        memories = {tuple(memory_of(own[place]) for place in self.layout.travelling) for own in containers.values()}
        return len(memories) < len(containers)

    def fitting(self, updates: Updates, start: Arrays | None) -> "Packer":
        """The packer for a later call: this one, unless the updates have new arrays, or a constant has changed."""
        if (start is None) != (self.changes is None):
            raise InputError("start: give it in every call of a Testbed, or in none")
        if added := updates.first.keys() - self.layout.entries.keys():
            self.layout.check({device: _without(added, arrays) for device, arrays in updates.to_check.items()})
            return Packer(updates, start, [], self)
        self.layout.check(updates.to_check)
        if self.changes and start is not None:
            check_start(start, updates.first)
            if self.changes.has_changed_constants(start, list(updates.arrays.values())):
                return Packer(updates, start, [], self)
        return self

    @np.errstate(all="ignore")  # The round leaves out what is not finite, and says so.
    def vectors(self, updates: Updates, start: Arrays | None, devices: list[int]) -> Tensor:
        """New ``[devices, length]``."""
        vectors = torch.empty(len(devices), self.layout.length)
        if updates.is_stacked and not (self.changes or self.layout.complex):  # The same in one step, for many devices.
            vectors.numpy()[:] = updates.stacked_rows(devices).reshape(vectors.shape)
            return vectors
        for device, vector in zip(devices, vectors.numpy(), strict=True):
            arrays = updates.arrays[device]
            self.layout.pack(self.changes.of(arrays, start) if self.changes and start else arrays, vector)
        return vectors

    @np.errstate(over="raise")
    def result(self, updates: Updates, start: Arrays | None, estimate: Tensor | None) -> Any:
        """In the form of an update, and in memory of its own. With no estimate, nothing changes."""
        try:
            arrays = self._arrays(updates, start, estimate)
            copies = {place: np.array(arrays[place], like.dtype.type) for place, like in updates.first.items()}
        except FloatingPointError:
            raise RunError("the estimate is beyond the range of the updates' dtype; the noise is too strong") from None
        return forms.in_form_of(updates.example, copies)

    def _arrays(self, updates: Updates, start: Arrays | None, estimate: Tensor | None) -> Arrays:
        if estimate is None:
            return start or {place: np.zeros_like(array) for place, array in updates.first.items()}
        arrays = self.layout.unpack(estimate.contiguous().numpy(force=True))
        if self.changes and start:
            arrays = self.changes.applied(arrays, start)
        if self.layout.integers:
            weights = [updates.weights[device] for device in updates.arrays]
            arrays |= self.layout.off_air(list(updates.arrays.values()), weights)
        return arrays


def _without(places: set[Place], arrays: Arrays) -> Arrays:
    return {place: array for place, array in arrays.items() if place not in places}
