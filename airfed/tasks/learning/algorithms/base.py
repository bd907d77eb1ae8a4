"""The interface of a federated algorithm: what a device computes, and what the server does with the aggregate."""

from abc import abstractmethod
from typing import ClassVar, Self

from pydantic import Field
from torch import Tensor

from airfed.core.components import Component
from airfed.tasks.learning.algorithms.views import GlobalView, LocalView, RoundView


class Algorithm(Component):
    """How the model is trained.

    A round runs `local` on each device that takes part, and `change` on the server. Only these two must be written.
    Parameters are pydantic fields; state between rounds goes in ``view.state``.
    """

    family: ClassVar[str] = "algorithm"
    default_kind: ClassVar[str] = "fedavg"
    extras_may_be_signs: ClassVar[bool] = False
    """Whether the signs of what it `also_sends` will do. If not, a scheme that returns only signs is refused."""

    lr: float = Field(0.05, gt=0)
    """The learning rate in round 1."""
    lr_decay_power: float = Field(0.0, ge=0)
    """In round t the rate is lr / t^power."""

    def decay(self, round_: int) -> float:
        """The factor on the learning rate in a round, which is 1 in the first."""
        return round_**-self.lr_decay_power

    @abstractmethod
    def local(self, view: LocalView) -> Tensor:
        """A device's work in one round. It gives the update to send, ``[parameters]``."""

    @abstractmethod
    def change(self, aggregate: Tensor, view: GlobalView) -> Tensor:
        """What the server adds to the parameters, given its estimate of the updates' weighted mean."""

    def also_sends(self, parameters: int) -> dict[str, int]:
        """The names and lengths of further vectors that devices send, through ``view.extras`` at both ends."""
        return {}

    def also_broadcasts(self, parameters: int) -> dict[str, int]:
        """The names and lengths of what the server broadcasts besides the model, through ``view.broadcast``."""
        return {}

    def gain(self, name: str, view: RoundView) -> float:
        """The factor with which a vector of `also_sends` goes on the air; the server divides by it. By default 1.

        All vectors share one payload and so one power budget, in which a large one drowns a small one. Choose the
        factor that brings the vector to the update's size. It must be the same on every node.
        """
        return 1.0

    def on_trial(self, short: bool) -> Self:
        """The copy with which a trial training finds the tensors that travel. Most of its rounds are ``short``."""
        return self
