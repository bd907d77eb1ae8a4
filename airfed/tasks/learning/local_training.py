"""A device's side of federated learning."""

from dataclasses import dataclass

import torch
from torch import Tensor

from airfed.core import global_rng, rng
from airfed.core.errors import RunError
from airfed.phy.arrays import is_finite
from airfed.phy.setup import State
from airfed.tasks.learning.algorithms import Algorithm
from airfed.tasks.learning.learner import Learner, not_finite_at_start


@dataclass(eq=False)
class LocalTraining:
    """One device with its own model and data."""

    algorithm: Algorithm
    learner: Learner
    inputs: Tensor
    labels: Tensor
    seed: int
    device: int

    def update(self, round_: int, model: Tensor | None, state: State) -> Tensor:
        """Train from the broadcast model, and give the vector to aggregate."""
        assert model is not None
        self.learner.load(model)
        random = batch_generator(self.seed, round_, self.device)
        with global_rng.LOCK:
            self.learner.reseed(rng.key(self.seed, "dropout", round_, self.device))
            update = self.algorithm.local(self.learner, model, self.inputs, self.labels, round_, random)
        _check_nothing_is_lost(self.learner, update, round_)
        return update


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
