"""A dense network's own steps are autograd's."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from airfed.tasks.learning import models
from airfed.tasks.learning.dense_network import DenseNetwork


def deep(shape=None, classes=None):
    return nn.Sequential(nn.Flatten(), nn.Linear(12, 9), nn.ReLU(), nn.Linear(9, 9), nn.ReLU(), nn.Linear(9, 5))


@pytest.mark.parametrize("build", [models.linear, models.mlp, deep])
def test_its_steps_are_those_of_pytorchs_sgd_bit_for_bit(build):
    torch.manual_seed(0)
    module = build((3, 4), 5)
    reference = copy.deepcopy(module)
    optimizer = torch.optim.SGD(reference.parameters(), lr=0.3)
    assert DenseNetwork.fits(module)
    network = DenseNetwork(module)
    for samples in (64, 7, 1, 49):
        inputs = torch.randn(samples, 3, 4)
        labels = torch.randint(5, (samples,))
        network.step(inputs, labels, lr=0.3)
        optimizer.zero_grad()
        nn.functional.cross_entropy(reference(inputs), labels).backward()
        optimizer.step()
    torch.testing.assert_close(module.state_dict(), reference.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    "change",
    [
        lambda module: module.append(nn.ReLU()),
        lambda module: module.add_module("2", nn.Tanh()),
        lambda module: module.add_module("0", nn.Flatten(2)),
        lambda module: module.add_module("3", nn.Linear(9, 9, bias=False)),
        lambda module: setattr(module[3], "bias", module[1].bias),
        lambda module: module[1].requires_grad_(False),
        lambda module: module.double(),
        lambda module: prune.l1_unstructured(module[1], "weight", 0.5),
        lambda module: module.register_forward_hook(lambda module, inputs, outputs: 2 * outputs),
        lambda module: module[1].weight.register_hook(torch.sign),
    ],
)
def test_any_other_model_is_left_to_autograd(change):
    module = deep()
    change(module)
    assert not DenseNetwork.fits(module)
