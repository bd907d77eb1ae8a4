"""A data set in memory, and the checks that its arrays must pass."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from airfed.core.array_files import Header
from airfed.core.errors import InputError
from airfed.core.memory import require_memory

ARRAY_NAMES = ("x_train", "y_train", "x_test", "y_test")
"""The arrays that every data set has, in the order in which they are given without names."""
DEVICE_LABELS = "device_train"
"""The array that may say which device each training sample comes from."""
LABEL_NAMES = ("y_train", "y_test", DEVICE_LABELS)
NAMED_INPUT = re.compile(r"(x_train|x_test)[_./](.+)")
"""One of several inputs, such as ``x_train_mask``."""
INPUT_BYTES = 4
"""Inputs are kept as stored, and again as float32."""
LABEL_BYTES = 32
"""A label as int64, and the indices with which a partition shares the samples out."""
REAL_KINDS = "fiub"
"""NumPy's letters for floats, signed and unsigned integers, and booleans."""

Arrays = np.ndarray | dict[str, np.ndarray]
"""One input for each sample, or several by name."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Arrays of ``[samples, ...]`` as they are stored. What they mean is settled by `Reading` and `Targets`."""

    x_train: Arrays
    y_train: np.ndarray
    x_test: Arrays
    y_test: np.ndarray
    device_train: np.ndarray | None = None
    moments: dict[tuple[str, str], Any] = field(default_factory=dict)
    """Those that have been worked out, by an input's name and kind."""


def names_to_read(present: Collection[str]) -> list[str]:
    """Which of a source's arrays make up the data set."""
    named_inputs = [] if "x_train" in present else [name for name in present if NAMED_INPUT.fullmatch(name)]
    required = ("y_train", "y_test") if named_inputs else ARRAY_NAMES
    if missing := [name for name in required if name not in present]:
        raise InputError(f"it lacks {', '.join(missing)}; it has {', '.join(present)}")
    device_labels = [DEVICE_LABELS] if DEVICE_LABELS in present else []
    return [*named_inputs, *required, *device_labels]


def check_headers(headers: Mapping[str, Header]) -> None:
    """Refuse, before they are read, arrays that do not go together or would not fit in memory."""
    _check_shapes({name: header.shape for name, header in headers.items()})
    needed = 0
    for name, header in headers.items():
        bytes_per_value = LABEL_BYTES if name in LABEL_NAMES else INPUT_BYTES
        needed += header.nbytes + bytes_per_value * header.size
    largest = max(headers.values(), key=lambda header: header.nbytes)
    require_memory(needed, f"{largest} and the other arrays", "use fewer or smaller samples")


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Dataset:
    """Check arrays that are named as in an ``.npz`` file, and put them together."""
    arrays = {name: arrays[name] for name in names_to_read(arrays)}
    _check_shapes({name: array.shape for name, array in arrays.items()})
    labels = {name: _checked_labels(name, array) for name, array in arrays.items() if name in LABEL_NAMES}
    inputs = {name: _checked_inputs(name, array) for name, array in arrays.items() if name not in LABEL_NAMES}
    for name, array in inputs.items():
        twin = inputs[_twin(name)]
        scaled_alike = (array.dtype == np.uint8) == (twin.dtype == np.uint8)
        if not scaled_alike:
            raise InputError(f"{name} and {_twin(name)} differ in type; store both as bytes, or neither")
    if (labels["y_train"].dtype.kind == "U") != (labels["y_test"].dtype.kind == "U"):
        raise InputError("only one of y_train and y_test holds text; label both in the same way")
    return Dataset(
        x_train=_inputs_of("x_train", inputs),
        y_train=labels["y_train"],
        x_test=_inputs_of("x_test", inputs),
        y_test=labels["y_test"],
        device_train=labels.get(DEVICE_LABELS),
    )


def _twin(name: str) -> str:
    """The test array that goes with a training array, or the reverse."""
    if "train" in name[: len("x_train")]:
        return name.replace("train", "test", 1)
    return name.replace("test", "train", 1)


def _inputs_of(part: str, inputs: Mapping[str, np.ndarray]) -> Arrays:
    if part in inputs:
        array = inputs[part]
        return array[:, None] if array.ndim == 1 else array
    matches = [match for name in inputs if (match := NAMED_INPUT.fullmatch(name))]
    return {match[2]: inputs[match[0]] for match in matches if match[1] == part}


def _check_shapes(shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        labels = shapes["y_test" if name.startswith(("x_test", "y_test")) else "y_train"]
        if not shape or not shape[0] or shape[:1] != labels[:1]:
            raise InputError(f"{name} {list(shape)} needs one label per sample, not {list(labels)}")
        if name == DEVICE_LABELS:
            if math.prod(shape[1:]) != 1:
                raise InputError(f"{name} is {list(shape)}; give one device label for each training sample")
            continue
        twin = _twin(name)
        if twin not in shapes:
            raise InputError(f"it has {name} and lacks {twin}; give the same inputs for training and testing")
        if name in ARRAY_NAMES and math.prod(shape[1:]) != math.prod(shapes[twin][1:]):
            raise InputError(
                f"{name} {list(shape)} and {twin} {list(shapes[twin])} differ in shape; give samples of one size"
            )


def _checked_inputs(name: str, inputs: np.ndarray) -> np.ndarray:
    if inputs.dtype.kind in "US":
        raise InputError(f"{name} holds text; turn it into numbers first, as a tokenizer does")
    _check_finite(name, inputs)
    return inputs


def _checked_labels(name: str, labels: np.ndarray) -> np.ndarray:
    """A single column comes back as ``[samples]``."""
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels)
    if labels.dtype.kind != "U":
        _check_finite(name, labels)
    return labels.ravel() if labels.size == len(labels) else labels


def _check_finite(name: str, array: np.ndarray) -> None:
    kind = array.dtype.kind
    if kind not in REAL_KINDS or (kind == "f" and not np.isfinite(array).all()):
        raise InputError(f"{name} holds a value that is not a finite number; remove that sample, or fill it in")
