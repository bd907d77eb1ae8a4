"""What stored labels mean, and so what a model must give for a sample."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from airfed.core.errors import InputError
from airfed.tasks.learning.datasets.dataset import Dataset
from airfed.tasks.learning.datasets.reading import is_whole

TargetKind = Literal["classes", "flags", "values"]
"""One class of several; answers of yes or no; or real numbers."""
Coding = Literal["auto", "classes", "indices", "values"]
"""The choices of ``task.targets``."""

MOST_CLASSES = 1_000_000
DIGITS = 10
"""Whole labels below this are class numbers, however few of them occur."""
IGNORED = -100
"""In a sequence of labels it marks a position that has none, as in PyTorch."""
STRATA = 10
"""The groups into which a partition finds real values cut."""
STRATA_COLUMNS = 16
"""So many of a sample's flags or classes are enough to sort by. Of its values, the first is."""
REGRESSION = "for a regression set task.loss: mse"


@dataclass(frozen=True, eq=False)
class Targets:
    """Class numbers from 0 as int64, or else float32: ``[samples, ...]``."""

    kind: TargetKind
    train: np.ndarray
    test: np.ndarray
    outputs: int
    """The classes, or the numbers that a sample has."""

    def strata(self) -> np.ndarray:
        """A class for each training sample. Other targets are sorted, and cut into groups of equal size."""
        if self.kind == "classes" and self.train.ndim == 1:
            return self.train
        rows = self.train.reshape(len(self.train), -1)
        sort_keys = rows[:, 0] if self.kind == "values" else rows[:, :STRATA_COLUMNS]
        distinct, ranks = np.unique(sort_keys, axis=0, return_inverse=True)
        if len(distinct) <= STRATA:
            return ranks
        samples_below = np.searchsorted(np.sort(ranks), ranks)
        return STRATA * samples_below // len(ranks)


def kind_of(data: Dataset, coding: Coding) -> TargetKind:
    """For a loss of the user's own, which does not tell."""
    if coding != "auto":
        return "values" if coding == "values" else "classes"
    labels = _all_labels(data)
    if labels.dtype.kind == "f":
        return "values"
    if labels.dtype.kind == "U" or _is_one_hot(labels) or (labels.ndim == 1 and _are_numbered(np.unique(labels))):
        return "classes"
    raise InputError(
        f"task.targets: whole numbers from {labels.min()} to {labels.max()} may be classes or values to your loss; "
        "set it to values, classes or indices"
    )


def read(data: Dataset, kind: TargetKind, coding: Coding) -> Targets:
    labels = _all_labels(data)
    if kind == "classes":
        coded = _classes(labels, coding)
        outputs = int(coded.max()) + 1
    else:
        coded = _flags(labels) if kind == "flags" else _values(labels)
        outputs = math.prod(coded.shape[1:])
    train, test = np.split(coded, [len(data.y_train)])
    return Targets(kind, train, test, outputs)


def logits_if_indices(data: Dataset) -> int | None:
    """How many logits the labels need as they are, if they might be indices although not all numbers occur."""
    labels = _all_labels(data)
    if labels.ndim > 1 or not is_whole(labels) or labels.min() < 0:
        return None
    needed = int(labels.max()) + 1
    return needed if needed > len(np.unique(labels)) else None


def _all_labels(data: Dataset) -> np.ndarray:
    if data.y_train.shape[1:] != data.y_test.shape[1:]:
        raise InputError("task.dataset: y_train and y_test differ in shape; label both in the same way")
    return np.concatenate((data.y_train, data.y_test))


def _values(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "U":
        raise InputError("task.loss: a regression needs numbers, and the labels are text; use cross-entropy")
    return labels.astype(np.float32)


def _flags(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind != "U" and labels.min() >= 0 and labels.max() <= 1:
        return labels.astype(np.float32)
    names = np.unique(labels)
    if len(names) != 2:
        raise InputError(
            f"task.loss: binary-cross-entropy needs two labels, or values from 0 to 1, and there are {len(names)} "
            f"from {names[0]} to {names[-1]}; use cross-entropy for classes, or mse for values"
        )
    return (labels == names[1]).astype(np.float32)


def _classes(labels: np.ndarray, coding: Coding) -> np.ndarray:
    if coding == "indices":
        return _indices(labels)
    if _is_one_hot(labels):
        return labels.argmax(1)
    if coding == "classes" or labels.dtype.kind == "U":
        return _renumbered(labels)
    if not is_whole(labels):
        raise InputError(f"task.loss: cross-entropy needs classes, and the labels have fractions; {REGRESSION}")
    return _guessed_classes(labels) if labels.ndim == 1 else _guessed_sequences(labels)


def _guessed_classes(labels: np.ndarray) -> np.ndarray:
    names = np.unique(labels)
    if not _are_numbered(names):
        raise InputError(
            f"task.targets: the labels are {len(names)} numbers from {names[0]:g} to {names[-1]:g}, which do not look "
            f"like classes; {REGRESSION}. If they are classes, set task.targets: classes for one logit each, or "
            "indices if they count the logits from 0"
        )
    counts_from_one = names[0] == 1 and names[-1] == len(names) > 1
    return _renumbered(labels) if counts_from_one or names[0] < 0 else _indices(labels)


def _guessed_sequences(labels: np.ndarray) -> np.ndarray:
    """A class for each position, as a tagger or a language model has."""
    if labels.min() >= 0 and labels.max() <= 1:
        raise InputError(
            "task.targets: each sample has several labels of 0 or 1, which are not one-hot; if it may be in several "
            "classes set task.loss: binary-cross-entropy, and for a class at each position set task.targets: indices"
        )
    return _indices(labels)


def _are_numbered(names: np.ndarray) -> bool:
    """Whether sorted whole numbers are those that people give to classes, unlike years, ages or prices."""
    lowest = int(names[0])
    highest = int(names[-1])
    if lowest < 0:
        return lowest == -1 and highest == 1
    return highest < DIGITS or (lowest <= 1 and 2 * len(names) > highest)


def _is_one_hot(labels: np.ndarray) -> bool:
    if labels.ndim != 2 or labels.dtype.kind == "U":
        return False
    return bool(((labels == 0) | (labels == 1)).all() and (labels.sum(1) == 1).all())


def _renumbered(labels: np.ndarray) -> np.ndarray:
    """In sorted order. A position of a sequence that has no label keeps its mark."""
    is_label = labels != IGNORED if labels.ndim > 1 else np.ones(len(labels), bool)
    numbers = np.full(labels.shape, IGNORED, np.int64)
    _, numbers[is_label] = np.unique(labels[is_label], return_inverse=True)
    return numbers


def _indices(labels: np.ndarray) -> np.ndarray:
    if is_whole(labels) and labels.min() >= IGNORED and float(labels.max()) < MOST_CLASSES:
        indices = labels.astype(np.int64)
        counted = indices if labels.ndim == 1 else indices[indices != IGNORED]
        if counted.size and counted.min() >= 0:
            return indices
    raise InputError(
        f"task.targets: the labels are not class numbers from 0 to {MOST_CLASSES - 1:,}; set it to classes to have "
        f"them numbered, or {REGRESSION}"
    )
