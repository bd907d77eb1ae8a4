"""From an update in any library and nesting to NumPy arrays, and back to the same form."""

import copy
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import InputError

Place = tuple[Any, ...]
"""The keys and indices that lead to one array of an update."""
Arrays = dict[Place, np.ndarray]
"""An update's arrays. They may share the caller's memory, and are only read."""

NUMPYS_OWN = {torch.float32, torch.float64, torch.float16}


def name_of(place: Place) -> str:
    return ".".join(map(str, place))


def arrays_of(update: Any, place: Place = ()) -> Arrays:
    """An entry that is None, such as the gradient of a frozen layer, has no array."""
    if not _is_container(update):
        return {} if update is None else {place: to_numpy(update, place)}
    arrays = {}
    for key, entry in update.items() if isinstance(update, Mapping) else enumerate(update):
        if isinstance(entry, Tensor | np.ndarray):
            arrays[*place, key] = to_numpy(entry, (*place, key))
        else:
            arrays |= arrays_of(entry, (*place, key))
    return arrays


def in_form_of(update: Any, arrays: Arrays, place: Place = ()) -> Any:
    """The arrays, in the containers, library and dtypes of ``update``, and on its device."""
    if not _is_container(update):
        return None if update is None else _like(update, arrays[place])
    if isinstance(update, Mapping):
        mapping = copy.copy(update) if isinstance(update, dict) else {}  # A state dict has metadata too.
        mapping.update({key: in_form_of(entry, arrays, (*place, key)) for key, entry in update.items()})
        return mapping
    entries = [in_form_of(entry, arrays, (*place, index)) for index, entry in enumerate(update)]
    is_named_tuple = hasattr(update, "_fields")
    return type(update)(*entries) if is_named_tuple else type(update)(entries)


def _is_container(entry: Any) -> bool:
    return isinstance(entry, Mapping) or (isinstance(entry, list | tuple) and not _are_numbers(entry))


def _are_numbers(entry: Any) -> bool:
    """A list of Python's numbers stands for one array."""
    return isinstance(entry, list | tuple) and bool(entry) and all(type(item) in (int, float) for item in entry)


def _is_tensorflows(entry: Any) -> bool:
    """Found out without importing TensorFlow, which may not be installed."""
    return type(entry).__module__.startswith("tensorflow")


def to_numpy(entry: Any, place: Place = ()) -> np.ndarray:
    """One array. Floating-point types that NumPy lacks, such as bfloat16, become float32."""
    if isinstance(entry, Tensor):
        if entry.dtype not in NUMPYS_OWN and entry.is_floating_point():
            entry = entry.float()
        return (entry if entry.layout is torch.strided else entry.to_dense()).numpy(force=True)
    if _is_tensorflows(entry):
        entry = sys.modules["tensorflow"].convert_to_tensor(entry)  # An embedding's gradient is sparse.
    array = np.asarray(entry, float if _are_numbers(entry) else None)
    if array.dtype.isbuiltin == 2 and "float" in array.dtype.name:
        return array.astype(np.float32)
    if array.dtype.kind not in "biufc":
        raise InputError(
            f"updates: {name_of(place) or 'one'} is a {type(entry).__name__} that holds no numbers; "
            "give arrays or tensors, or lists or dicts of them"
        )
    return array


def _like(entry: Any, array: np.ndarray) -> Any:
    if isinstance(entry, Tensor):
        return torch.from_numpy(array).to(entry.device, entry.dtype)
    if _is_tensorflows(entry):
        tensorflow = sys.modules["tensorflow"]
        with tensorflow.device(entry.device):
            return tensorflow.cast(tensorflow.constant(array), entry.dtype)
    if isinstance(entry, np.ndarray):
        return array.astype(entry.dtype, copy=False)
    if isinstance(entry, np.generic | int | float | complex | list | tuple):
        return type(entry)(array.tolist())
    return array
