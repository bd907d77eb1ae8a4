"""What stored inputs mean, and so how they become the tensors that a model gets."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.tasks.learning.datasets.dataset import Arrays, Dataset
from airfed.tasks.learning.named_inputs import Inputs, NamedInputs

InputKind = Literal["images", "features", "tokens"]
Normalize = Literal["unit", "standard", "none"]
Shape = tuple[int, ...] | dict[str, tuple[int, ...]]
"""Of one sample's input, or of each of several."""

ONLY = ""
"""The name of an input that is the only one."""
MOST_COLOUR_CHANNELS = 4
MOMENT_BATCH = 1024
"""Samples whose moments are summed at a time, since all of them may not fit in memory as float64."""
ROUNDING = 1e-10
"""A standard deviation below this part of the mean comes from summing doubles, and not from the data."""


class Moments(NamedTuple):
    """Of each channel of images, and else of each feature. They broadcast against ``[samples, ...]``."""

    mean: Tensor
    std: Tensor


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to read a data set's inputs.

    Images become float32 of ``[samples, channels, height, width]``, and features float32 of the stored shape. Both
    are scaled as ``normalize`` says. Tokens keep their shape and their values, as int64 or as booleans.
    """

    data: Dataset
    kinds: dict[str, InputKind]
    """Of each input, by its name."""
    normalize: Normalize

    @property
    def shape(self) -> Shape:
        shapes = {name: self._arranged(name, array).shape[1:] for name, array in by_name(self.data.x_train).items()}
        return shapes.get(ONLY, shapes)

    def check(self) -> None:
        """Refuse inputs that cannot be of their kinds."""
        for name, kind in self.kinds.items():
            key = f"task.inputs.{name}".rstrip(".")
            train = by_name(self.data.x_train)[name]
            test = by_name(self.data.x_test)[name]
            if kind == "images" and not {train.ndim, test.ndim} <= {3, 4}:
                raise InputError(
                    f"{key}: samples of {list(train.shape[1:])} are no images; reshape them, or use features"
                )
            if kind == "tokens" and not (is_whole(train) and is_whole(test)):
                raise InputError(f"{key}: tokens are whole numbers, and these are not; use features")
            may_differ = kind == "tokens" and name != ONLY  # A tokenizer pads each part to its own longest text.
            if not may_differ and self._arranged(name, train).shape[1:] != self._arranged(name, test).shape[1:]:
                raise InputError(
                    f"task.dataset: {name or 'the input'} differs in shape between x_train {list(train.shape)} and "
                    f"x_test {list(test.shape)}; give samples of one shape"
                )

    def tensors(self, stored: Arrays, samples: np.ndarray | slice, compute: str) -> Inputs:
        """Some samples of the training or the test inputs."""
        tensors = {name: self._tensor(name, array[samples]).to(compute) for name, array in by_name(stored).items()}
        return NamedInputs(tensors) if isinstance(stored, dict) else tensors[ONLY]

    def _tensor(self, name: str, stored: np.ndarray) -> Tensor:
        if self.kinds[name] == "tokens":
            return torch.from_numpy(stored.astype(bool if stored.dtype == bool else np.int64))
        # Rounding to float32 could take all of a feature that lies far from zero, such as a date in seconds.
        precision = np.result_type(stored.dtype, np.float32) if self.normalize == "standard" else np.float32
        values = torch.from_numpy(self._arranged(name, stored).astype(precision))  # A copy, so it is scaled in place.
        if self.normalize == "standard":
            mean, std = (moment.to(values.dtype) for moment in self._moments(name))
            return values.sub_(mean).div_(std).float()
        if self.normalize == "unit" and stored.dtype == np.uint8:
            return values.div_(255)
        return values

    def _arranged(self, name: str, stored: np.ndarray) -> np.ndarray:
        """Images get their channels first."""
        if self.kinds[name] != "images":
            return stored
        if stored.ndim == 3:
            return stored[:, None]
        return stored.transpose(0, 3, 1, 2) if has_channels_last(stored) else stored

    def _moments(self, name: str) -> Moments:
        kind = self.kinds[name]
        if (name, kind) not in self.data.moments:
            inputs = self._arranged(name, by_name(self.data.x_train)[name])
            self.data.moments[name, kind] = _moments(inputs, _pooled_axes(kind, inputs.ndim))
        return self.data.moments[name, kind]


def by_name(stored: Arrays) -> dict[str, np.ndarray]:
    return stored if isinstance(stored, dict) else {ONLY: stored}


def has_channels_last(images: np.ndarray) -> bool:
    return images.ndim == 4 and images.shape[3] <= MOST_COLOUR_CHANNELS < images.shape[1]


def is_whole(array: np.ndarray) -> bool:
    return array.dtype.kind in "iub" or (array.dtype.kind == "f" and bool((array % 1 == 0).all()))


def _pooled_axes(kind: InputKind, axes: int) -> tuple[int, ...]:
    """Those along which one mean holds."""
    if kind == "images":
        return (0, 2, 3)
    is_sequence = axes == 3  # [samples, time, features]
    return (0, 1) if is_sequence else (0,)


def _moments(inputs: np.ndarray, axes: tuple[int, ...]) -> Moments:
    """What never varies gets a standard deviation of 1, so that it can be divided by."""
    count = math.prod(inputs.shape[axis] for axis in axes)
    batches = [inputs[first : first + MOMENT_BATCH] for first in range(0, len(inputs), MOMENT_BATCH)]
    mean = sum(batch.sum(axes, np.float64, keepdims=True) for batch in batches) / count
    variance = sum(np.square(batch - mean).sum(axes, keepdims=True) for batch in batches) / count
    std = np.where(variance > np.square(ROUNDING * mean), np.sqrt(variance), 1)
    return Moments(torch.tensor(mean), torch.tensor(std))
