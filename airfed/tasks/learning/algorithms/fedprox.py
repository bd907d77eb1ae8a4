"""FedProx (Li and others, "Federated Optimization in Heterogeneous Networks")."""

from pydantic import Field
from torch import Tensor

from airfed.tasks.learning.algorithms.fedavg import FedAvg
from airfed.tasks.learning.algorithms.views import LocalView


class FedProx(FedAvg):
    """FedAvg with μ/2·‖y - x‖² added to a device's loss, which holds its parameters y near the server's x."""

    kind: str = "fedprox"
    mu: float = Field(0.01, ge=0)
    """The weight μ of that term. With 0 this is `fedavg`."""

    def local(self, view: LocalView) -> Tensor:
        def proximal(gradient: Tensor, parameters: Tensor) -> Tensor:
            return gradient.add(parameters - view.start, alpha=self.mu)

        return self.train(view, proximal)
