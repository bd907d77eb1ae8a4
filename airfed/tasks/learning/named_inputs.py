"""Several inputs for each sample, such as tokens and their mask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True, eq=False)
class NamedInputs:
    """Tensors of ``[samples, ...]`` by name. Samples are picked from it as from one tensor."""

    tensors: dict[str, Tensor]

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))

    def __getitem__(self, samples: Any) -> "NamedInputs":
        return self.map(lambda tensor: tensor[samples])

    def index_select(self, axis: int, samples: Tensor) -> "NamedInputs":
        return self.map(lambda tensor: tensor.index_select(axis, samples))

    def map(self, function: Callable[[Tensor], Tensor]) -> "NamedInputs":
        return NamedInputs({name: function(tensor) for name, tensor in self.tensors.items()})


Inputs = Tensor | NamedInputs


def tensors_of(inputs: Inputs) -> list[Tensor]:
    return list(inputs.tensors.values()) if isinstance(inputs, NamedInputs) else [inputs]


def map_inputs(function: Callable[[Tensor], Tensor], inputs: Inputs) -> Inputs:
    return inputs.map(function) if isinstance(inputs, NamedInputs) else function(inputs)


def batches_of(inputs: Inputs, size: int) -> list[Inputs]:
    return [inputs[first : first + size] for first in range(0, len(inputs), size)]
