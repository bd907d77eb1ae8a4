"""Settling what a data set's arrays mean where the keys do not say.

Bytes may be pixels or tokens, and ``[samples, 20, 6]`` may be grey images or sequences. The arrays cannot tell, but
the model mostly can, so it is built and tried on two samples in each way that is possible.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from airfed.core import global_rng
from airfed.core.errors import InputError, suggest
from airfed.tasks.learning import models
from airfed.tasks.learning.datasets import Dataset, targets
from airfed.tasks.learning.datasets.reading import ONLY, InputKind, Normalize, Reading, has_channels_last
from airfed.tasks.learning.problem import Problem

GivenKinds = Literal["auto"] | InputKind | dict[str, InputKind]
"""The value of ``task.inputs``."""
SEED = 0
"""Of the models that are tried. What the data means must not depend on a run's seed."""


class Attempt(NamedTuple):
    """How the model took to one reading of the inputs."""

    problem: Problem
    outputs: Tensor | None = None
    """None if it failed."""
    error: Exception | None = None
    wants_integers: bool = False


def possible_readings(data: Dataset, given: GivenKinds, normalize: Normalize, model: str) -> list[Reading]:
    """The likeliest first."""
    if isinstance(data.x_train, dict):
        choices = [_kinds_by_name(data.x_train, given)]
    elif isinstance(given, dict):
        raise InputError("task.inputs: the data set has one input, which has no name; give its kind alone")
    elif given == "auto":
        choices = [{ONLY: kind} for kind in _possible_kinds(data.x_train, model in models.BUILT_IN)]
    else:
        choices = [{ONLY: given}]
    if model in models.BUILT_IN and (ONLY not in choices[0] or given == "tokens"):
        raise InputError(f"task.model: {model} takes one array of numbers; for tokens or named inputs give your own")
    readings = [Reading(data, kinds, normalize) for kinds in choices]
    readings[0].check()
    return readings


def _possible_kinds(stored: np.ndarray, model_is_built_in: bool) -> list[InputKind]:
    kinds: list[InputKind] = []
    if stored.ndim in (3, 4):
        kinds.append("images")
    if stored.ndim != 4 or has_channels_last(stored):
        kinds.append("features")
    if stored.dtype.kind in "iu" and not model_is_built_in:
        kinds.append("tokens")
    return kinds


def _kinds_by_name(stored: dict[str, np.ndarray], given: GivenKinds) -> dict[str, InputKind]:
    if isinstance(given, str) and given != "auto":
        return dict.fromkeys(stored, given)
    stated = given if isinstance(given, dict) else {}
    names = [name.lower() for name in stored]  # As a scenario's keys are.
    for name in stated:
        if name not in names:
            raise InputError(f"task.inputs.{name}: the data set has no such input; {suggest(name, names)}")
    return {name: stated.get(name.lower()) or _kind_by_type(name, array) for name, array in stored.items()}


def _kind_by_type(name: str, stored: np.ndarray) -> InputKind:
    """Of one of several inputs, which have too many combinations to try."""
    if stored.dtype != np.uint8 and stored.dtype.kind != "f":
        return "tokens"
    if stored.ndim == 4:
        return "images"
    if stored.dtype == np.uint8:
        raise InputError(
            f"task.inputs.{name}: its bytes may be tokens or a mask, which stay as they are, or features or images, "
            "which are scaled; set it to tokens, features or images"
        )
    return "features"


def choose_reading(problem: Problem, readings: list[Reading]) -> Problem:
    """The problem with the first of the readings that suits its model."""
    if len(readings) == 1:
        return problem
    attempts = {}
    for reading in readings:
        kind = reading.kinds[ONLY]
        attempts[kind] = attempt = _attempt(replace(problem, reading=reading))
        if attempt.outputs is not None and not attempt.wants_integers:
            if kind == "images":
                _check_not_sequences(attempt)
            return attempt.problem
    return _last_resort(attempts)


def _attempt(problem: Problem) -> Attempt:
    reading = problem.reading
    may_be_tokens = reading.kinds[ONLY] != "tokens" and _stored(problem).dtype.kind in "iu"
    try:
        reading.check()
        with global_rng.seeded(SEED):
            learner = problem.build("cpu", SEED)
            outputs = problem.checked_outputs(learner, "cpu")
            inputs, _ = problem.probe_samples("cpu")
            return Attempt(problem, outputs, wants_integers=may_be_tokens and learner.casts_to_integers(inputs))
    except Exception as error:
        return Attempt(problem, error=error)


def _stored(problem: Problem) -> np.ndarray:
    stored = problem.reading.data.x_train
    assert isinstance(stored, np.ndarray)
    return stored


def _check_not_sequences(as_images: Attempt) -> None:
    """Refuse ``[samples, a, b]`` if the model takes it in both ways, and they differ. Bytes and squares are images."""
    problem = as_images.problem
    stored = _stored(problem)
    if stored.ndim != 3:
        return
    as_sequences = _attempt(replace(problem, reading=replace(problem.reading, kinds={ONLY: "features"})))
    if as_images.outputs is None or as_sequences.outputs is None:
        return
    looks_like_images = not may_be_sequences(stored)
    is_settled = as_images.outputs.shape == as_sequences.outputs.shape and (
        looks_like_images or torch.allclose(as_images.outputs, as_sequences.outputs, atol=1e-6, equal_nan=True)
    )
    if not is_settled:
        raise InputError(
            f"task.inputs: samples of {list(stored.shape[1:])} may be grey images or [time, features], which are "
            f"scaled and shaped differently, and {problem.model} takes both; set it to images or features"
        )


def _last_resort(attempts: dict[InputKind, Attempt]) -> Problem:
    """For a model that fails on every reading, or makes integers of floats and yet fails on integers."""
    for attempt in attempts.values():
        problem = attempt.problem
        if attempt.outputs is None:
            continue
        normalize = problem.reading.normalize
        is_scaled = normalize == "standard" or (normalize == "unit" and _stored(problem).dtype == np.uint8)
        if not is_scaled:
            return problem
        raise InputError(
            f"task.inputs: {problem.model} makes integers of its inputs, which scaling would spoil, but it fails on "
            f"tokens: {attempts['tokens'].error}. Set task.normalize: none to give it the stored numbers as floats, "
            f"or task.inputs: {problem.reading.kinds[ONLY]} to have them scaled"
        )
    first = next(iter(attempts.values()))
    if isinstance(first.error, InputError) and len({str(attempt.error) for attempt in attempts.values()}) == 1:
        raise first.error
    failures = [f"as {kind} of {list(own.problem.reading.shape)}: {own.error}" for kind, own in attempts.items()]
    raise InputError(f"task.model: {first.problem.model} fails on the samples {'; and '.join(failures)}")


def choose_classes(problem_with: Callable[[targets.Coding], Problem], data: Dataset, model: str) -> Problem:
    """Labels such as 1 to 9 stay as they are for a model that has a logit for each, without being told to."""
    needed = targets.logits_if_indices(data)
    if needed is None or model in models.BUILT_IN:
        return problem_with("auto")
    numbered = problem_with("classes")
    with global_rng.seeded(SEED), numbered.blaming_the_model():
        outputs = numbered.build("cpu", SEED).logits(numbered.probe_samples("cpu")[0])
    has_room = outputs.ndim == 2 and outputs.shape[1] >= needed
    return replace(numbered, targets=targets.read(data, "classes", "indices" if has_room else "auto"))


def may_be_sequences(stored: np.ndarray | dict[str, np.ndarray]) -> bool:
    """Whether they might be ``[samples, time, features]``. Bytes and squares count as images."""
    if isinstance(stored, dict) or stored.ndim != 3:
        return False
    return stored.dtype != np.uint8 and stored.shape[1] != stored.shape[2]
