"""Federated stochastic gradient descent, FedSGD."""

import torch
from pydantic import Field
from torch import Tensor

from airfed.tasks.learning.algorithms.descent import Descent
from airfed.tasks.learning.algorithms.views import GlobalView, LocalView


class FedSgd(Descent):
    """Devices send one gradient, and the server's optimiser takes the step."""

    kind: str = "fedsgd"
    batch_size: int | None = Field(None, ge=1)
    """By default all of a device's data."""

    def local(self, view: LocalView) -> Tensor:
        batch = None
        if self.batch_size:
            order = torch.randperm(len(view.labels), generator=view.random)
            batch = order[: self.batch_size].to(view.labels.device)
        return self._regularised(view.gradient(batch), view.start)

    def change(self, aggregate: Tensor, view: GlobalView) -> Tensor:
        return self.optimizer.direction(aggregate, view.state) * (-self.lr * self.decay(view.round))
