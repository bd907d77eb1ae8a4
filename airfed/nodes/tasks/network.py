"""A model as one flat vector that can be trained, sent and tested."""

from abc import ABC, abstractmethod
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from airfed.phy.parallel import in_order

TEST_BATCH_VALUES = 2**16


class Network(ABC):
    """The vector holds the trained parameters, then the buffers, such as batch norm's statistics.

    A variance is held as its logarithm, so that no channel error can make it negative.
    """

    parameters: int
    """How many of the vector's values are trained parameters."""

    @abstractmethod
    def vector(self) -> Tensor: ...

    @abstractmethod
    def load(self, vector: Tensor) -> None: ...

    @abstractmethod
    def reseed(self, key: int) -> None:
        """Fix what dropout and the like will draw."""

    @abstractmethod
    def gradient(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Of the mean cross-entropy, by the parameters."""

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


class TorchNetwork(Network):
    def __init__(self, module: nn.Module, compute: str) -> None:
        self.module, self.compute = module.to(compute), compute
        self.trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.parameters = sum(parameter.numel() for parameter in self.trained)
        stored = module.state_dict()
        self.buffers = [
            name for name, buffer in module.named_buffers() if buffer.is_floating_point() and name in stored
        ]
        self.counters = {name: buffer.clone() for name, buffer in module.named_buffers() if name not in self.buffers}

    def _tensors(self) -> list[tuple[Tensor, bool]]:
        buffers = [(self.module.get_buffer(name), name.endswith("running_var")) for name in self.buffers]
        return [(parameter.detach(), False) for parameter in self.trained] + buffers

    def vector(self) -> Tensor:
        parts = [(tensor.clamp(min=1e-30).log() if is_variance else tensor) for tensor, is_variance in self._tensors()]
        return torch.cat([part.flatten() for part in parts]).float().cpu()

    def load(self, vector: Tensor) -> None:
        tensors = self._tensors()
        for (tensor, is_variance), part in zip(tensors, vector.split([t.numel() for t, _ in tensors]), strict=True):
            tensor.copy_((part.exp() if is_variance else part).view(tensor.shape))
        # A round must not depend on how many came before it in this process.
        for name, first in self.counters.items():
            self.module.get_buffer(name).copy_(first)

    def reseed(self, key: int) -> None:
        (torch.default_generator.manual_seed if self.compute == "cpu" else torch.manual_seed)(key)

    def _gradients(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        if not self.module.training:
            self.module.train()
        with torch.enable_grad():
            return torch.autograd.grad(cross_entropy(self.module(inputs), labels), self.trained, materialize_grads=True)

    def gradient(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return torch.cat([part.flatten() for part in self._gradients(inputs, labels)]).float().cpu()

    @torch.no_grad()
    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        torch._foreach_add_(list(self.trained), self._gradients(inputs, labels), alpha=-lr)

    def logits(self, inputs: Tensor) -> Tensor:
        """Fixed batches on all cores, so that the result does not depend on how many there are."""
        forward, size = torch.no_grad()(self.module.eval()), max(2, TEST_BATCH_VALUES // inputs[0].numel())
        jobs = [partial(forward, batch) for batch in inputs.split(size)]
        return torch.cat(list(in_order(jobs, parallel=len(jobs) >= 8)))

    def named(self) -> dict[str, Tensor]:
        return {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.module.state_dict().items()
        }
