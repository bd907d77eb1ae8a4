"""A device's side of federated learning."""

from dataclasses import dataclass

import torch
from torch import Tensor

from airfed.core import global_rng, rng
from airfed.core.errors import RunError
from airfed.phy.arrays import is_finite
from airfed.phy.setup import State
from airfed.tasks import checks
from airfed.tasks.learning.federation import Federation
from airfed.tasks.learning.learner import Learner, not_finite_at_start


@dataclass(eq=False)
class LocalTraining:
    """One device with its own model and data."""

    federation: Federation
    learner: Learner
    inputs: Tensor
    labels: Tensor
    device: int

    def update(self, round_: int, broadcast: Tensor | None, state: State) -> Tensor:
        """Train from the broadcast, and give the vector to aggregate. The ``state`` is changed in place."""
        assert broadcast is not None
        federation = self.federation
        self.learner.load(federation.model_in(self.learner.layout, broadcast))
        view = federation.local_view(
            self.learner,
            round_,
            broadcast,
            inputs=self.inputs,
            labels=self.labels,
            random=batch_generator(federation.seed, round_, self.device),
            state=dict(state),
            _device=self.device,
        )
        with global_rng.LOCK:
            self.learner.reseed(rng.key(federation.seed, "dropout", round_, self.device))
            update = federation.payload(view)
        _check_nothing_is_lost(self.learner, update, round_)
        keep(view.state, state)
        return update


def keep(left: State, state: State) -> None:
    """Make a device's ``state`` a copy of what the algorithm has ``left`` in its view."""
    state.clear()
    if left:
        state.update(checks.state(left, "the algorithm's"))


def batch_generator(seed: int, round_: int, device: int) -> torch.Generator:
    """That with which a device chooses a round's batches."""
    return rng.generator(seed, "batches", round_, device)


def _check_nothing_is_lost(learner: Learner, update: Tensor, round_: int) -> None:
    """Raise if a device's training has changed something that does not travel."""
    changed_constants = learner.restore_constants()
    constants_with_gradients = learner.reached.intersection(learner.layout.constants)
    missed = constants_with_gradients.union(changed_constants)
    if missed and is_finite(update):  # A diverging round spoils constants too, and is reported as what it is.
        names = sorted(missed)
        raise RunError(
            f"task.also_send: round {round_} trains {', '.join(names)}, which the trial training left unchanged and "
            f"which therefore does not travel; add {names} to this key, and start a new run"
        )
    for segment in learner.layout.segments:
        if segment.start is not None and segment.has_outgrown(learner.weights[segment.name].read()):
            raise RunError(not_finite_at_start(segment.name))
