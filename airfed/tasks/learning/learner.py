"""A model as one flat vector that can be trained, sent and tested."""

import random
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import RunError
from airfed.tasks.learning.layout import Layout, Weight, differs
from airfed.tasks.learning.named_inputs import Inputs
from airfed.tasks.learning.objective import Objective
from airfed.tasks.learning.precision import PreciseWeight


class Learner(ABC):
    """The vector holds the tensors that its `layout` names.

    A variance is held as its logarithm, so that no channel error can make it negative.
    """

    def __init__(
        self, weights: list[Weight], former_layout: Layout, objective: Objective, runs_users_code: bool
    ) -> None:
        self.weights = {weight.name: weight for weight in weights}
        self.layout = Layout()
        self.former_layout = former_layout
        """That of a checkpoint of airfed 0.1."""
        self.objective = objective
        self.runs_users_code = runs_users_code
        """Whether the model or the loss may draw random numbers or change its inputs. The built-in ones do neither."""
        self.is_half = any(isinstance(weight, PreciseWeight) for weight in weights)
        """Whether any weight is in half precision."""
        self.edits: dict[str, int] = {}
        """Of each tensor of the backbone, when it was first looked at."""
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

    def gradient(self, inputs: Inputs, labels: Tensor) -> Tensor:
        """Of the mean loss, by the vector's parameters: ``[parameters]``."""
        gradients = self.gradients(inputs, labels)
        pieces = []
        for segment in self.layout.trained.segments:
            if segment.name in gradients:
                pieces.append(segment.pick(gradients[segment.name]))
            else:
                pieces.append(self.weights[segment.name].read().new_zeros(segment.size))
        return torch.cat(pieces).float().cpu()

    def restore_constants(self) -> list[str]:
        """Put back what does not travel, and name the tensors that needed it. A backbone can only be named."""
        constants = self.layout.constants
        changed = [name for name, value in constants.items() if differs(value, self.weights[name].read())]
        for name in changed:
            self.weights[name].write(constants[name])
        return changed + [name for name in self.layout.backbone if self._has_left_its_start(name)]

    def _has_left_its_start(self, name: str) -> bool:
        weight = self.weights[name]
        is_edited = weight.edits() != self.edits.setdefault(name, weight.edits())
        return is_edited or differs(self.layout.backbone[name], weight.spot_check())

    def reseed(self, key: int) -> None:
        """Fix what dropout and the like will draw. Hold `global_rng.LOCK` from here until they have drawn it."""
        self._reseed_framework(key)
        if self.runs_users_code:
            random.seed(key)
            np.random.seed(rng.key(key, "numpy"))  # With the same key it would repeat PyTorch's bits.

    @abstractmethod
    def gradients(self, inputs: Inputs, labels: Tensor) -> dict[str, Tensor]:
        """Of the mean loss, by each parameter that it depends on. These are added to `reached`."""

    @abstractmethod
    def _reseed_framework(self, key: int) -> None:
        """Seed the generators of PyTorch or Keras."""

    def step(self, inputs: Inputs, labels: Tensor, lr: float) -> None:
        """One step of plain SGD."""
        for name, gradient in self.gradients(inputs, labels).items():
            weight = self.weights[name]
            weight.write(weight.read().add(gradient, alpha=-lr))

    @abstractmethod
    def logits(self, inputs: Inputs) -> Tensor:
        """The model's outputs in evaluation mode, such as ``[samples, classes]``; never in half precision."""

    def casts_to_integers(self, inputs: Tensor) -> bool:
        """Whether the model makes integers of floating-point inputs before any weight has acted on them."""
        raise NotImplementedError

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]:
        """A copy of all the model's tensors, by name."""

    def test(self, inputs: Inputs, labels: Tensor) -> dict[str, float]:
        """The metrics and the mean loss, under the names of their columns."""
        return self.objective.test(self.logits(inputs).to(labels.device), labels)


def not_finite_at_start(name: str) -> str:
    """The message of an error that the trial training may find, or only a later round."""
    return (
        f"task.model: training changes entries of {name} that start as ±inf or NaN, and a change from such a value "
        "cannot be sent; start them at a finite value"
    )
