"""Federated averaging, FedAvg."""

from collections.abc import Callable
from itertools import islice
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator
from torch import Tensor

from airfed.core.errors import BadKeyError
from airfed.tasks.learning.algorithms.descent import Descent
from airfed.tasks.learning.algorithms.views import GlobalView, LocalView, batches_per_epoch


class FedAvg(Descent):
    """Devices run epochs of SGD and send the change in their model."""

    kind: str = "fedavg"
    rival_keys: ClassVar[tuple[str, ...]] = ("epochs", "steps")

    epochs: int | None = Field(1, ge=1)
    """Passes through a device's samples in each round."""
    steps: int | None = Field(None, ge=1)
    """Batches in each round, in place of `epochs`, so that all devices take the same number."""
    batch_size: int = Field(64, ge=1)
    """A last batch of a single sample joins the one before it, because batch norm cannot train on one."""
    momentum: float = Field(0.0, ge=0, lt=1)
    """That of the devices' SGD. It starts from rest in each round."""
    server_lr: float | None = Field(None, gt=0)
    """The factor on the server's step, which does not decay. By default 1, or 0.01 with an adaptive `optimizer`."""
    sign_step: float = Field(0.01, gt=0)
    """How far the server moves each parameter when the scheme returns only signs. It decays like `lr`."""

    @model_validator(mode="before")
    @classmethod
    def _steps_replace_default_epochs(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("steps") is not None:
            return {"epochs": None} | given
        return given

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.epochs is None) == (self.steps is None):
            raise BadKeyError("steps", "it and epochs both set the length of a round; give exactly one")
        return self

    def local(self, view: LocalView) -> Tensor:
        return self.train(view)

    def train(self, view: LocalView, correct: Callable[[Tensor, Tensor], Tensor] | None = None) -> Tensor:
        """Take the round's steps of SGD, and give the change in the parameters.

        ``correct`` takes a batch's gradient and the present parameters, and gives the gradient to follow in its place.
        Clipping, weight decay and momentum come after it.
        """
        lr = self.lr * self.decay(view.round)
        batches = islice(view.batches(self.batch_size), self.steps_for(len(view.labels)))
        if not (correct or self.clip_norm or self.weight_decay or self.momentum):
            for batch in batches:
                view.step(lr, batch)  # Quicker, since it makes no flat vectors.
            return view.moved()

        parameters = view.parameters
        velocity = None
        for batch in batches:
            gradient = view.gradient(batch)
            if correct:
                gradient = correct(gradient, parameters)
            direction = self._regularised(gradient, parameters)
            if self.momentum:
                velocity = direction if velocity is None else direction.add(velocity, alpha=self.momentum)
                direction = velocity
            parameters = parameters.add(direction, alpha=-lr)
            view.parameters = parameters
        return view.moved()

    def steps_for(self, samples: int) -> int:
        """How many steps a device with so many samples takes in a round."""
        if self.steps:
            return self.steps
        assert self.epochs
        return self.epochs * batches_per_epoch(samples, self.batch_size)

    def change(self, aggregate: Tensor, view: GlobalView) -> Tensor:
        if view.signs:
            aggregate = aggregate * (self.sign_step * self.decay(view.round))
        return self.optimizer.direction(aggregate, view.state) * (self.server_lr or self.optimizer.default_lr)

    def on_trial(self, short: bool) -> Self:
        algorithm = super().on_trial(short)
        return algorithm.model_copy(update={"steps": 1}) if short and self.steps else algorithm
