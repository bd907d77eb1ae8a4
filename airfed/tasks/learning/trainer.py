"""The server's side of federated learning."""

import math

from torch import Tensor

from airfed.core import global_rng, rng
from airfed.core.errors import InputError, RunError
from airfed.phy.setup import State
from airfed.tasks.base import Aggregator
from airfed.tasks.learning import migration
from airfed.tasks.learning.federation import Federation, GlobalState
from airfed.tasks.learning.learner import Learner


class Trainer(Aggregator):
    """Holds the global model, updates it and tests it."""

    def __init__(
        self, federation: Federation, learner: Learner, test_inputs: Tensor, test_labels: Tensor, evaluate_every: int
    ) -> None:
        self.federation = federation
        self.learner = learner
        self.test_inputs = test_inputs
        self.test_labels = test_labels
        self.evaluate_every = evaluate_every
        self.initial = federation.start(learner.layout, learner.vector())
        self.latest = self.initial
        self.travelling = None if learner.layout.matches(learner.former_layout) else learner.layout.names
        """What the state's vector holds, unless it is laid out as by airfed 0.1, whose checkpoints do not say."""

    def apply(self, round_: int, estimate: Tensor | None, devices: list[int], last: bool) -> dict[str, float]:
        if estimate is not None:
            with global_rng.seeded(rng.key(self.federation.seed, "change", round_)):  # A user's algorithm may draw.
                self.latest = self.federation.advanced(self.learner.layout, self.latest, round_, estimate, devices)
        if last or round_ % self.evaluate_every == 0:
            return self._test(round_)
        return {}

    def _test(self, round_: int) -> dict[str, float]:
        self.learner.load(self.latest.model)
        with global_rng.LOCK:  # A user's model may draw in evaluation mode too.
            self.learner.reseed(rng.key(self.federation.seed, "test", round_))
            metrics = self.learner.test(self.test_inputs, self.test_labels)
        self.learner.restore_constants()  # One test must not depend on those before it.
        if not math.isfinite(metrics["loss"]):
            raise RunError(f"the test loss of round {round_} is not finite; training has diverged")
        return metrics

    def broadcast(self) -> Tensor:
        return self.latest.broadcast()

    def state(self) -> State:
        state: State = {"model": self.latest.model, "optimizer": self.latest.state}
        if self.latest.also_broadcast:
            state["also_broadcast"] = self.latest.also_broadcast
        if self.travelling:
            state["travelling"] = self.travelling
        return state

    def restore(self, state: State) -> None:
        model = state.get("model", self.initial.model)
        optimizer = state.get("optimizer", {})
        if "travelling" in state:
            disputed = set(state["travelling"]).symmetric_difference(self.learner.layout.names)
            if disputed:
                raise InputError(
                    f"task.model: the checkpoint and this model disagree on whether {', '.join(sorted(disputed))} "
                    "travels; restore the model and data that it was made with, or choose another --out"
                )
        elif "model" in state and self.travelling:
            model = migration.model(model, self.learner, self.initial.model)
            optimizer = migration.optimizer(optimizer, self.learner)
        self.latest = GlobalState(model, state.get("also_broadcast", self.initial.also_broadcast), optimizer)
