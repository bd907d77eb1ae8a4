"""An algorithm's two sides, joined by one payload and one broadcast.

A payload holds the update of the parameters, the change of the buffers, and then what the algorithm also sends. The
broadcast holds the model, and then what the algorithm also broadcasts.
"""

import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError, RunError
from airfed.phy.schemes import Scheme
from airfed.phy.setup import Setup, State
from airfed.tasks import checks
from airfed.tasks.learning.algorithms import Algorithm, attributes
from airfed.tasks.learning.algorithms.in_place import Watched
from airfed.tasks.learning.algorithms.views import GlobalView, LocalView, RoundView
from airfed.tasks.learning.layout import Layout, differs
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.named_inputs import tensors_of

BUFFER_SIGN_STEP = 0.05
"""How far a buffer moves in a round when the scheme returns only signs."""
EDITED_SAMPLES = (
    "the algorithm changes view.inputs or view.labels in place, which would last into later rounds but not into a "
    "resumed run; assign a new tensor, as in view.inputs = view.inputs + noise"
)
EDITED_AT_SERVER = "the algorithm's change alters view.parameters, which moves nothing; return what is to be added"

Vectors = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class GlobalState:
    """All that the server has after a round. Nothing in it is ever changed, so a checkpoint may hold it too."""

    model: Tensor
    also_broadcast: Vectors
    state: State = field(default_factory=dict)
    """The algorithm's."""

    def broadcast(self) -> Tensor:
        return _joined([self.model, *self.also_broadcast.values()])


@dataclass(frozen=True, eq=False)
class Federation:
    """What all nodes agree on before training starts."""

    algorithm: Algorithm
    shares: Sequence[Sized]
    """Each device's sample indices."""
    seed: int
    signs: bool
    exact: bool

    @classmethod
    def of(cls, algorithm: Algorithm, shares: Sequence[Sized], setup: Setup) -> "Federation":
        scheme: Scheme = setup.scheme  # type: ignore[attr-defined]  # A task is always given a station's keys.
        return cls(algorithm, shares, setup.seed, signs=scheme.signs, exact=not scheme.over_the_air)

    @cached_property
    def samples(self) -> int:
        return sum(map(len, self.shares))

    def survey(self, layout: Layout) -> int:
        """The payload's length. Raises `InputError` if the algorithm's further vectors cannot travel."""
        kind = self.algorithm.kind
        sent = self.algorithm.also_sends(layout.trained.length)
        broadcast = self.algorithm.also_broadcasts(layout.trained.length)
        for method, lengths in (("also_sends", sent), ("also_broadcasts", broadcast)):
            if not (isinstance(lengths, dict) and all(isinstance(size, int) and size > 0 for size in lengths.values())):
                raise InputError(f"task.algorithm: {method} of {kind} gave {lengths!r}; give a length for each name")
        if sent and self.signs and not self.algorithm.extras_may_be_signs:
            raise InputError(
                f"task.algorithm: {kind} needs the values of its {', '.join(sent)}, but the scheme returns only signs; "
                "choose another algorithm or scheme"
            )
        return self.payload_length(layout)

    def payload_length(self, layout: Layout) -> int:
        return layout.length + sum(self.algorithm.also_sends(layout.trained.length).values())

    def start(self, layout: Layout, model: Tensor) -> GlobalState:
        """The server's before round 1."""
        lengths = self.algorithm.also_broadcasts(layout.trained.length)
        return GlobalState(model, {name: torch.zeros(length) for name, length in lengths.items()})

    def model_in(self, layout: Layout, broadcast: Tensor) -> Tensor:
        return _split(broadcast, self.algorithm.also_broadcasts(layout.trained.length))[0]

    def local_view(self, learner: Learner, round_: int, broadcast: Tensor, **own: Any) -> LocalView:
        """A device's round, with its ``own`` fields of the view."""
        model, also_broadcast = _split(broadcast, self.algorithm.also_broadcasts(learner.parameters))
        return LocalView(**self._known_to_all(round_), learner=learner, _model=model, _broadcast=also_broadcast, **own)

    def payload(self, view: LocalView) -> Tensor:
        """Run a device's side, whose learner holds the model already."""
        learner = view.learner
        samples = Watched([*tensors_of(view.inputs), view.labels], EDITED_SAMPLES)
        with attributes.unchanged(self.algorithm):
            update = self.algorithm.local(view)
        samples.check()
        pieces = [checks.values(update, (learner.parameters,), "the algorithm's local")]
        if learner.parameters < learner.layout.length:
            pieces.append((learner.vector() - view._model)[learner.parameters :])
        extras = _as_declared(view.extras, self.algorithm.also_sends(learner.parameters), "extras", "also_sends")
        pieces += [vector * self._gain(name, view.round) for name, vector in extras.items()]
        return _joined(pieces)

    def advanced(
        self, layout: Layout, before: GlobalState, round_: int, estimate: Tensor, devices: list[int]
    ) -> GlobalState:
        """Run the server's side. The algorithm moves the parameters; for the buffers, the estimate is their change."""
        parameters = layout.trained.length
        update, extras = _split(estimate, self.algorithm.also_sends(parameters))
        view = GlobalView(
            **self._known_to_all(round_),
            parameters=before.model[:parameters].clone(),
            devices=list(devices),
            share=sum(len(self.shares[device]) for device in devices) / self.samples,
            extras={name: vector / self._gain(name, round_) for name, vector in extras.items()},
            broadcast={name: vector.clone() for name, vector in before.also_broadcast.items()},
            state=checks.state(before.state, "the algorithm's"),
            random=rng.generator(self.seed, "algorithm's server", round_),
        )
        with attributes.unchanged(self.algorithm):
            change = self.algorithm.change(update[:parameters].clone(), view)
        if differs(before.model[:parameters], view.parameters.detach()):
            raise RunError(EDITED_AT_SERVER)
        change = checks.values(change, (parameters,), "the algorithm's change")
        buffer_change = update[parameters:] * (BUFFER_SIGN_STEP if self.signs else 1)
        return GlobalState(
            before.model + torch.cat((change, buffer_change)),
            _as_declared(view.broadcast, self.algorithm.also_broadcasts(parameters), "broadcast", "also_broadcasts"),
            checks.state(view.state, "the algorithm's"),
        )

    def _known_to_all(self, round_: int) -> dict[str, Any]:
        mean_samples = self.samples / len(self.shares)
        return {"round": round_, "mean_samples": mean_samples, "signs": self.signs, "exact": self.exact}

    def _gain(self, name: str, round_: int) -> float:
        if self.signs:
            return 1.0  # A sign has no size to restore.
        gain = self.algorithm.gain(name, RoundView(**self._known_to_all(round_)))
        if not 0 < gain < math.inf:
            raise RunError(f"the algorithm's gain for {name} is {gain} in round {round_}; give a positive number")
        return gain


def _joined(pieces: list[Tensor]) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces)


def _split(vector: Tensor, lengths: dict[str, int]) -> tuple[Tensor, Vectors]:
    """A vector's first part, and the further vectors at its end."""
    if not lengths:
        return vector, {}
    first, *further = vector.split([len(vector) - sum(lengths.values()), *lengths.values()])
    return first, dict(zip(lengths, further, strict=True))


def _as_declared(vectors: Vectors, lengths: dict[str, int], place: str, method: str) -> Vectors:
    """The further vectors that an algorithm has put into its view, in the order in which it declares them."""
    if vectors.keys() != lengths.keys():
        raise RunError(
            f"the algorithm's view.{place} holds {list(vectors)}, but its {method} names {list(lengths)}; "
            "make them agree"
        )
    return {
        name: checks.values(vectors[name], (length,), f"the algorithm's view.{place}[{name!r}]")
        for name, length in lengths.items()
    }
