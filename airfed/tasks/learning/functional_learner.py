"""A PyTorch model whose values are held outside it, so that under `torch.func.vmap` each device can have its own."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from airfed.tasks.learning.group_draws import CannotBatchError
from airfed.tasks.learning.layout import Weight
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.models import outputs_of
from airfed.tasks.learning.named_inputs import Inputs
from airfed.tasks.learning.torch_learner import TorchLearner, loss_gradients

Tensors = dict[str, Tensor]


@dataclass(eq=False)
class HeldWeight(Weight):
    """Replaced and never written to, since all devices share one value until training sets them apart."""

    value: Tensor

    def read(self) -> Tensor:
        return self.value

    def write(self, value: Tensor) -> None:
        self.value = value.to(self.value.device, self.value.dtype)


class FunctionalLearner(Learner):
    """It borrows the module and the constants of another learner, which nothing else may use meanwhile."""

    def __init__(self, lender: TorchLearner) -> None:
        if lender.is_half:
            raise CannotBatchError("the model is in half precision")
        travelling = [lender.weights[name] for name in lender.layout.names]
        weights: list[Weight] = [
            HeldWeight(weight.name, weight.trainable, weight.is_variance, weight.read()) for weight in travelling
        ]
        super().__init__(weights, lender.former_layout, lender.objective, lender.runs_users_code)
        self.layout = lender.layout
        self.lender = lender
        self.scratch: Tensors = {}
        """The buffers that do not travel, such as batch norm's count of batches."""

    def load(self, vector: Tensor) -> None:
        super().load(vector)
        self.scratch = {buffer.name: first_value for buffer, first_value in self.lender.scratch_buffers.items()}

    def restore_constants(self) -> list[str]:
        return self.lender.restore_constants()

    def _reseed_framework(self, key: int) -> None:
        self.lender._reseed_framework(key)

    def _trained(self) -> Tensors:
        return {name: weight.read() for name, weight in self.weights.items() if weight.trainable}

    def _buffers(self) -> Tensors:
        return {name: weight.read() for name, weight in self.weights.items() if not weight.trainable} | self.scratch

    def gradients(self, inputs: Inputs, labels: Tensor) -> Tensors:
        assert isinstance(inputs, Tensor)  # `vmap` hands out nothing else.
        # `vjp` only lets autograd work under `vmap`. `torch.func.grad` would import the compiler, which takes seconds.
        backward = partial(self._backward, inputs, labels)
        results: tuple[Any, ...] = torch.func.vjp(backward, self._trained(), has_aux=True)
        _logits, _pullback, (gradients, buffers) = results
        for name, value in buffers.items():
            if name in self.scratch:
                self.scratch[name] = value
            else:
                self.weights[name].write(value)
        return gradients

    def _backward(self, inputs: Tensor, labels: Tensor, trained: Tensors) -> tuple[Tensor, tuple[Tensors, Tensors]]:
        """The logits, and then the gradients and the buffers as the module leaves them."""
        buffers = self._buffers()
        # The module changes buffers in place. A tensor that is made from the inputs has room for every device.
        copies = {
            name: inputs.new_empty(value.shape, dtype=value.dtype).copy_(value) for name, value in buffers.items()
        }
        tensors = trained | copies
        # What the module reassigns lands in `tensors`.
        logits = outputs_of(functional_call(self.lender.module, tensors, inputs))
        gradients = loss_gradients(self.objective.loss(logits, labels), trained)
        return logits, (gradients, {name: tensors[name] for name in buffers})

    @torch.no_grad()
    def logits(self, inputs: Inputs) -> Tensor:
        with self.lender.evaluating():
            return outputs_of(functional_call(self.lender.module, self._trained() | self._buffers(), (inputs,)))

    def state_dict(self) -> Tensors:
        held = self._trained() | self._buffers()
        return {name: held.get(name, value).cpu().clone() for name, value in self.lender.module.state_dict().items()}
