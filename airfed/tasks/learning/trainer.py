"""The server's side of federated learning."""

import math

import torch
from torch import Tensor

from airfed.core import global_rng, rng
from airfed.core.errors import InputError, RunError
from airfed.phy.setup import State
from airfed.tasks.base import Aggregator
from airfed.tasks.learning import migration
from airfed.tasks.learning.algorithms import Algorithm
from airfed.tasks.learning.learner import Learner

BUFFER_SIGN_STEP = 0.05
"""How far a buffer moves in a round when the scheme returns only signs."""


class Trainer(Aggregator):
    """Holds the global model, updates it and tests it."""

    def __init__(
        self,
        algorithm: Algorithm,
        learner: Learner,
        test_inputs: Tensor,
        test_labels: Tensor,
        evaluate_every: int,
        signs: bool,
        seed: int,
    ) -> None:
        self.algorithm = algorithm
        self.learner = learner
        self.test_inputs = test_inputs
        self.test_labels = test_labels
        self.evaluate_every = evaluate_every
        self.signs = signs
        self.seed = seed
        self.initial = learner.vector()
        self.model = self.initial
        self.optimizer: State = {}
        self.travelling = None if learner.layout.matches(learner.former_layout) else learner.layout.names
        """What the state's vector holds, unless it is laid out as by airfed 0.1, whose checkpoints do not say."""

    def apply(self, round_: int, estimate: Tensor | None, last: bool) -> dict[str, float]:
        if estimate is not None:
            # A new tensor, because the broadcast and the checkpoint hold the old one.
            self.model = self.model + self._change(round_, estimate)
        if last or round_ % self.evaluate_every == 0:
            return self._test(round_)
        return {}

    def _change(self, round_: int, estimate: Tensor) -> Tensor:
        """The algorithm moves the parameters. For the buffers, the estimate is their change already."""
        aggregate, buffer_change = estimate.tensor_split([self.learner.parameters])
        parameter_change = self.algorithm.change(aggregate, round_, self.signs, self.optimizer)
        if self.signs:
            buffer_change = buffer_change * BUFFER_SIGN_STEP
        return torch.cat((parameter_change, buffer_change))

    def _test(self, round_: int) -> dict[str, float]:
        self.learner.load(self.model)
        with global_rng.LOCK:  # A user's model may draw in evaluation mode too.
            self.learner.reseed(rng.key(self.seed, "test", round_))
            metrics = self.learner.test(self.test_inputs, self.test_labels)
        self.learner.restore_constants()  # One test must not depend on those before it.
        if not math.isfinite(metrics["loss"]):
            raise RunError(f"the test loss of round {round_} is not finite; training has diverged")
        return metrics

    def broadcast(self) -> Tensor:
        return self.model

    def state(self) -> State:
        state: State = {"model": self.model, "optimizer": dict(self.optimizer)}
        if self.travelling:
            state["travelling"] = self.travelling
        return state

    def restore(self, state: State) -> None:
        self.model = state.get("model", self.initial)
        self.optimizer = dict(state.get("optimizer", {}))
        if "travelling" in state:
            disputed = set(state["travelling"]).symmetric_difference(self.learner.layout.names)
            if disputed:
                raise InputError(
                    f"task.model: the checkpoint and this model disagree on whether {', '.join(sorted(disputed))} "
                    "travels; restore the model and data that it was made with, or choose another --out"
                )
        elif "model" in state and self.travelling:
            self.model = migration.model(self.model, self.learner, self.initial)
            self.optimizer = migration.optimizer(self.optimizer, self.learner)
