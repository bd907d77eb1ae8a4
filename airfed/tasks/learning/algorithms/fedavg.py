"""Federated averaging, FedAvg."""

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy.setup import State
from airfed.tasks.learning.algorithms.base import Algorithm
from airfed.tasks.learning.learner import Learner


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
        lr = self.lr * self.decay(round_)
        edges = self._batch_edges(len(labels))
        for _ in range(self.epochs):
            order = torch.randperm(len(labels), generator=random).to(labels.device)
            for batch in order.tensor_split(edges):
                learner.step(inputs.index_select(0, batch), labels.index_select(0, batch), lr)
        return learner.vector() - model

    def _batch_edges(self, samples: int) -> list[int]:
        """Where each batch but the first starts."""
        edges = list(range(self.batch_size, samples, self.batch_size))
        if self.batch_size > 1 and edges and edges[-1] == samples - 1:
            edges.pop()
        return edges

    def change(self, aggregate: Tensor, round_: int, signs: bool, state: State) -> Tensor:
        if signs:
            return aggregate * (self.sign_step * self.decay(round_))
        return aggregate
