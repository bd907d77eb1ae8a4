"""All devices' side of federated learning, with one model and one copy of the data."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from airfed.core import threads
from airfed.phy.setup import State
from airfed.tasks.learning import batching
from airfed.tasks.learning.federation import Federation
from airfed.tasks.learning.group_training import GroupTraining
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.local_training import LocalTraining, keep
from airfed.tasks.learning.shares import Shares
from airfed.tasks.learning.torch_learner import TorchLearner

GROUP_VALUES = 2**22
"""In a group's inputs and updates together, so that they stay in the cache."""
SMALLEST_GROUP = 6
"""Fewer are quicker one by one, because a group's step has several times the overhead."""

Group = list[int]
"""The rows of devices with shares of one size and states of one form. They take the same steps, with no padding."""


class Cohort:
    """Trains devices in groups where that is right and quicker, and else one by one."""

    def __init__(self, federation: Federation, learner: Learner, shares: Shares) -> None:
        self.federation = federation
        self.learner = learner
        self.shares = shares
        self.length = federation.payload_length(learner.layout)
        everyone = list(range(len(shares.sizes)))
        self.is_batched = (
            isinstance(learner, TorchLearner)
            and isinstance(shares.inputs, Tensor)
            and len(self._groups(everyone, [{}] * len(everyone))) > 0
            and batching.is_suitable(learner)
            and batching.passes_rehearsal(federation, learner, shares.inputs, shares.labels)
        )

    def updates(self, round_: int, devices: list[int], broadcast: Tensor | None, states: list[State]) -> Tensor:
        """Train from the broadcast, and give the vectors to aggregate in a new ``[devices, length]``."""
        assert broadcast is not None
        # NumPy asks for huge pages, which are several times quicker to fill than PyTorch's.
        rows = np.empty((len(devices), self.length), np.float32)
        groups = self._groups(devices, states) if self.is_batched else []
        next_states: dict[int, State] = {}  # If any group fails, all start again from the states that they had.

        def train(training: GroupTraining, group: Group) -> None:
            members = [devices[row] for row in group]
            inputs, labels = self.shares.of_group(members)
            updates, left = training.updates(round_, members, broadcast, inputs, labels, [states[row] for row in group])
            rows[group] = updates.numpy(force=True)
            next_states.update(zip(group, left, strict=True))

        if groups and not batching.succeeds(partial(self._train_groups, train, groups)):
            next_states.clear()
        for row, device in enumerate(devices):
            if row in next_states:
                keep(next_states.pop(row), states[row])
            else:
                rows[row] = self._train_alone(round_, device, broadcast, states[row]).numpy(force=True)
        return torch.from_numpy(rows)

    def _groups(self, devices: list[int], states: list[State]) -> list[Group]:
        """They do not depend on the number of cores, and so neither does the rounding."""
        alike: dict[tuple[int, str], list[int]] = defaultdict(list)
        for row in sorted(range(len(devices)), key=lambda row: self.shares.rank(devices[row])):
            alike[self.shares.sizes[devices[row]], batching.form_of(states[row])].append(row)
        groups: list[Group] = []
        for (samples, _), rows in alike.items():
            values = samples * self.shares.inputs[0].numel() + self.length
            largest = max(1, GROUP_VALUES // values)
            count = math.ceil(len(rows) / largest)
            groups.extend(part.tolist() for part in np.array_split(rows, count))
        return [group for group in groups if len(group) >= SMALLEST_GROUP]

    def _train_groups(self, train: Callable[[GroupTraining, Group], None], groups: list[Group]) -> None:
        assert isinstance(self.learner, TorchLearner)
        training = GroupTraining(self.federation, self.learner)
        jobs = (partial(train, training, group) for group in groups)
        list(threads.in_order(jobs, parallel=len(groups) > 1))

    def _train_alone(self, round_: int, device: int, broadcast: Tensor, state: State) -> Tensor:
        inputs, labels = self.shares.of(device)
        return LocalTraining(self.federation, self.learner, inputs, labels, device).update(round_, broadcast, state)
