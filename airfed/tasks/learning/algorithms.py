"""Federated algorithms: what a device computes, and what the server does with the aggregate."""

from abc import abstractmethod
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from airfed.core.components import Component
from airfed.phy.setup import State
from airfed.tasks.learning.learner import Learner


class Algorithm(Component):
    """How the model is trained."""

    family: ClassVar[str] = "algorithm"
    default_kind: ClassVar[str] = "fedavg"

    lr: float = Field(0.05, gt=0)
    """The learning rate in round 1."""
    lr_decay_power: float = Field(0.0, ge=0)
    """In round t the rate is lr / t^power."""

    def decay(self, round_: int) -> float:
        return round_**-self.lr_decay_power

    @abstractmethod
    def local(
        self, learner: Learner, model: Tensor, inputs: Tensor, labels: Tensor, round_: int, random: torch.Generator
    ) -> Tensor:
        """A device's vector, given a learner that holds ``model``. Its buffers' part is their change."""

    @abstractmethod
    def change(self, aggregate: Tensor, round_: int, signs: bool, state: State) -> Tensor:
        """What the server adds to the parameters."""


class FedAvg(Algorithm):
    """Devices run epochs of SGD and send the change in their model."""

    kind: str = "fedavg"
    epochs: int = Field(1, ge=1)
    """In each round."""
    batch_size: int = Field(64, ge=1)
    """A last batch of a single sample joins the one before it, because batch norm cannot train on one."""
    sign_step: float = Field(0.01, gt=0)
    """How far the server moves each parameter when the scheme returns only signs. It decays like `lr`."""

    def local(
        self, learner: Learner, model: Tensor, inputs: Tensor, labels: Tensor, round_: int, random: torch.Generator
    ) -> Tensor:
        edges = list(range(self.batch_size, len(labels) - (self.batch_size > 1), self.batch_size))
        for _ in range(self.epochs):
            for batch in torch.randperm(len(labels), generator=random).to(labels.device).tensor_split(edges):
                learner.step(inputs.index_select(0, batch), labels.index_select(0, batch), self.lr * self.decay(round_))
        return learner.vector() - model

    def change(self, aggregate: Tensor, round_: int, signs: bool, state: State) -> Tensor:
        return aggregate * (self.sign_step * self.decay(round_)) if signs else aggregate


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
            inputs, labels = inputs[batch], labels[batch]
        gradient = learner.gradient(inputs, labels)
        if len(gradient) == len(model):
            return gradient
        return torch.cat((gradient, (learner.vector() - model)[len(gradient) :]))

    def change(self, aggregate: Tensor, round_: int, signs: bool, state: State) -> Tensor:
        if self.optimizer == "adam":
            # Written out because importing torch.optim costs a second and its state is changed in place.
            steps = state["steps"] = state.get("steps", 0) + 1
            state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * aggregate
            state["square"] = 0.999 * state.get("square", 0) + 0.001 * aggregate.square()
            aggregate = state["mean"] / (1 - 0.9**steps) / ((state["square"] / (1 - 0.999**steps)).sqrt() + 1e-8)
        return aggregate * (-self.lr * self.decay(round_))
