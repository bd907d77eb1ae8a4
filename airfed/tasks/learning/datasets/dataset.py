"""A data set in memory, and the checks that its arrays must pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from airfed.core.array_files import Header
from airfed.core.errors import InputError
from airfed.core.memory import require_memory

ARRAY_NAMES = ("x_train", "y_train", "x_test", "y_test")
"""Every source gives its arrays in this order."""
INPUT_BYTES = 4
"""Inputs are kept as stored, and again as float32."""
LABEL_BYTES = 32
"""A label as int64, and the indices with which a partition shares the samples out."""
MOST_CLASSES = 100_000
MOST_COLOUR_CHANNELS = 4
MOMENT_BATCH = 1024
"""Samples whose moments are summed at a time, since all of them may not fit in memory as float64."""
_REAL_KINDS = "fiub"
"""NumPy's letters for floats, signed and unsigned integers, and booleans."""


class Moments(NamedTuple):
    """Of each channel for images, ``[1, channels, 1, 1]``, and else of each feature."""

    mean: Tensor
    std: Tensor


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs as stored, ``[samples, channels, height, width]`` for images, and labels from 0."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sample."""
        return self.x_train.shape[1:]

    @cached_property
    def classes(self) -> int:
        return int(max(self.y_train.max(), self.y_test.max())) + 1

    @cached_property
    def moments(self) -> Moments:
        """Of the training inputs. What never varies gets a standard deviation of 1, so that it can be divided by."""
        inputs = self.x_train
        axes = (0, 2, 3) if inputs.ndim == 4 else (0,)
        count = math.prod(inputs.shape[axis] for axis in axes)
        batches = [inputs[first : first + MOMENT_BATCH] for first in range(0, len(inputs), MOMENT_BATCH)]
        mean = sum(batch.sum(axes, np.float64, keepdims=True) for batch in batches) / count
        variance = sum(np.square(batch - mean).sum(axes, keepdims=True) for batch in batches) / count
        std = np.where(variance > 0, np.sqrt(variance), 1)
        return Moments(torch.tensor(mean).float(), torch.tensor(std).float())

    def inputs(self, stored: np.ndarray, normalize: str) -> Tensor:
        """Some of its inputs as float32, scaled as ``task.normalize`` says."""
        values = torch.from_numpy(stored.astype(np.float32))  # A copy, so it can be scaled in place.
        if normalize == "standard":
            return values.sub_(self.moments.mean).div_(self.moments.std)
        if stored.dtype == np.uint8:
            return values.div_(255)
        return values


def check_headers(headers: Sequence[Header]) -> None:
    """Refuse, before they are read, arrays that do not go together or would not fit in memory."""
    x_train, y_train, x_test, y_test = headers
    _check_shapes(x_train.shape, y_train.shape, x_test.shape, y_test.shape)
    stored = sum(header.nbytes for header in headers)
    needed = stored + INPUT_BYTES * (x_train.size + x_test.size) + LABEL_BYTES * (y_train.size + y_test.size)
    largest = max(headers, key=lambda header: header.nbytes)
    require_memory(needed, f"{largest} and the other arrays", "use fewer or smaller samples")


def from_arrays(arrays: Sequence[np.ndarray]) -> Dataset:
    """Check the arrays, and bring them into the form that a `Dataset` has."""
    if len(arrays) != len(ARRAY_NAMES):
        raise InputError(f"it gives {len(arrays)} arrays; return {', '.join(ARRAY_NAMES)}")
    x_train, y_train, x_test, y_test = arrays
    _check_shapes(x_train.shape, y_train.shape, x_test.shape, y_test.shape)
    data = Dataset(
        x_train=_checked_inputs("x_train", x_train),
        y_train=_checked_labels("y_train", y_train),
        x_test=_checked_inputs("x_test", x_test),
        y_test=_checked_labels("y_test", y_test),
    )
    scaled_alike = (x_train.dtype == np.uint8) == (x_test.dtype == np.uint8)
    if data.x_test.shape[1:] != data.shape or not scaled_alike:
        raise InputError("x_train and x_test differ in shape or type")
    return data


def _check_shapes(
    x_train: tuple[int, ...], y_train: tuple[int, ...], x_test: tuple[int, ...], y_test: tuple[int, ...]
) -> None:
    _check_one_label_each("x_train", x_train, y_train)
    _check_one_label_each("x_test", x_test, y_test)
    if math.prod(x_train[1:]) != math.prod(x_test[1:]):
        raise InputError(f"x_train {list(x_train)} and x_test {list(x_test)} differ in shape; give samples of one size")


def _check_one_label_each(name: str, input_shape: tuple[int, ...], label_shape: tuple[int, ...]) -> None:
    samples = input_shape[0] if len(input_shape) >= 2 else 0
    if not samples or label_shape not in ((samples,), (samples, 1)):
        raise InputError(f"{name} {list(input_shape)} needs one label per sample, not {list(label_shape)}")


def _checked_inputs(name: str, inputs: np.ndarray) -> np.ndarray:
    """Images come back with their channels first."""
    kind = inputs.dtype.kind
    if kind not in _REAL_KINDS or (kind == "f" and not np.isfinite(inputs).all()):
        raise InputError(f"{name} holds a value that is not a finite number")
    if inputs.ndim == 3:
        return inputs[:, None]
    channels_are_last = inputs.ndim == 4 and inputs.shape[3] <= MOST_COLOUR_CHANNELS < inputs.shape[1]
    if channels_are_last:
        return inputs.transpose(0, 3, 1, 2)
    return inputs


def _checked_labels(name: str, labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in _REAL_KINDS or not ((labels >= 0) & (labels < MOST_CLASSES) & (labels % 1 == 0)).all():
        raise InputError(f"{name} must be class numbers from 0")
    return labels.ravel().astype(np.int64)
