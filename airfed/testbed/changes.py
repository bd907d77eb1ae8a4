"""Sending how trained models differ from the one that they started from."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from airfed.core.errors import InputError
from airfed.tasks import also_send
from airfed.tasks.learning.layout import SMALLEST_VARIANCE
from airfed.testbed.forms import Arrays, Place, name_of

VARIANCE_NAMES = ("running_var", "moving_variance")
"""PyTorch's and Keras's."""
BATCH_NORM_VECTORS = 4
"""Scale, offset, mean and variance."""


class Changes:
    """A call's models show which arrays are constants, and which are variances.

    A variance v travels as ln(v / v₀), so that no noise can make it negative.

    Args:
        sent: Arrays that are no constants, whatever the models show.
        earlier: What earlier calls have shown. An array that has travelled goes on as it did.
    """

    def __init__(
        self, start: Arrays, models: Sequence[Arrays], sent: Collection[Place], earlier: "Changes | None" = None
    ) -> None:
        first = models[0]
        floats = [place for place, array in first.items() if array.dtype.kind in "fc"]
        settled = set(earlier.changing if earlier else ())
        unsent = [place for place in floats if place not in sent and place not in settled]
        self.constants = {place for place in unsent if not _has_changed(place, start, models)}
        variances = {
            place
            for place in _variance_candidates(first)
            if start[place].any() and not any((model[place] < 0).any() for model in (start, *models))
        }
        self.variances: set[Place] = (variances - settled) | (earlier.variances & settled if earlier else set())
        self.changing: list[Place] = [place for place in floats if place not in self.constants]

    def has_changed_constants(self, start: Arrays, models: Sequence[Arrays]) -> bool:
        return any(_has_changed(place, start, models) for place in self.constants)

    def of(self, model: Arrays, start: Arrays) -> Arrays:
        """What a device sends."""
        changes = {}
        for place in self.changing:
            after = _widened(model[place])
            before = _widened(start[place])
            if place in self.variances:
                changes[place] = np.log(after + SMALLEST_VARIANCE) - np.log(before + SMALLEST_VARIANCE)
            elif np.isfinite(before).all():
                changes[place] = after - before
            else:  # Such as a mask of -inf, which stays as it is.
                changes[place] = np.where(after == before, 0, after - before)
        return changes

    def applied(self, changes: Arrays, start: Arrays) -> Arrays:
        """The floating-point arrays of the new model."""
        model = {place: start[place] for place in self.constants}
        for place, change in changes.items():
            before = _widened(start[place])
            if place in self.variances:
                model[place] = (before + SMALLEST_VARIANCE) * np.exp(change)
            else:
                model[place] = before + change
        return model


def check_start(start: Arrays, model: Arrays) -> None:
    for place, array in model.items():
        if place not in start or start[place].shape != array.shape:
            raise InputError(
                f"start: it has no {name_of(place) or 'array'} of {list(array.shape)}, which the updates have; "
                "give the model that the devices started from, in the same form"
            )


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)


def _has_changed(place: Place, start: Arrays, models: Sequence[Arrays]) -> bool:
    """In the models' precision, to which a device may have rounded the start. The quick comparison mostly suffices."""
    before = start[place].astype(models[0][place].dtype, copy=False)
    afters = (model[place] for model in models)
    return not all(np.array_equal(before, after) or np.array_equal(before, after, equal_nan=True) for after in afters)


def also_sent(patterns: list[str], model: Arrays) -> set[Place]:
    """The arrays that ``task.also_send`` asks for."""
    by_name = {name_of(place): place for place, array in model.items() if array.dtype.kind in "fc"}
    return {by_name[name] for name in also_send.matching(patterns, by_name)}


def _variance_candidates(model: Arrays) -> list[Place]:
    """By name. Among numbered arrays, batch norm's variance ends a series of equally long vectors, after its mean."""
    places = [place for place, array in model.items() if array.dtype.kind == "f"]
    named = [place for place in places if any(name in name_of(place) for name in VARIANCE_NAMES)]
    if named or not all(place and str(place[-1]).isdigit() for place in places):
        return named
    candidates = []
    for shape, alike in itertools.groupby(model, lambda place: model[place].shape):
        series = [place for place in alike if model[place].dtype.kind == "f"]
        if len(shape) == 1:
            candidates += series[:0:-BATCH_NORM_VECTORS]  # One layer may follow another.
    return candidates
