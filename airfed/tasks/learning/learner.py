"""A model as one flat vector that can be trained, sent and tested."""

import random
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from airfed.core import rng
from airfed.core.errors import RunError
from airfed.tasks.learning.layout import Layout, Weight, differs


class Learner(ABC):
    """The vector holds the tensors that its `layout` names.

    A variance is held as its logarithm, so that no channel error can make it negative.
    """

    def __init__(self, weights: list[Weight], former_layout: Layout, may_draw: bool) -> None:
        self.weights = {weight.name: weight for weight in weights}
        self.layout = Layout()
        self.former_layout = former_layout
        """That of a checkpoint of airfed 0.1."""
        self.may_draw = may_draw
        """Whether the model may draw random numbers. The built-in ones draw none."""
        self.reached: set[str] = set()
        """The parameters that the loss has depended on so far."""

    @property
    def parameters(self) -> int:
        """How many of the vector's values are trained parameters."""
        return self.layout.trained.length

    def vector(self) -> Tensor:
        """The values that travel, ``[length]``, as float32 on the CPU."""
        pieces = []
        for segment in self.layout.segments:
            weight = self.weights[segment.name]
            value = weight.logarithm() if weight.is_variance else weight.read()
            pieces.append(segment.pick(value))
        return torch.cat(pieces).float().cpu()

    def load(self, vector: Tensor) -> None:
        """The inverse of `vector`."""
        if len(vector) != self.layout.length:
            raise RunError(
                f"task.model: {self.layout.length} of its values travel here, but {len(vector)} at the server; "
                "give every node the same model and data, and name what training seldom changes in task.also_send"
            )
        for segment, piece in zip(self.layout.segments, vector.split(self.layout.sizes), strict=True):
            weight = self.weights[segment.name]
            values = piece.exp() if weight.is_variance else piece
            weight.write(segment.place(values))

    def gradient(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Of the mean cross-entropy, by the vector's parameters: ``[parameters]``."""
        gradients = self.gradients(inputs, labels)
        pieces = []
        for segment in self.layout.trained.segments:
            if segment.name in gradients:
                pieces.append(segment.pick(gradients[segment.name]))
            else:
                pieces.append(self.weights[segment.name].read().new_zeros(segment.size))
        return torch.cat(pieces).float().cpu()

    def restore_constants(self) -> list[str]:
        """Put back what does not travel, and name the tensors that needed it."""
        constants = self.layout.constants
        changed = [name for name, value in constants.items() if differs(value, self.weights[name].read())]
        for name in changed:
            self.weights[name].write(constants[name])
        return changed

    def reseed(self, key: int) -> None:
        """Fix what dropout and the like will draw. Hold `global_rng.LOCK` from here until they have drawn it."""
        self._reseed_framework(key)
        if self.may_draw:
            random.seed(key)
            np.random.seed(rng.key(key, "numpy"))  # With the same key it would repeat PyTorch's bits.

    @abstractmethod
    def gradients(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Of the mean cross-entropy, by each parameter that it depends on. These are added to `reached`."""

    @abstractmethod
    def _reseed_framework(self, key: int) -> None:
        """Seed the generators of PyTorch or Keras."""

    @abstractmethod
    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        """One step of plain SGD."""

    @abstractmethod
    def logits(self, inputs: Tensor) -> Tensor:
        """``[samples, classes]``, in evaluation mode."""

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]:
        """A copy of all the model's tensors, by name."""

    def test(self, inputs: Tensor, labels: Tensor) -> dict[str, float]:
        """The accuracy and the mean cross-entropy, under the names of their columns."""
        logits = self.logits(inputs)
        correct = (logits.argmax(1) == labels).sum().item()
        return {"accuracy": correct / len(labels), "loss": cross_entropy(logits, labels).item()}


def not_finite_at_start(name: str) -> str:
    """The message of an error that the trial training may find, or only a later round."""
    return (
        f"task.model: training changes entries of {name} that start as ±inf or NaN, and a change from such a value "
        "cannot be sent; start them at a finite value"
    )
