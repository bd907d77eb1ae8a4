"""Running code that is written for one trial, or one device, on many at once.

It rests on `torch.func.vmap`, which hides the batch's axis from the code, so that no reduction can mix its members.
What is a Python number for one is then a tensor without axes, so such code keeps to arithmetic and to these helpers.
"""

import copy
import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import msgspec
import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")
Number = Any
"""A Python number, or in a batch a tensor without axes."""
PLAIN_TYPES = frozenset({int, float, bool, str, range, type(None)})


class NotBatchedError(Exception):
    """What is being done differs among the members of a batch, by its nature and through no fault."""


def is_batched(tensor: Tensor) -> bool:
    return torch.func.debug_unwrap(tensor, recurse=False) is not tensor


def number(tensor: Tensor) -> Number:
    """A tensor without axes as a Python number, which is faster to work with, unless it is in a batch."""
    return tensor if is_batched(tensor) else tensor.item()


def of_all(tensor: Tensor) -> Tensor:
    """The values of the whole batch. Look at them only to check them, or to choose between ways to one result."""
    return torch.func.debug_unwrap(tensor)


def memory_of(tensor: Tensor) -> np.ndarray:
    """For NumPy or Numba to fill a tensor from ``new_empty``. It is contiguous, and the batch's axes come first."""
    return of_all(tensor).numpy()


def holds_for_all(flags: Tensor) -> bool:
    """Whether all are true, in every trial and device of any batch. Use it to choose among ways to the same result."""
    return bool(of_all(flags).all())


def are_alike(values: Tensor) -> bool:
    """Whether ``[count]`` values are all the same, and so for all members of any batch."""
    return not is_batched(values) and bool((values == values[0]).all())


class _NoKey(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __hash__(self) -> int:
        raise TypeError("numbers that differ within a batch cannot be looked up in a set or a dictionary")

    def __iter__(self) -> Any:
        return map(as_no_key, super().__iter__())


def as_no_key(numbers: Tensor) -> Tensor:
    """The same numbers, which fail as keys. A plain tensor would be looked up by its identity, and never found."""
    guarded = numbers.view_as(numbers)
    guarded.__class__ = _NoKey
    return guarded


def reciprocal(value: Number) -> Number:
    """One over a number, or zero for zero."""
    if isinstance(value, Tensor):
        return torch.where(value == 0, math.inf, value).reciprocal()
    return 1 / value if value else 0.0


def entry(table: Tensor, index: Number) -> Number:
    """``table[index]``, which for a tensor without axes would ask for its value."""
    if isinstance(index, Tensor):
        return number(table[index.long()[None]][0])
    return number(table[int(index)])


def map_tensors(function: Callable[[Tensor], Any], nested: Any) -> Any:
    """A copy of nested dictionaries, lists and records with a function applied to each tensor in them."""
    if type(nested) in PLAIN_TYPES:
        return nested
    if isinstance(nested, Tensor):
        return function(nested)
    # No closure calls itself here, since that cycle would keep large tensors alive until the next collection.
    visit = partial(map_tensors, function)
    if isinstance(nested, dict):
        changed = copy.copy(nested)  # It may be a counter, or have a default.
        for key, inner in nested.items():
            changed[key] = visit(inner)
        return changed
    if isinstance(nested, list) or type(nested) is tuple:
        return type(nested)(map(visit, nested))
    if isinstance(nested, tuple) and hasattr(nested, "_make"):
        return nested._make(map(visit, nested))
    if isinstance(nested, msgspec.Struct):
        return type(nested)(*map(visit, msgspec.structs.astuple(nested)))
    if dataclasses.is_dataclass(nested) and not isinstance(nested, type):
        fields = {field.name: visit(getattr(nested, field.name)) for field in dataclasses.fields(nested)}
        return dataclasses.replace(nested, **fields)
    return nested


def tensors_in(nested: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, nested)
    return found


def with_tensors(nested: T, tensors: list[Tensor] | tuple[Tensor, ...]) -> T:
    """With these in the places of `tensors_in`."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), nested)


def for_each_row(function: Callable[[T], Any], rows: T) -> Any:
    """Call a function once for all rows of the tensors in ``rows``. Each has random draws of its own.

    The tensors in what it returns gain a first axis. All else, given or returned, is the same for every row.
    """
    result = None

    def on_tensors(*row: Tensor) -> list[Tensor]:
        nonlocal result
        result = function(with_tensors(rows, row))
        return [*tensors_in(result), row[0]]  # There must be one at least.

    *stacked, _ = torch.func.vmap(on_tensors, randomness="different")(*tensors_in(rows))
    return with_tensors(result, stacked)


def with_own_axis(function: Callable[[Tensor], Tensor], value: Tensor) -> Tensor:
    """Step out of a batch, for a function that takes its members' values as ``[members]`` and gives a row for each."""
    if not is_batched(value):
        return function(value[None])[0]
    return _WithOwnAxis.apply(function, value)


class _WithOwnAxis(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, function: Callable[[Tensor], Tensor], values: Tensor) -> tuple[Tensor, int]:
        return function(values), 0
