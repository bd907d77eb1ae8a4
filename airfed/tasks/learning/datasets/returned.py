"""From what a user's function returns to arrays that are named as in an ``.npz`` file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from airfed.core.errors import InputError
from airfed.core.memory import require_memory
from airfed.tasks.learning.datasets.dataset import ARRAY_NAMES, DEVICE_LABELS, INPUT_BYTES

LABEL_KEYS = ("labels", "label", "target", "y")
"""Where a sample that is one dictionary may have its label."""
WANTED = (
    f"return {', '.join(ARRAY_NAMES)}, or a training set and a test set, each of PyTorch or a list of (inputs, label)"
)


def named_arrays(returned: Any) -> dict[str, np.ndarray]:
    """It may be four arrays or two data sets, either with device labels after them; or a dictionary."""
    if isinstance(returned, torch_data.Dataset | torch_data.DataLoader):
        raise InputError(f"it gives a single {type(returned).__name__}; {WANTED}")
    parts = returned if isinstance(returned, Mapping) else _by_position(list(returned))
    arrays: dict[str, np.ndarray] = {}
    for name, part in parts.items():
        if isinstance(part, Mapping):
            arrays |= {f"{name}_{key}": _array(values) for key, values in part.items()}
        else:
            arrays[name] = _array(part)
    return arrays


def _by_position(parts: list[Any]) -> dict[str, Any]:
    if any(isinstance(part, torch_data.DataLoader) for part in parts):
        raise InputError("it gives a DataLoader, and airfed makes the batches itself; return the loader's dataset")
    if len(parts) in (2, 3) and all(map(_is_two_arrays, parts[:2])):
        train, test, *device_labels = parts
        parts = [*train, *test, *device_labels]
    elif len(parts) in (2, 3) and all(map(_is_data_set, parts[:2])):
        train, test, *device_labels = parts
        parts = [*_gathered(train), *_gathered(test), *device_labels]
    elif _is_data_set(parts) and len(parts) > 5:
        raise InputError(f"it gives a single list of {len(parts)} samples; {WANTED}")
    if len(parts) not in (4, 5):
        raise InputError(f"it gives {len(parts)} arrays; {WANTED}")
    return dict(zip((*ARRAY_NAMES, DEVICE_LABELS), parts, strict=False))


def _is_two_arrays(part: Any) -> bool:
    """Inputs and labels, as Keras gives its data sets: ``(x_train, y_train), (x_test, y_test)``."""
    return isinstance(part, list | tuple) and len(part) == 2 and hasattr(part[1], "__array__")


def _is_data_set(part: Any) -> bool:
    """As for a DataLoader, any class with a length and samples by index will do."""
    if isinstance(part, list | tuple):
        return all(map(_is_sample, part[:1]))
    is_array = isinstance(part, Mapping) or hasattr(part, "__array__")
    is_indexed = hasattr(part, "__len__") and hasattr(part, "__getitem__")
    return isinstance(part, torch_data.Dataset) or (is_indexed and not is_array)


def _is_sample(entry: Any) -> bool:
    return isinstance(entry, Mapping) or (isinstance(entry, list | tuple) and len(entry) == 2)


def _gathered(samples: Any) -> tuple[Any, np.ndarray]:
    """All inputs and all labels. Each sample is read once, and so a random transform is drawn once."""
    if isinstance(samples, torch_data.IterableDataset):
        pairs = [_pair(sample) for sample in samples]
    else:
        _check_memory(samples)
        pairs = [_pair(samples[index]) for index in range(len(samples))]
    if not pairs:
        raise InputError("one of its data sets is empty; give samples for both training and testing")
    inputs, labels = zip(*pairs, strict=True)
    if isinstance(inputs[0], Mapping):
        return {key: _stacked([sample[key] for sample in inputs]) for key in inputs[0]}, _stacked(labels)
    return _stacked(inputs), _stacked(labels)


def _check_memory(samples: Any) -> None:
    if not len(samples):
        return
    inputs, _ = _pair(samples[0])
    arrays = [_array(values) for values in inputs.values()] if isinstance(inputs, Mapping) else [_array(inputs)]
    # The samples are held one by one, stacked, and as float32.
    sample_bytes = sum(2 * array.nbytes + INPUT_BYTES * array.size for array in arrays)
    require_memory(len(samples) * sample_bytes, f"its {len(samples):,} samples", "use fewer or smaller ones")


def _pair(sample: Any) -> tuple[Any, Any]:
    """A sample's inputs and its label."""
    if isinstance(sample, tuple | list) and len(sample) == 2:
        return sample[0], sample[1]
    keys = [key for key in LABEL_KEYS if key in sample] if isinstance(sample, Mapping) else []
    if len(keys) != 1:
        raise InputError(
            f"a sample must be (inputs, label), or a dictionary with exactly one of the keys {', '.join(LABEL_KEYS)}; "
            "give several inputs as a dictionary, and return any device labels after the two data sets"
        )
    return {key: values for key, values in sample.items() if key != keys[0]}, sample[keys[0]]


def _stacked(samples: Any) -> np.ndarray:
    arrays = [_array(sample) for sample in samples]
    if len(shapes := {array.shape for array in arrays}) > 1:
        first, second, *_ = sorted(shapes)
        raise InputError(f"its samples have shapes such as {list(first)} and {list(second)}; pad or crop them to one")
    return np.stack(arrays)


def _array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        if values.dtype == torch.bfloat16:  # NumPy has no such type, and float32 holds it exactly.
            values = values.float()
        return values.numpy(force=True)
    array = np.asarray(values)
    if array.dtype.name == "bfloat16":  # TensorFlow's.
        return array.astype(np.float32)
    if array.dtype == object:  # As pandas gives text, or columns of several types. A missing label must stay one.
        is_text = [isinstance(value, str) for value in array.flat]
        if all(is_text) or not any(is_text):
            return np.array(array.tolist())
    return array
