"""The server's optimisers. They are written out because torch.optim takes a second to import."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import Field
from torch import Tensor

from airfed.core.components import Component
from airfed.phy.setup import State


class Optimizer(Component):
    """How the server turns each round's aggregate Δ into the direction of its step."""

    family: ClassVar[str] = "optimizer"
    default_kind: ClassVar[str] = "sgd"
    default_lr: ClassVar[float] = 1.0
    """The `server_lr` of an algorithm that gives none."""

    @abstractmethod
    def direction(self, aggregate: Tensor, state: State) -> Tensor:
        """It is ``[parameters]``, and points the aggregate's way. The ``state`` starts empty, and is checkpointed."""


class Sgd(Optimizer):
    """The direction is Δ itself."""

    kind: str = "sgd"

    def direction(self, aggregate: Tensor, state: State) -> Tensor:
        return aggregate


class Momentum(Optimizer):
    """The direction is m ← β·m + Δ. With `fedavg` this is FedAvgM."""

    kind: str = "momentum"
    beta: float = Field(0.9, ge=0, lt=1)
    """How much of the last direction is kept."""

    def direction(self, aggregate: Tensor, state: State) -> Tensor:
        state["momentum"] = self.beta * state.get("momentum", 0) + aggregate
        return state["momentum"]


class Adam(Optimizer):
    """The direction is m / (√v + ε), with running means m of Δ and v of Δ². It equals `torch.optim.Adam`."""

    kind: str = "adam"
    default_lr: ClassVar[float] = 0.01
    corrects_bias: ClassVar[bool] = True
    """Whether m and v are divided by 1 - βᵗ. If not, v starts at ε² in place of 0."""

    beta_1: float = Field(0.9, ge=0, lt=1)
    """How much of m is kept."""
    beta_2: float = Field(0.999, ge=0, lt=1)
    """How much of v is kept."""
    epsilon: float = Field(1e-8, gt=0)
    """Values of Δ that are smaller than this get smaller steps."""

    def direction(self, aggregate: Tensor, state: State) -> Tensor:
        first_square = 0.0 if self.corrects_bias else self.epsilon**2
        steps = state.get("steps", 0) + 1
        mean = self.beta_1 * state.get("mean", 0) + (1 - self.beta_1) * aggregate
        square = self._next_square(state.get("square", first_square), aggregate.square())
        state.update(steps=steps, mean=mean, square=square)
        if self.corrects_bias:
            mean = mean / (1 - self.beta_1**steps)
            square = square / (1 - self.beta_2**steps)
        return mean / (square.sqrt() + self.epsilon)

    def _next_square(self, square: Tensor | float, latest: Tensor) -> Tensor:
        return self.beta_2 * square + (1 - self.beta_2) * latest


class FedAdam(Adam):
    """Adam as in "Adaptive Federated Optimization" (Reddi and others): with no bias correction, and v from ε²."""

    kind: str = "fedadam"
    corrects_bias: ClassVar[bool] = False

    beta_2: float = Field(0.99, ge=0, lt=1)
    """How much of v is kept."""
    epsilon: float = Field(1e-3, gt=0)
    """The paper's τ. Values of Δ that are smaller than this get smaller steps."""


class FedYogi(FedAdam):
    """As `fedadam`, with v ← v - (1 - β₂)·Δ²·sign(v - Δ²), so that v falls slowly when Δ becomes small."""

    kind: str = "fedyogi"

    def _next_square(self, square: Tensor | float, latest: Tensor) -> Tensor:
        return square - (1 - self.beta_2) * latest * (square - latest).sign()
