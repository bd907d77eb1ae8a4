"""SCAFFOLD (Karimireddy and others, "Stochastic Controlled Averaging for Federated Learning")."""

import torch
from pydantic import Field
from torch import Tensor

from airfed.tasks.learning.algorithms.fedavg import FedAvg
from airfed.tasks.learning.algorithms.views import GlobalView, LocalView, RoundView

REFRESH_OVER_THE_AIR = 0.5


class Scaffold(FedAvg):
    """FedAvg with control variates, which remove the drift of devices with unlike data. It sends twice the values.

    A device follows g - c_k + c in place of its gradient g. Its control c_k is the mean of the gradients of its latest
    round, and the server's c tracks the weighted mean of all devices' controls.

    The paper's devices send the change in c_k, so c gathers every channel error for good, and training ends where the
    mean gradient cancels their sum. Here a device also sends the part λ of its old c_k again, and the server drops
    that part of c. With s the participants' share of the data, an error then fades by 1 - λ·s in each round:

        c ← (1 - λ·s)·c + s·mean(new c_k - (1 - λ)·old c_k)
    """

    kind: str = "scaffold"
    refresh: float | None = Field(None, ge=0, le=1)
    """The part λ of its control that a device sends again, so that the server forgets old channel errors. By default
    0.5 over the air, and with `ideal` 0, which is the paper's algorithm."""

    def also_sends(self, parameters: int) -> dict[str, int]:
        return {"control": parameters}

    def also_broadcasts(self, parameters: int) -> dict[str, int]:
        return {"control": parameters}

    def gain(self, name: str, view: RoundView) -> float:
        """A control is a gradient, and this is how far a gradient moves the parameters in a round."""
        return self.lr * self.decay(view.round) * self.steps_for(round(view.mean_samples))

    def local(self, view: LocalView) -> Tensor:
        old_control = view.state.get("control", 0.0)
        correction = view.broadcast["control"] - old_control
        gradient_sum = torch.zeros_like(correction)

        def corrected(gradient: Tensor, parameters: Tensor) -> Tensor:
            nonlocal gradient_sum
            gradient_sum = gradient_sum + gradient
            return gradient + correction

        update = self.train(view, corrected)
        # For plain SGD this is the paper's option II, whose formula does not hold with momentum or clipping.
        control = gradient_sum / self.steps_for(len(view.labels))
        view.state["control"] = control
        view.extras["control"] = control - (1 - self._refresh(view)) * old_control
        return update

    def change(self, aggregate: Tensor, view: GlobalView) -> Tensor:
        kept = (1 - self._refresh(view) * view.share) * view.broadcast["control"]
        view.broadcast["control"] = kept + view.share * view.extras["control"]
        return super().change(aggregate, view)

    def _refresh(self, view: RoundView) -> float:
        if self.refresh is not None:
            return self.refresh
        return 0.0 if view.exact else REFRESH_OVER_THE_AIR
