"""What a user's task or algorithm hands to airfed is checked here, so that a mistake has one message in every mode."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import InputError, RunError
from airfed.tasks.base import Task, Workload


def columns(task: Task) -> None:
    """Raise `InputError` unless the task's columns are a sequence of names."""
    if not (isinstance(task.columns, tuple | list) and all(isinstance(name, str) for name in task.columns)):
        raise InputError(f'task: the columns of {task.kind} are {task.columns!r}; give a tuple of names, as ("loss",)')


def workload(given: Any, devices: int) -> Workload:
    """What `Task.survey` gives, in Python's own numbers."""
    if not (isinstance(given, tuple) and len(given) == 2):
        raise InputError(f"task: survey gave {_described(given)}; give airfed.Workload(length, weights)")
    length, given_weights = given
    if not isinstance(length, int | np.integer) or length < 1:
        raise InputError(f"task: survey gave the length {length!r}; give a whole number from 1")
    weights = np.asarray(given_weights)
    if weights.shape != (devices,) or weights.dtype.kind not in "iuf":
        raise InputError(f"task: survey gave weights that are {_described(weights)}; give {devices}, one per device")
    if not (weights.min() >= 0 and 0 < weights.sum() < math.inf):
        raise InputError("task: survey gave weights that are negative, not finite or all zero; give 0 or more for each")
    return Workload(int(length), weights.astype(float).tolist())


def values(given: Any, shape: tuple[int | None, ...], source: str) -> Tensor:
    """Real numbers as float32 on the CPU, which may share their memory. An axis of None may have any size."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "iuf":
        given = torch.from_numpy(given.astype(np.float32))
    if not isinstance(given, Tensor) or given.is_complex() or given.dtype == torch.bool:
        raise RunError(f"{source} gave {_described(given)}; give a tensor or a NumPy array of real numbers")
    fits = given.ndim == len(shape) and all(size in (None, own) for size, own in zip(shape, given.shape, strict=True))
    if not fits:
        wanted = ", ".join("length" if size is None else str(size) for size in shape)
        raise RunError(f"{source} gave the shape {list(given.shape)}; give [{wanted}]")
    return given.detach().to("cpu", torch.float32)


def length(vector: Tensor, device: int, surveyed: int) -> None:
    """Only the orchestrator can check this, since no node runs `Task.survey`."""
    if len(vector) != surveyed:
        raise RunError(
            f"the task's worker gave {len(vector)} values on device-{device}, but its survey gave the length "
            f"{surveyed}; make them agree"
        )


def metrics(given: Any, declared: tuple[str, ...]) -> dict[str, float]:
    """What `Aggregator.apply` gives, in Python's own numbers."""
    if not isinstance(given, Mapping):
        raise RunError(f"the aggregator's apply gave {_described(given)}; give a dict of columns, which may be empty")
    for name, value in given.items():
        if name not in declared:
            raise RunError(f"the aggregator's apply gave the column {name!r}; add it to the task's columns")
        number = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
        if number.size != 1 or number.dtype.kind not in "biuf":
            raise RunError(f"the aggregator's apply gave {_described(value)} for {name}; give one real number")
    return {name: float(value.item() if hasattr(value, "item") else value) for name, value in given.items()}


def state(given: Any, owner: str) -> Any:
    """A copy of a state as a socket or a checkpoint gives it back, so that no mode and no resumption differs."""
    match given:
        case np.generic():
            return given.item()
        case str() | int() | float() | complex() | None:
            return given
        case Tensor() if given.dtype != torch.bfloat16:  # No socket carries that.
            return given.detach().to("cpu", copy=True)
        case list() | tuple():
            return [state(item, owner) for item in given]
        case dict() if all(isinstance(key, str | int) for key in given):
            return {key: state(item, owner) for key, item in given.items()}
    raise RunError(
        f"{owner} state holds {_described(given)}; keep only tensors other than bfloat16, numbers, lists, and dicts "
        "by name or number"
    )


def _described(value: Any) -> str:
    if isinstance(value, Tensor | np.ndarray):
        return f"{type(value).__name__} of {value.dtype} and shape {list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"
