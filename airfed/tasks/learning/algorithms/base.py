"""The interface of a federated algorithm: what a device computes, and what the server does with the aggregate."""

from abc import abstractmethod
from typing import ClassVar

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
        """The factor on the learning rate in a round, which is 1 in the first."""
        return round_**-self.lr_decay_power

    @abstractmethod
    def local(
        self, learner: Learner, model: Tensor, inputs: Tensor, labels: Tensor, round_: int, random: torch.Generator
    ) -> Tensor:
        """A device's work in one round.

        Args:
            learner: It holds ``model`` already.
            model: The vector that the server broadcast, ``[length]``.
            inputs: All of the device's samples, ``[samples, ...]``.
            labels: Their classes, ``[samples]``.
            round_: From 1.
            random: For choosing batches. It is this device's own in this round.

        Returns:
            What the device sends, ``[length]``. The values after ``learner.parameters`` are the buffers' change.
        """

    @abstractmethod
    def change(self, aggregate: Tensor, round_: int, signs: bool, state: State) -> Tensor:
        """What the server adds to the parameters.

        Args:
            aggregate: The estimate of the devices' weighted mean, ``[parameters]``.
            round_: From 1.
            signs: Whether the scheme returns only signs.
            state: What to keep between rounds; it starts empty. Replace its tensors and never change one in place,
                because a checkpoint may hold it too.
        """
