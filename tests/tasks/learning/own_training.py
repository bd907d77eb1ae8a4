"""Algorithms and models as users might write them, with no thought of groups."""

import functools
import os
import signal
import time
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import nn

import airfed
from airfed.tasks.learning.algorithms.scaffold import Scaffold


class Proximal(airfed.FedAvg):
    """Samples with replacement, is pulled back to the global model, and adds noise."""

    def local(self, view):
        for _ in range(3):
            batch = torch.randint(len(view.labels), (5,), generator=view.random)
            view.parameters -= self.lr * (view.gradient(batch) + view.moved())
        return view.moved() + 0.01 * torch.randn(len(view.start), generator=view.random)


class Confident(airfed.FedAvg):
    def local(self, view):
        update = super().local(view)
        return update * view.learner.logits(view.inputs).softmax(1).max() * view.learner.state_dict()["1.bias"].norm()


class Clipped(airfed.FedAvg):
    """Branches on its update, but not in round 1."""

    def local(self, view):
        update = super().local(view)
        if view.round > 1 and update.norm() > 0.01:
            return update * (0.01 / update.norm())
        return update


class LateNoise(airfed.FedAvg):
    """Draws in one of several ways, but not in round 1."""

    way: str

    def local(self, view):
        update = super().local(view)
        return update if view.round == 1 else update + self.noise(len(update), view)

    def noise(self, length, view):
        if self.way == "global":
            return torch.randn(length)
        if self.way == "in place":
            return torch.empty(length).normal_(generator=view.random)
        seed = view.device if self.way == "number" else view.random.initial_seed()
        return torch.from_numpy(np.random.default_rng(seed).random(length, np.float32))


class Hoarding(airfed.FedAvg):
    """Keeps something outside its state, or changes what it is lent, in the ``way`` that names an attribute."""

    way: str
    memories: dict = Field(default_factory=dict)
    shared: ClassVar[list] = []
    _calls: int = 0
    _total: torch.Tensor = torch.zeros(())
    _random: np.random.Generator = np.random.default_rng(0)

    @functools.cached_property
    def table(self):
        return {"scale": torch.ones(())}

    def local(self, view):
        match self.way:
            case "memories":
                self.memories[len(view.labels)] = view.gradient()
            case "shared":
                self.shared.append(1)
            case "_calls":
                self._calls += 1
            case "_total":
                self._total.add_(1)
            case "_random":
                self._random.normal()
            case "_undeclared":
                self._undeclared = view.gradient()
            case "lr":
                self.lr /= 2
            case "table":
                self.table["scale"].mul_(2)
            case "parameters" if view.round > 1:
                view.parameters.sub_(self.lr * view.gradient())
            case "inputs":
                view.inputs += 1
        return super().local(view) * self.table["scale"]

    def change(self, aggregate, view):
        if self.way == "server":
            view.parameters *= 0.9
        return super().change(aggregate, view)


class Forgetful(airfed.Optimizer):
    _last: torch.Tensor | None = None

    def direction(self, aggregate, state):
        self._last = aggregate
        return aggregate


class Remembering(airfed.FedAvg):
    """Keeps a number and nested tensors, and changes them in place. It may branch where shares have 15 samples."""

    branches: bool = False

    def local(self, view):
        update = super().local(view)
        view.state["rounds"] = view.state.get("rounds", 0) + 1
        total = view.state.setdefault("sums", {"updates": [torch.zeros_like(update)]})["updates"][0]
        total += update
        if self.branches and len(view.labels) == 15 and total.norm() > 0:
            return total
        return total / view.state["rounds"]


class PastTheEnd(airfed.FedAvg):
    def local(self, view):
        return view.gradient((view.labels[:1] == 0) * len(view.labels) * (view.round - 1))


class Diverging(airfed.FedAvg):
    """After round 1, a device whose first label is even divides its inputs by zero."""

    def local(self, view):
        if view.round > 1:
            view.inputs = view.inputs / (view.labels[0] % 2)
        return super().local(view)


class Talkative(airfed.Algorithm):
    """Sends its count of samples besides a gradient, is told the last mean count, and spoils all that it is given."""

    def also_sends(self, parameters):
        return {"samples": 1}

    def also_broadcasts(self, parameters):
        return {"samples": 1, "share": 1}

    def gain(self, name, view):
        return 1 / view.mean_samples

    def local(self, view):
        view.extras["samples"] = torch.tensor([len(view.labels)])
        view.state["told"] = torch.cat((view.broadcast["samples"], view.broadcast["share"]))
        view.start.zero_()
        view.broadcast["samples"].zero_()
        return view.gradient()

    def change(self, aggregate, view):
        view.broadcast["samples"] = view.extras["samples"]
        view.broadcast["share"].fill_(view.share)
        view.state.setdefault("devices", []).append(view.devices)
        return aggregate.mul_(-self.lr)


class Shaking(airfed.FedAvg):
    def change(self, aggregate, view):
        return aggregate + 0.01 * (torch.randn(len(aggregate)) + torch.randn(len(aggregate), generator=view.random))


class Voting(Talkative):
    extras_may_be_signs = True


class Mistaken(Talkative):
    mistake: str

    def also_sends(self, parameters):
        return ["samples"] if self.mistake == "no lengths" else super().also_sends(parameters)

    def gain(self, name, view):
        return 0 if self.mistake == "gain" else 1

    def local(self, view):
        update = super().local(view)
        if self.mistake == "no extra":
            view.extras.clear()
        if self.mistake == "long extra":
            view.extras["samples"] = torch.ones(2)
        if self.mistake == "state":
            view.state["array"] = np.ones(2)
        return update[1:] if self.mistake == "short update" else update

    def change(self, aggregate, view):
        if self.mistake == "broadcast":
            view.broadcast["sample"] = torch.ones(1)
        return None if self.mistake == "no change" else aggregate


class Mortal(Scaffold):
    """The process of the node that $VICTIM names is killed in round 5. The last checkpoint is then that of round 2."""

    def local(self, view):
        update = super().local(view)
        self.reach(f"device-{view.device}", view.round)
        return update

    def change(self, aggregate, view):
        self.reach("server", view.round)
        return super().change(aggregate, view)

    def reach(self, node, round_):
        if node == os.environ.get("VICTIM") and round_ == 2:
            time.sleep(0.6)
        if node == os.environ.get("VICTIM") and round_ == 5:
            os.kill(os.getpid(), signal.SIGKILL)


class Quadratic(nn.Module):
    """A sample is (a, b), and its cross-entropy is ½·Σ a·(x - b)² plus a constant: a spare class takes all the mass."""

    def __init__(self, shape, classes):
        super().__init__()
        self.x = nn.Parameter(torch.zeros(shape[0] // 2))
        self.classes = classes

    def forward(self, samples):
        curvatures, centres = samples.chunk(2, dim=1)
        loss = (curvatures * (self.x - centres).square()).sum(1, keepdim=True) / 2
        return nn.functional.pad(loss + 40, (self.classes, 0))


def steep(outputs, targets):
    return 64 * nn.functional.mse_loss(outputs, targets)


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
