"""Federated stochastic gradient descent, FedSGD."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy.setup import State
from airfed.tasks.learning.algorithms.base import Algorithm
from airfed.tasks.learning.learner import Learner

ADAM_BETA_1 = 0.9
ADAM_BETA_2 = 0.999
ADAM_EPSILON = 1e-8


class FedSgd(Algorithm):
    """Devices send one gradient, and the server's optimiser takes the step."""

    kind: str = "fedsgd"
    optimizer: Literal["sgd", "adam"] = "sgd"
    """The server's optimiser."""
    batch_size: int | None = Field(None, ge=1)
    """By default all of a device's data."""

    def local(
        self, learner: Learner, model: Tensor, inputs: Tensor, labels: Tensor, round_: int, random: torch.Generator
    ) -> Tensor:
        if self.batch_size:
            batch = torch.randperm(len(labels), generator=random)[: self.batch_size]
            inputs = inputs[batch]
            labels = labels[batch]
        gradient = learner.gradient(inputs, labels)
        if len(gradient) == len(model):
            return gradient
        buffer_change = (learner.vector() - model)[len(gradient) :]
        return torch.cat((gradient, buffer_change))

    def change(self, aggregate: Tensor, round_: int, signs: bool, state: State) -> Tensor:
        direction = _adam(aggregate, state) if self.optimizer == "adam" else aggregate
        return direction * (-self.lr * self.decay(round_))


def _adam(gradient: Tensor, state: State) -> Tensor:
    """Adam's direction m / (√v + ε), where m and v are unbiased running means of the gradient and of its square.

    It is written out because torch.optim takes a second to import, and would change tensors that a checkpoint holds.
    """
    steps = state.get("steps", 0) + 1
    mean = ADAM_BETA_1 * state.get("mean", 0) + (1 - ADAM_BETA_1) * gradient
    square = ADAM_BETA_2 * state.get("square", 0) + (1 - ADAM_BETA_2) * gradient.square()
    state.update(steps=steps, mean=mean, square=square)
    unbiased_mean = mean / (1 - ADAM_BETA_1**steps)
    unbiased_square = square / (1 - ADAM_BETA_2**steps)
    return unbiased_mean / (unbiased_square.sqrt() + ADAM_EPSILON)
