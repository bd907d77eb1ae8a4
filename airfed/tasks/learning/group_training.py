"""Several devices' side of federated learning, in one call of the algorithm."""

import copy
import threading

import torch
from torch import Tensor

from airfed.tasks.learning.algorithms import Algorithm
from airfed.tasks.learning.functional_learner import FunctionalLearner
from airfed.tasks.learning.group_draws import CannotBatchError, GroupDraws
from airfed.tasks.learning.local_training import batch_generator
from airfed.tasks.learning.quick_selection import QuickSelection
from airfed.tasks.learning.torch_learner import TorchLearner


class GroupTraining:
    """Runs `Algorithm.local` under `torch.func.vmap`, so the algorithm sees one device and cannot mix several.

    Threads may share it. If it raises, or moves a global generator, its results are void and it must be dropped.
    """

    def __init__(self, algorithm: Algorithm, learner: TorchLearner, seed: int) -> None:
        self.algorithm = algorithm
        self.learner = learner
        self.seed = seed
        self.thread = threading.local()

    def updates(self, round_: int, devices: list[int], model: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
        """The vectors to aggregate, ``[devices, length]``, from inputs and labels of ``[devices, samples, ...]``."""
        learner = self._own_learner()
        learner.load(model)

        def generators() -> list[torch.Generator]:
            return [batch_generator(self.seed, round_, device) for device in devices]

        def local(member: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
            with GroupDraws(generators, member) as draws, QuickSelection(inputs):
                return self.algorithm.local(learner, model, inputs, labels, round_, draws.generator)

        # With "same", a draw is an ordinary one, and `GroupDraws` can make one for each device.
        updates = torch.func.vmap(local, randomness="same")(torch.arange(len(devices)), inputs, labels)
        if learner.restore_constants():
            raise CannotBatchError("training changes a tensor that does not travel")
        return updates

    def _own_learner(self) -> FunctionalLearner:
        """Each thread has a copy of the module, because a call puts its values into it."""
        if not hasattr(self.thread, "learner"):
            self.thread.learner = FunctionalLearner(copy.deepcopy(self.learner))
        return self.thread.learner
