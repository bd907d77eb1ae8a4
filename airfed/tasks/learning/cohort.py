"""All devices' side of federated learning, with one model and one copy of the data."""

import itertools
import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from airfed.core import threads
from airfed.phy.setup import State
from airfed.tasks.learning import batching
from airfed.tasks.learning.algorithms import Algorithm
from airfed.tasks.learning.group_training import GroupTraining
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.local_training import LocalTraining
from airfed.tasks.learning.shares import Shares
from airfed.tasks.learning.torch_learner import TorchLearner

GROUP_VALUES = 2**22
"""In a group's inputs and updates together, so that they stay in the cache."""
SMALLEST_GROUP = 6
"""Fewer are quicker one by one, because a group's step has several times the overhead."""

Group = list[int]
"""The rows of devices whose shares are of one size. They take the same steps, so nothing needs padding."""


class Cohort:
    """Trains devices in groups where that is right and quicker, and else one by one."""

    def __init__(self, algorithm: Algorithm, learner: Learner, shares: Shares, seed: int) -> None:
        self.algorithm = algorithm
        self.learner = learner
        self.shares = shares
        self.seed = seed
        everyone = list(range(len(shares.sizes)))
        self.is_batched = (
            isinstance(learner, TorchLearner)
            and len(self._groups(everyone)) > 0
            and batching.is_suitable(learner)
            and batching.passes_rehearsal(algorithm, learner, shares.inputs, shares.labels, seed)
        )

    def updates(self, round_: int, devices: list[int], model: Tensor | None, states: list[State]) -> Tensor:
        """Train from the broadcast model, and give the vectors to aggregate in a new ``[devices, length]``."""
        assert model is not None
        # NumPy asks for huge pages, which are several times quicker to fill than PyTorch's.
        rows = np.empty((len(devices), self.learner.layout.length), np.float32)
        groups = self._groups(devices) if self.is_batched else []
        done: set[int] = set()
        if groups and batching.succeeds(partial(self._train_groups, round_, devices, model, groups, rows)):
            done.update(*groups)
        for row, device in enumerate(devices):
            if row not in done:
                rows[row] = self._train_alone(round_, device, model, states[row]).numpy(force=True)
        return torch.from_numpy(rows)

    def _groups(self, devices: list[int]) -> list[Group]:
        """They do not depend on the number of cores, and so neither does the rounding."""
        ranked = sorted(range(len(devices)), key=lambda row: self.shares.rank(devices[row]))
        groups: list[Group] = []
        for samples, alike in itertools.groupby(ranked, key=lambda row: self.shares.sizes[devices[row]]):
            rows = list(alike)
            values = samples * self.shares.inputs[0].numel() + self.learner.layout.length
            largest = max(1, GROUP_VALUES // values)
            count = math.ceil(len(rows) / largest)
            groups.extend(part.tolist() for part in np.array_split(rows, count))
        return [group for group in groups if len(group) >= SMALLEST_GROUP]

    def _train_groups(
        self, round_: int, devices: list[int], model: Tensor, groups: list[Group], rows: np.ndarray
    ) -> None:
        assert isinstance(self.learner, TorchLearner)
        training = GroupTraining(self.algorithm, self.learner, self.seed)

        def train(group: Group) -> None:
            members = [devices[row] for row in group]
            inputs, labels = self.shares.of_group(members)
            rows[group] = training.updates(round_, members, model, inputs, labels).numpy(force=True)

        jobs = (partial(train, group) for group in groups)
        list(threads.in_order(jobs, parallel=len(groups) > 1))

    def _train_alone(self, round_: int, device: int, model: Tensor, state: State) -> Tensor:
        inputs, labels = self.shares.of(device)
        training = LocalTraining(self.algorithm, self.learner, inputs, labels, self.seed, device)
        return training.update(round_, model, state)
