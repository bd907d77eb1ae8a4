"""Seeing whether a PyTorch model makes integers of its inputs, as one that looks tokens up does."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

CASTS = (Tensor.long, Tensor.int, Tensor.short, Tensor.byte, Tensor.to, Tensor.type, Tensor.type_as, torch.as_tensor)
COMPARISONS = (Tensor.__eq__, Tensor.eq, torch.eq)


class CastWatch(TorchFunctionMode):
    """Within it, all that is worked out from the inputs is followed until it meets a parameter."""

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.followed = {id(inputs): inputs}
        self.has_seen_a_cast = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        arguments = _tensors_in(args)
        takes_inputs = any(id(tensor) in self.followed for tensor in arguments)
        takes_weights = any(isinstance(tensor, nn.Parameter) for tensor in arguments)
        if takes_inputs and not takes_weights:
            if func in COMPARISONS and any(not tensor.is_floating_point() for tensor in arguments):
                self.has_seen_a_cast = True  # As in a one-hot code that is made by comparing with all tokens.
            for tensor in _tensors_in(result):
                if tensor.is_floating_point():
                    self.followed[id(tensor)] = tensor
                elif func in CASTS and tensor.dtype != torch.bool:
                    self.has_seen_a_cast = True
        return result


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []
