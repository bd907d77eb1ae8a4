"""A model as one flat vector that can be trained, sent and tested."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from airfed.core.errors import RunError
from airfed.core.threads import in_order
from airfed.tasks.learning.layout import Layout, Segment, Weight, differs

TEST_BATCH_VALUES = 2**16


class Learner(ABC):
    """The vector holds the tensors that its `layout` names.

    A variance is held as its logarithm, so that no channel error can make it negative.
    """

    def __init__(self, weights: list[Weight], former_layout: Layout) -> None:
        self.weights = {weight.name: weight for weight in weights}
        self.layout = Layout()
        self.former_layout = former_layout
        """That of a checkpoint of airfed 0.1."""
        self.reached: set[str] = set()
        """The parameters that the loss has depended on so far."""

    @property
    def parameters(self) -> int:
        """How many of the vector's values are trained parameters."""
        return self.layout.trained.length

    def vector(self) -> Tensor:
        parts = []
        for segment in self.layout.segments:
            weight = self.weights[segment.name]
            parts.append(segment.pick(weight.logarithm() if weight.is_variance else weight.read()))
        return torch.cat(parts).float().cpu()

    def load(self, vector: Tensor) -> None:
        if len(vector) != self.layout.length:
            raise RunError(
                f"task.model: {self.layout.length} of its values travel here, but {len(vector)} at the server; "
                "give every node the same model and data, and name what training seldom changes in task.also_send"
            )
        for segment, part in zip(self.layout.segments, vector.split(self.layout.sizes), strict=True):
            weight = self.weights[segment.name]
            weight.write(segment.place(part.exp() if weight.is_variance else part))

    def gradient(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Of the mean cross-entropy, by the vector's parameters."""
        gradients = self.gradients(inputs, labels)
        parts = []
        for segment in self.layout.trained.segments:
            if segment.name in gradients:
                parts.append(segment.pick(gradients[segment.name]))
            else:
                parts.append(self.weights[segment.name].read().new_zeros(segment.size))
        return torch.cat(parts).float().cpu()

    def restore_constants(self) -> list[str]:
        """Put back what does not travel, and name the tensors that needed it."""
        constants = self.layout.constants
        changed = [name for name, value in constants.items() if differs(value, self.weights[name].read())]
        for name in changed:
            self.weights[name].write(constants[name])
        return changed

    @abstractmethod
    def gradients(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Of the mean cross-entropy, by each parameter that it depends on. These are added to `reached`."""

    @abstractmethod
    def reseed(self, key: int) -> None:
        """Fix what dropout and the like will draw."""

    @abstractmethod
    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        """One step of plain SGD."""

    @abstractmethod
    def logits(self, inputs: Tensor) -> Tensor:
        """In evaluation mode."""

    @abstractmethod
    def named(self) -> dict[str, Tensor]: ...

    def test(self, inputs: Tensor, labels: Tensor) -> dict[str, float]:
        logits = self.logits(inputs)
        return {
            "accuracy": (logits.argmax(1) == labels).sum().item() / len(labels),
            "loss": cross_entropy(logits, labels).item(),
        }


def not_finite_at_start(name: str) -> str:
    return (
        f"task.model: training changes entries of {name} that start as ±inf or NaN, and a change from such a value "
        "cannot be sent; start them at a finite value"
    )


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
    def __init__(self, module: nn.Module, compute: str) -> None:
        self.module = module.to(compute)
        self.compute = compute
        buffers = _buffers(module)
        stored = module.state_dict()
        kept = [buffer for buffer in buffers if buffer.original.is_floating_point() and buffer.name in stored]
        self.counters = [(buffer, buffer.original.clone()) for buffer in buffers if buffer not in kept]
        former = [Segment(name, p.shape, True) for name, p in module.named_parameters() if p.requires_grad]
        former += [Segment(buffer.name, buffer.original.shape, False) for buffer in kept]

        # A model that is in evaluation mode as a whole was left so, and freezes nothing by it.
        self.frozen_layers = [layer for layer in module.modules() if module.training and not layer.training]
        self._enter_training()  # A model's own `train` may freeze parameters, so it comes before they are listed.
        parameters = [TorchParameter(name, p.requires_grad, False, p) for name, p in module.named_parameters()]
        trainable = [weight for weight in parameters if weight.trainable]
        self.trained = [weight.parameter for weight in trainable]
        self.trained_names = [weight.name for weight in trainable]
        frozen = [weight for weight in parameters if not weight.trainable and weight.parameter.is_floating_point()]

        # A view of a trained parameter follows it, so it is no constant and need not travel.
        trained_memory = {_memory(parameter) for parameter in self.trained}
        others = [weight for weight in (*kept, *frozen) if _memory(weight.read()) not in trained_memory]
        super().__init__([*trainable, *others], Layout(tuple(former)))

    def _enter_training(self) -> None:
        self.module.train()
        for layer in self.frozen_layers:
            layer.training = False

    def load(self, vector: Tensor) -> None:
        super().load(vector)
        # A round must not depend on how many came before it in this process.
        for counter, first in self.counters:
            counter.write(first)

    def reseed(self, key: int) -> None:
        (torch.default_generator.manual_seed if self.compute == "cpu" else torch.manual_seed)(key)

    def gradients(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        if not self.module.training:
            self._enter_training()
        with torch.enable_grad():
            parts = torch.autograd.grad(cross_entropy(self.module(inputs), labels), self.trained, allow_unused=True)
        gradients = {name: part for name, part in zip(self.trained_names, parts, strict=True) if part is not None}
        self.reached.update(gradients)
        return gradients

    @torch.no_grad()
    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        gradients = self.gradients(inputs, labels)
        reached = [p for name, p in zip(self.trained_names, self.trained, strict=True) if name in gradients]
        if reached:
            torch._foreach_add_(list(reached), list(gradients.values()), alpha=-lr)

    def logits(self, inputs: Tensor) -> Tensor:
        """Fixed batches on all cores, so that the result does not depend on how many there are."""
        forward = torch.no_grad()(self.module)
        size = max(2, TEST_BATCH_VALUES // inputs[0].numel())
        jobs = [partial(forward, batch) for batch in inputs.split(size)]
        self.module.eval()
        try:
            return torch.cat(list(in_order(jobs, parallel=len(jobs) >= 8)))
        finally:
            self._enter_training()

    def named(self) -> dict[str, Tensor]:
        return {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.module.state_dict().items()
        }


def _buffers(module: nn.Module) -> list[TorchBuffer]:
    layers = dict(module.named_modules())
    buffers = []
    for name, tensor in module.named_buffers():
        layer, _, attribute = name.rpartition(".")
        buffers.append(TorchBuffer(name, False, name.endswith("running_var"), layers[layer], attribute, tensor))
    return buffers


def _memory(tensor: Tensor) -> int:
    """The same number for tensors that are views of each other."""
    return id(tensor) if tensor.is_sparse else tensor.untyped_storage().data_ptr()
