"""What an algorithm knows in a round, on a device and at the server."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from airfed.phy.setup import State
from airfed.tasks.learning.algorithms.in_place import Watched
from airfed.tasks.learning.group_draws import CannotBatchError
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.named_inputs import Inputs, map_inputs

COPIES_WATCHED = 4
"""Of the parameters. Watching all that a round makes would keep them all in memory."""
EDITED_COPY = (
    "the algorithm changes view.parameters in place, which is a copy, so the model has not moved; assign the result, "
    "as in view.parameters -= step, or clone the copy before you change it"
)


@dataclass(eq=False, kw_only=True)
class RoundView:
    """What the devices and the server all know."""

    round: int
    """The round's number, counted from 1."""
    mean_samples: float
    """How many training samples a device has, on average over all devices."""
    signs: bool
    """Whether the scheme returns only the signs of the weighted mean."""
    exact: bool
    """Whether the scheme uses no air, as `ideal`, so that the channel adds no error."""


@dataclass(eq=False, kw_only=True)
class LocalView(RoundView):
    """A device's round. Its vectors hold the trained parameters alone; airfed sees to buffers such as batch norm's."""

    learner: Learner
    """The device's model, which starts the round as the server has broadcast it."""
    inputs: Tensor
    """All of the device's samples, ``[samples, ...]``. They may not be changed in place."""
    labels: Tensor
    """Their classes or targets."""
    random: torch.Generator
    """The device's own randomness in this round."""
    state: State
    """Where the device keeps tensors, numbers and lists between rounds. It starts empty and is changed in place. A
    change is kept, and checkpointed, only if the server has used the device's vector."""
    extras: dict[str, Tensor] = field(default_factory=dict)
    """Where the device puts the vectors that `also_sends` names."""
    _model: Tensor
    _broadcast: dict[str, Tensor]
    _device: int | Tensor
    """Its number; or if several train together, its place among them as `torch.func.vmap` hands it out."""
    _copies: deque[Watched] = field(default_factory=lambda: deque(maxlen=COPIES_WATCHED))
    """The latest `parameters` that the algorithm has read or assigned."""

    @property
    def device(self) -> int:
        """The device's number, counted from 0. An algorithm that reads it trains its devices one by one."""
        if isinstance(self._device, Tensor):
            raise CannotBatchError("the algorithm reads the device's number")
        return self._device

    @cached_property
    def start(self) -> Tensor:
        """The parameters as the server has broadcast them, ``[parameters]``."""
        return self._model[: self.learner.parameters].clone()  # Other devices of this process have the same tensor.

    @cached_property
    def broadcast(self) -> dict[str, Tensor]:
        """The vectors that `also_broadcasts` names."""
        return {name: vector.clone() for name, vector in self._broadcast.items()}

    @property
    def parameters(self) -> Tensor:
        """A copy of their present values, ``[parameters]``. Assign to it to move the model."""
        self._check_copies()
        values = self.learner.vector()[: self.learner.parameters]
        if isinstance(self._device, Tensor):
            values = values + 0 * self._device  # With room for each device, so that `-=` works from the first step.
        self._copies.append(Watched([values], EDITED_COPY))
        return values

    @parameters.setter
    def parameters(self, values: Tensor) -> None:
        trained = self.learner.layout.trained
        for segment, piece in zip(trained.segments, values.split(trained.sizes), strict=True):
            self.learner.weights[segment.name].write(segment.place(piece))
        self._copies.clear()
        self._copies.append(Watched([values], EDITED_COPY))

    def _check_copies(self) -> None:
        """Before the model is used, since the algorithm may believe that it has moved it."""
        for copy in self._copies:
            copy.check()

    def moved(self) -> Tensor:
        """How far the parameters have come in this round: `parameters` less `start`."""
        self._check_copies()
        return (self.learner.vector() - self._model)[: self.learner.parameters]

    def batches(self, size: int) -> Iterator[Tensor]:
        """The indices of one batch after another, without end. Each pass through the samples has a new order."""
        samples = len(self.labels)
        edges = [size * number for number in range(1, batches_per_epoch(samples, size))]
        while True:
            order = torch.randperm(samples, generator=self.random).to(self.labels.device)
            yield from order.tensor_split(edges)

    def gradient(self, batch: Tensor | None = None) -> Tensor:
        """Of the mean loss on a batch, or on all samples, at the present parameters: ``[parameters]``."""
        self._check_copies()
        return self.learner.gradient(*self._samples(batch))

    def step(self, lr: float, batch: Tensor | None = None) -> None:
        """One step of plain SGD on a batch, or on all samples."""
        self._check_copies()
        self.learner.step(*self._samples(batch), lr)

    def _samples(self, batch: Tensor | None) -> tuple[Inputs, Tensor]:
        if batch is not None:
            return self.inputs.index_select(0, batch), self.labels.index_select(0, batch)
        if self.learner.runs_users_code:  # A model or a loss may change them in place.
            return map_inputs(torch.clone, self.inputs), self.labels.clone()
        return self.inputs, self.labels


@dataclass(eq=False, kw_only=True)
class GlobalView(RoundView):
    """The server's round, once it has an estimate."""

    parameters: Tensor
    """Those that the round started from, ``[parameters]``. Only what `change` returns moves them."""
    devices: list[int]
    """Those whose vectors are in the estimate. Their weights were normalised over them."""
    share: float
    """Their part of all devices' samples; 1 if all took part."""
    extras: dict[str, Tensor]
    """The estimated weighted mean of each vector that `also_sends` names."""
    broadcast: dict[str, Tensor]
    """The vectors that `also_broadcasts` names. They start as zeros, keep what they are set to, and are
    checkpointed."""
    state: State
    """Where the server keeps tensors, numbers and lists between rounds. It is changed in place, and checkpointed."""
    random: torch.Generator
    """The server's randomness in this round."""


def batches_per_epoch(samples: int, size: int) -> int:
    """A last batch of a single sample joins the one before it, because batch norm cannot train on one."""
    whole, rest = divmod(samples, size)
    return whole + 1 if rest > 1 else max(whole, 1)
