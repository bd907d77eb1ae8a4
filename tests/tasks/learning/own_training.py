"""Algorithms and models as users might write them, with no thought of groups."""

import numpy as np
import torch
from torch import nn

from airfed.tasks.learning.algorithms.fedavg import FedAvg


class Proximal(FedAvg):
    """Samples with replacement, is pulled back to the global model, and adds noise."""

    def local(self, learner, model, inputs, labels, round_, random):
        for _ in range(3):
            batch = torch.randint(len(labels), (5,), generator=random)
            here = learner.vector()
            learner.load(here - self.lr * (learner.gradient(inputs[batch], labels[batch]) + here - model))
        return learner.vector() - model + 0.01 * torch.randn(len(model), generator=random)


class Confident(FedAvg):
    def local(self, learner, model, inputs, labels, round_, random):
        update = super().local(learner, model, inputs, labels, round_, random)
        return update * learner.logits(inputs).softmax(1).max() * learner.state_dict()["1.bias"].norm()


class Clipped(FedAvg):
    """Branches on its update, but not in round 1."""

    def local(self, learner, model, inputs, labels, round_, random):
        update = super().local(learner, model, inputs, labels, round_, random)
        if round_ > 1 and update.norm() > 0.01:
            return update * (0.01 / update.norm())
        return update


class LateNoise(FedAvg):
    """Draws in one of several ways, but not in round 1."""

    way: str

    def local(self, learner, model, inputs, labels, round_, random):
        update = super().local(learner, model, inputs, labels, round_, random)
        return update if round_ == 1 else update + self.noise(len(model), random)

    def noise(self, length, random):
        if self.way == "global":
            return torch.randn(length)
        if self.way == "in place":
            return torch.empty(length).normal_(generator=random)
        return torch.from_numpy(np.random.default_rng(random.initial_seed()).random(length, np.float32))


class Counting(FedAvg):
    _calls: int = 0

    def local(self, learner, model, inputs, labels, round_, random):
        self._calls += 1
        update = super().local(learner, model, inputs, labels, round_, random)
        return update if self._calls < 10 else 2 * update


class PastTheEnd(FedAvg):
    def local(self, learner, model, inputs, labels, round_, random):
        first = (labels[:1] == 0) * len(labels) * (round_ - 1)
        return learner.gradient(inputs.index_select(0, first), labels[:1])


class Diverging(FedAvg):
    """After round 1, a device whose first label is even divides its inputs by zero."""

    def local(self, learner, model, inputs, labels, round_, random):
        if round_ > 1:
            inputs = inputs / (labels[0] % 2)
        return super().local(learner, model, inputs, labels, round_, random)


def dropout():
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(64, 10))


class Tally(nn.Linear):
    """Changes a buffer when a batch has 7 samples, which no batch of the trial has."""

    def __init__(self):
        super().__init__(64, 10)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, images):
        if self.training and len(images) == 7:
            self.seen = self.seen + 1
        return super().forward(images.flatten(1))
