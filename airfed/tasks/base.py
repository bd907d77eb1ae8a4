"""The interface of a task."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from airfed.core.components import Component
from airfed.phy.setup import Prior, Setup, State

Worker = Callable[[int, Tensor | None, State], Tensor]
"""A device's side: takes the round, the broadcast and the device's state, and gives the vector to aggregate.

The state starts empty, and is changed in place. A change is kept, and checkpointed, only if the vector was used.
"""

Cohort = Callable[[int, list[int], Tensor | None, list[State]], Tensor]
"""All devices' sides at once: as a `Worker`, for some devices and their states. It gives new ``[devices, length]``."""

Readings = Callable[[int, Tensor, torch.Generator], Tensor]
"""Takes the round, a trial's number and its randomness, and gives new ``[devices, length]`` for all its devices."""


class Workload(NamedTuple):
    """What a task gives the link to aggregate."""

    length: int
    """Of a device's vector."""
    weights: list[float]
    """Each device's, in any unit. A device whose weight is 0 never takes part."""


class Aggregator:
    """The server's side of a task. By default it does nothing."""

    def apply(self, round_: int, estimate: Tensor | None, devices: list[int], last: bool) -> dict[str, float]:
        """End a round, and give any of the task's `columns`.

        The ``estimate`` is that of the weighted mean over ``devices``, or None if nobody was heard. ``last`` tells
        whether this is the run's last round.
        """
        return {}

    def broadcast(self) -> Tensor | None:
        """The flat vector, such as a model, that the devices get before the next round, if the task has one."""
        return None

    def state(self) -> State:
        """What to checkpoint: all that later rounds depend on."""
        return {}

    def restore(self, state: State) -> None:
        """Go back to a `state`; an empty one is the start."""


class Task(Component):
    """Where the devices' vectors come from, and what their weighted mean is for.

    Only `survey` and `worker` must be written. Parameters are pydantic fields. Each node has a copy of its own, so
    what lasts between rounds goes in a device's state or in the `Aggregator`.
    """

    family: ClassVar[str] = "task"
    default_kind: ClassVar[str] = "learning"
    columns: ClassVar[tuple[str, ...]] = ()
    """Those that its `Aggregator` adds to ``metrics.csv``."""
    keeps_estimates: ClassVar[bool] = False
    """Whether each round's `result` is saved in ``estimates.npy``."""
    has_trials: ClassVar[bool] = False
    """Whether it has `trial`."""

    def defaults(self) -> dict[str, int]:
        """Top-level keys that follow from the task's files, unless the scenario gives them."""
        return {}

    def migrated(self, stored: dict[str, Any]) -> dict[str, Any]:
        """Keys that a run needs in order to resume, if an earlier release stored its task with only these."""
        return {}

    def preload(self) -> None:
        """Read what is slow to read. Local nodes are forked after this, and so share it."""

    @abstractmethod
    def survey(self, setup: Setup, rounds: int, signs: bool) -> Workload:
        """Check the task's input, and measure it. ``signs`` tells whether the scheme returns only signs."""

    def weights_in(self, round_: int) -> list[float] | None:
        """The devices' weights in a round, if they are not those of `survey`. A device with zero sits it out."""
        return None

    @abstractmethod
    def worker(self, setup: Setup, device: int) -> Worker:
        """Set up one device's side."""

    def cohort(self, setup: Setup) -> Cohort | None:
        """Set up all devices' sides at once, for ``fidelity: symbol``, if that beats each `worker` in turn."""
        return None

    def trial(self, setup: Setup) -> Readings:
        """Set up the devices' side of independent copies of the run. It is run in a batch."""
        raise NotImplementedError

    def prior(self) -> Prior | None:
        """The distribution of what the workers give, if the task's keys state one."""
        return None

    def aggregator(self, setup: Setup, signs: bool) -> Aggregator:
        """Set up the server's side."""
        return Aggregator()

    def broadcast_parts(self, setup: Setup, length: int) -> list[int]:
        """The lengths of a broadcast's parts that are in different units. An analog downlink scales each by itself."""
        return [length]

    def result(self, setup: Setup, mean: Tensor) -> Tensor:
        """What the user asked for, given the weighted mean."""
        return mean

    def gain(self, setup: Setup) -> float:
        """The factor that `result` applies, or NaN if it is not linear."""
        return 1.0

    def export(self, setup: Setup, model: Tensor) -> dict[str, Tensor]:
        """What ``model.safetensors`` holds, given the last broadcast. By default that, under the name ``model``."""
        return {"model": model}
