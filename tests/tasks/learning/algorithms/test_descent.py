"""The devices' SGD against PyTorch's, and the server's optimisers against their equations."""

import copy
import itertools

import numpy as np
import pytest
import torch
from support import ROOT
from torch.nn.functional import cross_entropy
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

import airfed
from airfed.core import rng
from airfed.orchestrator import loading

MODELS = ROOT / "tests/tasks/learning/models_with_constants.py"
REGULARISED = {"clip_norm": 0.7, "weight_decay": 0.05}


def scenario_of(algorithm, model="mlp", **keys):
    return loading.load({"devices": 50, "task": {"model": model, "algorithm": algorithm}} | keys)


def first_device(scenario):
    """Its module, inputs and labels."""
    task = scenario.task
    return task.learner(scenario).module, *task._training_samples(scenario, task._shares(scenario)[0])


@pytest.mark.parametrize(
    "keys",
    [{}, {"momentum": 0.8}, {"weight_decay": 0.05}, {"clip_norm": 0.7}, {"clip_norm": 100}]
    + [{"kind": kind, "momentum": 0.8, **REGULARISED} for kind in ("fedavg", "scaffold")]
    + [{"kind": "fedprox", "mu": 2, "momentum": 0.8, **REGULARISED}],
)
def test_local_steps_equal_those_of_torch_optim(keys):
    scenario = scenario_of({"steps": 7, "batch_size": 8, "lr": 0.2, "lr_decay_power": 0.5} | keys)
    module, inputs, labels = first_device(scenario)
    start = parameters_to_vector(module.parameters()).detach()
    sgd = torch.optim.SGD(module.parameters(), 0.1, keys.get("momentum", 0), weight_decay=keys.get("weight_decay", 0))
    random = rng.generator(scenario.seed, "batches", 4, 0)
    two_epochs = [batch for _ in range(2) for batch in torch.randperm(len(labels), generator=random).split(8)]
    for batch in two_epochs[:7]:
        sgd.zero_grad()
        distance = (parameters_to_vector(module.parameters()) - start).square().sum()
        (cross_entropy(module(inputs[batch]), labels[batch]) + keys.get("mu", 0) / 2 * distance).backward()
        clip_grad_norm_(module.parameters(), keys.get("clip_norm", 1e9))
        sgd.step()
    broadcast = scenario.task.aggregator(scenario, False).broadcast()
    update = scenario.task.worker(scenario, 0)(4, broadcast, {})[: len(start)]
    torch.testing.assert_close(start + update, parameters_to_vector(module.parameters()), atol=1e-6, rtol=0)


def test_fedsgd_clips_and_decays_its_gradient():
    scenario = scenario_of({"kind": "fedsgd", "clip_norm": 0.1, "weight_decay": 0.05})
    module, inputs, labels = first_device(scenario)
    start = parameters_to_vector(module.parameters()).detach()
    cross_entropy(module(inputs), labels).backward()
    assert clip_grad_norm_(module.parameters(), 0.1) > 0.1
    torch.optim.SGD(module.parameters(), lr=1, weight_decay=0.05).step()
    sent = scenario.task.worker(scenario, 0)(1, start, {})
    torch.testing.assert_close(start - sent, parameters_to_vector(module.parameters()), atol=1e-7, rtol=0)


def test_weight_decay_does_not_make_an_unused_parameter_travel():
    lengths = set()
    for keys in ({}, {"weight_decay": 0.1}):
        scenario = scenario_of(keys, f"{MODELS}:UnusedHead")
        lengths.add(scenario.task.learner(scenario).layout.length)
    assert len(lengths) == 1


def reddi(yogi, lr, beta_1=0.9, beta_2=0.99, tau=1e-3):
    """Algorithm 2 of "Adaptive Federated Optimization", in double precision."""

    def train(x, deltas):
        x = x.double().numpy()
        m = 0
        v = tau**2
        for delta in deltas.double().numpy():
            m = beta_1 * m + (1 - beta_1) * delta
            v = v - (1 - beta_2) * delta**2 * np.sign(v - delta**2) if yogi else beta_2 * v + (1 - beta_2) * delta**2
            x = x + lr * m / (np.sqrt(v) + tau)
        return torch.from_numpy(x).float()

    return train


def pytorch(optimizer, **keys):
    def train(x, deltas):
        x = x.clone()
        steps = optimizer([x], **keys)
        for delta in deltas:
            x.grad = -delta
            steps.step()
        return x

    return train


@pytest.mark.parametrize(
    ("keys", "reference"),
    [
        ({"server_lr": 0.5}, pytorch(torch.optim.SGD, lr=0.5)),
        ({"optimizer": "momentum"}, pytorch(torch.optim.SGD, lr=1, momentum=0.9)),
        ({"optimizer": "adam"}, pytorch(torch.optim.Adam, lr=0.01)),
        ({"optimizer": "fedadam"}, reddi(False, 0.01)),
        ({"optimizer": "fedyogi"}, reddi(True, 0.01)),
        (
            {"optimizer": {"kind": "fedyogi", "beta_1": 0.5, "beta_2": 0.8, "epsilon": 0.02}, "server_lr": 0.1},
            reddi(True, 0.1, 0.5, 0.8, 0.02),
        ),
    ],
)
def test_server_optimisers_follow_their_equations(keys, reference):
    scenario = scenario_of(keys, "linear")
    server = scenario.task.aggregator(scenario, False)
    start = server.broadcast()
    deltas = 0.05 * torch.randn(12, len(start), generator=torch.Generator().manual_seed(0))
    deltas[6:] /= 10  # Yogi and Adam differ most where the updates shrink.
    for round_, delta in enumerate(deltas, 1):
        earlier = server.state()
        copied = copy.deepcopy(earlier)
        server.apply(round_, delta, [0], last=False)
        torch.testing.assert_close(earlier, copied, atol=0, rtol=0)  # A checkpoint may still hold it.
    torch.testing.assert_close(server.broadcast(), reference(start, deltas), atol=1e-6, rtol=0)


def test_steps_and_epochs_replace_each_other():
    by_steps = loading.load("quickstart", {"task.algorithm.steps": 3}).model_dump(mode="json")
    assert loading.load(by_steps).task.algorithm.steps_for(1000) == 3
    assert loading.load("scaffold", {"task.algorithm.epochs": 2}).task.algorithm.steps_for(160) == 20
    with pytest.raises(airfed.InputError, match=r"task\.algorithm\.steps: it and epochs"):
        scenario_of({"steps": 3, "epochs": 1})


def test_an_epoch_has_every_sample_once_and_no_lone_one():
    for samples, size in itertools.product(range(1, 12), range(1, 6)):
        view = airfed.LocalView.__new__(airfed.LocalView)
        view.labels = torch.zeros(samples)
        view.random = torch.Generator()
        epoch = list(itertools.islice(view.batches(size), airfed.FedAvg(batch_size=size).steps_for(samples)))
        assert sorted(torch.cat(epoch).tolist()) == list(range(samples))
        assert all(min(2, size, samples) <= len(batch) <= size + 1 for batch in epoch)
