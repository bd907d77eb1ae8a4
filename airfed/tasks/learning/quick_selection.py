"""Picking a batch out of each device's samples, at the speed of a copy."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class QuickSelection(TorchFunctionMode):
    """Within it, ``inputs.index_select(0, batch)`` copies whole samples.

    Under `torch.func.vmap` it would copy value by value, which takes as long as training a small model on them.
    """

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.inputs = inputs

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is Tensor.index_select and not kwargs:
            values, axis, batch = args
            if values is self.inputs and axis == 0:
                return _select(values, batch)
        return func(*args, **kwargs or {})


def _select(values: Tensor, batch: Tensor) -> Tensor:
    # This refuses an index that is out of range, with which `embedding` would read another device's sample.
    checked = torch.arange(len(values), device=values.device).index_select(0, batch)
    return torch.embedding(values.flatten(1), checked).unflatten(1, values.shape[1:])
