"""Several devices' side of federated learning, in one call of the algorithm."""

import copy
import threading

import torch
from torch import Tensor

from airfed.core.batching import tensors_in, with_tensors
from airfed.phy.setup import State
from airfed.tasks.learning.federation import Federation
from airfed.tasks.learning.functional_learner import FunctionalLearner
from airfed.tasks.learning.group_draws import CannotBatchError, GroupDraws
from airfed.tasks.learning.local_training import batch_generator
from airfed.tasks.learning.quick_selection import QuickSelection
from airfed.tasks.learning.torch_learner import TorchLearner


class GroupTraining:
    """Runs `Algorithm.local` under `torch.func.vmap`, so the algorithm sees one device and cannot mix several.

    Threads may share it. If it raises, or moves a global generator, its results are void and it must be dropped.
    """

    def __init__(self, federation: Federation, learner: TorchLearner) -> None:
        self.federation = federation
        self.learner = learner
        self.thread = threading.local()

    def updates(
        self, round_: int, devices: list[int], broadcast: Tensor, inputs: Tensor, labels: Tensor, states: list[State]
    ) -> tuple[Tensor, list[State]]:
        """The vectors to aggregate, ``[devices, length]``, and the devices' next states.

        The inputs and labels are ``[devices, samples, ...]``. The states differ only in their tensors' values, and are
        left as they are.
        """
        federation = self.federation
        learner = self._own_learner()
        learner.load(federation.model_in(learner.layout, broadcast))
        next_state: State = {}

        def generators() -> list[torch.Generator]:
            return [batch_generator(federation.seed, round_, device) for device in devices]

        def local(member: Tensor, inputs: Tensor, labels: Tensor, *held: Tensor) -> list[Tensor]:
            state = with_tensors(states[0], held)
            draws = GroupDraws(generators, member)
            view = federation.local_view(
                learner,
                round_,
                broadcast,
                inputs=inputs,
                labels=labels,
                random=draws.generator,
                state=state,
                _device=member,
            )
            with draws, QuickSelection(inputs):
                update = federation.payload(view)
            next_state.update(view.state)
            return [update, *tensors_in(next_state)]

        held = [torch.stack(alike) for alike in zip(*map(tensors_in, filter(None, states)), strict=True)]
        # With "same", a draw is an ordinary one, and `GroupDraws` can make one for each device.
        updates, *kept = torch.func.vmap(local, randomness="same")(torch.arange(len(devices)), inputs, labels, *held)
        if learner.restore_constants():
            raise CannotBatchError("training changes a tensor that does not travel")
        if not kept:
            return updates, [next_state] * len(devices)
        return updates, [with_tensors(next_state, own) for own in zip(*kept, strict=True)]

    def _own_learner(self) -> FunctionalLearner:
        """Each thread has a copy of the module, because a call puts its values into it."""
        if not hasattr(self.thread, "learner"):
            self.thread.learner = FunctionalLearner(copy.deepcopy(self.learner))
        return self.thread.learner
