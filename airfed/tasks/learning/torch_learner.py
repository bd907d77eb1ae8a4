"""A PyTorch model, behind the interface that the learning task trains."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from airfed.core import global_rng
from airfed.core.threads import in_order
from airfed.tasks.learning.layout import Layout, Segment, Weight
from airfed.tasks.learning.learner import Learner

TEST_BATCH_VALUES = 2**16
"""Input values in a batch of a test."""
FEWEST_PARALLEL_BATCHES = 8
"""Fewer are not worth starting threads for."""


@dataclass(eq=False)
class TorchParameter(Weight):
    parameter: nn.Parameter

    def read(self) -> Tensor:
        return self.parameter.detach()

    def write(self, value: Tensor) -> None:
        self.parameter.detach().copy_(value)


@dataclass(eq=False)
class TorchBuffer(Weight):
    """Found through its module, because training may assign another tensor to its name."""

    owner: nn.Module
    attribute: str
    original: Tensor

    def read(self) -> Tensor:
        return getattr(self.owner, self.attribute).detach()

    def write(self, value: Tensor) -> None:
        # What training assigned may be a view of the data or of a parameter, and must not be written to.
        if getattr(self.owner, self.attribute) is not self.original:
            setattr(self.owner, self.attribute, self.original)
        self.original.detach().copy_(value)


class TorchLearner(Learner):
    """The module returns logits. It gets images channels-first."""

    def __init__(self, module: nn.Module, compute: str, may_draw: bool) -> None:
        self.module = module.to(compute)
        self.compute = compute

        buffers = _buffers(module)
        saved = module.state_dict()
        float_buffers = [buffer for buffer in buffers if buffer.original.is_floating_point() and buffer.name in saved]
        self.scratch_buffers = {buffer: buffer.original.clone() for buffer in buffers if buffer not in float_buffers}
        """The first value of each buffer that cannot travel, such as batch norm's count of batches."""
        former_layout = _former_layout(module, float_buffers)

        # A model that is in evaluation mode as a whole was left so, and freezes nothing by it.
        self.frozen_layers = [layer for layer in module.modules() if module.training and not layer.training]
        self._enter_training()  # A model's own `train` may freeze parameters, so it comes before they are listed.
        parameters = _parameters(module)
        trainable = [weight for weight in parameters if weight.trainable]
        frozen = [weight for weight in parameters if not weight.trainable and weight.parameter.is_floating_point()]
        self.trained = {weight.name: weight.parameter for weight in trainable}

        # A view of a trained parameter follows it, so it is no constant and need not travel.
        trained_memory = {_memory(parameter) for parameter in self.trained.values()}
        others = [weight for weight in (*float_buffers, *frozen) if _memory(weight.read()) not in trained_memory]
        super().__init__([*trainable, *others], former_layout, may_draw)

    def _enter_training(self) -> None:
        self.module.train()
        for layer in self.frozen_layers:
            layer.training = False

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Put the module in evaluation mode for a while."""
        self.module.eval()
        try:
            yield
        finally:
            self._enter_training()

    def load(self, vector: Tensor) -> None:
        super().load(vector)
        # A round must not depend on how many came before it in this process.
        for buffer, first_value in self.scratch_buffers.items():
            buffer.write(first_value)

    def _reseed_framework(self, key: int) -> None:
        if self.compute == "cpu":
            torch.default_generator.manual_seed(key)  # Much quicker than seeding every kind of accelerator too.
        else:
            torch.manual_seed(key)

    def gradients(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        if not self.module.training:
            self._enter_training()
        with torch.enable_grad():
            gradients = loss_gradients(self.module(inputs), labels, self.trained)
        self.reached.update(gradients)
        return gradients

    @torch.no_grad()
    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        gradients = self.gradients(inputs, labels)
        if gradients:
            # One call for all parameters, since a small model's step is mostly the overhead of calls.
            torch._foreach_add_([self.trained[name] for name in gradients], list(gradients.values()), alpha=-lr)

    def logits(self, inputs: Tensor) -> Tensor:
        """Fixed batches on all cores, so that the result does not depend on how many there are."""
        forward = torch.no_grad()(self.module)
        batch_size = max(2, TEST_BATCH_VALUES // inputs[0].numel())
        jobs = [partial(forward, batch) for batch in inputs.split(batch_size)]
        with self.evaluating():
            parallel = len(jobs) >= FEWEST_PARALLEL_BATCHES
            if parallel and self.may_draw:  # Threads would share out the draws in the order in which they ask.
                parallel = not draws(jobs[0])
            return torch.cat(list(in_order(jobs, parallel)))

    def state_dict(self) -> dict[str, Tensor]:
        return {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.module.state_dict().items()
        }


def loss_gradients(logits: Tensor, labels: Tensor, parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Of the mean cross-entropy, by each of the parameters that it depends on."""
    found = torch.autograd.grad(cross_entropy(logits, labels), list(parameters.values()), allow_unused=True)
    return {name: gradient for name, gradient in zip(parameters, found, strict=True) if gradient is not None}


def draws(job: Callable[[], object]) -> bool:
    """Whether it moves a global generator."""
    before = global_rng.Snapshot()
    job()
    after = global_rng.Snapshot()
    unmoved = (
        before.python == after.python
        and all(map(np.array_equal, before.numpy, after.numpy))
        and torch.equal(before.torch, after.torch)
        and all(map(torch.equal, before.cuda, after.cuda))
    )
    return not unmoved


def _parameters(module: nn.Module) -> list[TorchParameter]:
    return [
        TorchParameter(name, trainable=parameter.requires_grad, is_variance=False, parameter=parameter)
        for name, parameter in module.named_parameters()
    ]


def _buffers(module: nn.Module) -> list[TorchBuffer]:
    layers = dict(module.named_modules())
    buffers = []
    for name, tensor in module.named_buffers():
        layer_name, _, attribute = name.rpartition(".")
        buffer = TorchBuffer(
            name,
            trainable=False,
            is_variance=name.endswith("running_var"),
            owner=layers[layer_name],
            attribute=attribute,
            original=tensor,
        )
        buffers.append(buffer)
    return buffers


def _former_layout(module: nn.Module, buffers: list[TorchBuffer]) -> Layout:
    """That of airfed 0.1: the parameters that are trainable as the model is built, then the buffers."""
    trainable = [weight for weight in _parameters(module) if weight.trainable]
    return Layout(tuple(Segment.whole(weight) for weight in (*trainable, *buffers)))


def _memory(tensor: Tensor) -> int:
    """The same number for tensors that are views of each other."""
    return id(tensor) if tensor.is_sparse else tensor.untyped_storage().data_ptr()
