"""What the built-in algorithms share."""

from typing import Annotated, Self

from pydantic import Field
from torch import Tensor

from airfed.core.components import AnyKind, by_kind
from airfed.tasks.learning.algorithms.base import Algorithm
from airfed.tasks.learning.algorithms.optimizers import Optimizer, Sgd

NORM_EPSILON = 1e-6
"""Added to a gradient's norm, as by `torch.nn.utils.clip_grad_norm_`."""


class Descent(Algorithm):
    """Devices follow their gradients, and an optimiser at the server takes the step."""

    clip_norm: float | None = Field(None, gt=0)
    """A device's gradient that is longer than this is scaled down to it."""
    weight_decay: float = Field(0.0, ge=0)
    """This times the parameters is added to a device's gradient, after any clipping."""
    optimizer: Annotated[AnyKind[Optimizer], by_kind(Optimizer)] = Sgd()
    """The server's optimiser."""

    def _regularised(self, gradient: Tensor, parameters: Tensor) -> Tensor:
        if self.clip_norm:
            gradient = gradient * (self.clip_norm / (gradient.norm() + NORM_EPSILON)).clamp(max=1)
        if self.weight_decay:
            gradient = gradient.add(parameters, alpha=self.weight_decay)
        return gradient

    def on_trial(self, short: bool) -> Self:
        # Decay would make a parameter travel that the loss never depends on.
        return super().on_trial(short).model_copy(update={"weight_decay": 0.0})
