import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_same, need
from torch.nn.functional import cross_entropy

from airfed.core.access import UNRESTRICTED
from airfed.orchestrator import loading
from airfed.tasks.learning import datasets

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


@pytest.mark.parametrize(
    ("algorithm", "optimizer"),
    [
        ({"kind": "fedsgd", "optimizer": "adam"}, torch.optim.Adam),
        ({"kind": "fedsgd"}, torch.optim.SGD),
        ({"kind": "fedavg", "batch_size": 10_000}, torch.optim.SGD),
    ],
)
def test_ideal_full_batch_training_equals_centralised_training(run, algorithm, optimizer):
    keys = {
        "rounds": 5,
        "scheme": "ideal",
        "task": {"partition": "dirichlet", "algorithm": algorithm | {"lr": 0.1, "lr_decay_power": 0.5}},
    }
    scenario = loading.load(keys)
    data = datasets.load("digits", UNRESTRICTED)
    module = scenario.task.learner(scenario).module
    steps = optimizer(module.parameters())
    for number in range(1, 6):
        steps.zero_grad()
        steps.param_groups[0]["lr"] = 0.1 / number**0.5
        cross_entropy(module(torch.tensor(data.x_train)), torch.tensor(data.y_train)).backward()
        steps.step()
    result = run(keys)
    torch.testing.assert_close(result.model, module.state_dict(), atol=1e-3, rtol=0)
    test_loss = cross_entropy(module(torch.tensor(data.x_test)), torch.tensor(data.y_test))
    assert result.summary["loss"] == pytest.approx(test_loss.item(), abs=1e-3)


NORMALISED = """
from torch import nn

def build(shape, classes):
    hidden = nn.Linear(64, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1)
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(32, classes))
"""


@pytest.mark.parametrize("algorithm", [{"kind": "fedavg", "batch_size": 13}, {"kind": "fedsgd", "lr": 0.5}])
def test_a_model_with_batch_norm_and_dropout(run, tmp_path, algorithm):
    (tmp_path / "net.py").write_text(NORMALISED)
    keys = {"task.model": f"{tmp_path}/net.py:build", "task.algorithm": algorithm, "devices": 4, "rounds": 20}
    result = run("quickstart", keys)
    assert result.summary["accuracy"] > 0.85
    assert result.model["2.running_mean"].abs().max() > 0.01
    assert (result.model["2.running_var"] > 0).all()
    if algorithm["kind"] == "fedavg":
        assert_same(result, run("quickstart", keys | {"processes": 2}, in_process=False))


@pytest.mark.slow
def test_a_keras_model_trains_on_the_devices(run, tmp_path):
    need(importlib.util.find_spec("tensorflow"), "the tensorflow extra")
    (tmp_path / "net.py").write_text(
        "import keras\nfrom keras import layers as L\n"
        "def build():\n"
        "    hidden = L.Conv2D(8, 3), L.BatchNormalization(momentum=0.8), L.ReLU(), L.Dropout(0.1)\n"
        "    return keras.Sequential([*hidden, L.Flatten(), L.Dense(10)])\n"
    )
    keys = {"task.model": f"{tmp_path}/net.py:build", "devices": 2, "rounds": 5, "task.algorithm.lr": 0.05}
    result = run("quickstart", keys, in_process=False)
    assert result.summary["accuracy"] > 0.9
    np.testing.assert_allclose(result.metrics["loss"], run("quickstart", keys).metrics["loss"], rtol=1e-3)


NEEDS_THE_LOCK = """
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn

from airfed.core import global_rng

def is_free():
    taken = global_rng.LOCK.acquire(blocking=False)
    if taken:
        global_rng.LOCK.release()
    return taken

def check(place):
    with ThreadPoolExecutor(1) as other_thread:
        assert not other_thread.submit(is_free).result(), f"another run could seed the generators during {place}"

check("the import")

def data():
    check("loading the data")
    return np.eye(8), np.arange(8) % 2, np.eye(8), np.arange(8) % 2

class Net(nn.Linear):
    def __init__(self):
        check("building the model")
        super().__init__(8, 2)
        self.register_buffer("constant", torch.ones(1))  # So that there is a trial training.

    def forward(self, inputs):
        check("a forward pass")
        return super().forward(inputs)
"""


def test_users_code_has_the_global_generators_to_itself(run, tmp_path):
    for name in ("data.py", "net.py"):
        (tmp_path / name).write_text(NEEDS_THE_LOCK)
    task = {"dataset": f"{tmp_path}/data.py:data", "model": f"{tmp_path}/net.py:Net"}
    result = run({"rounds": 1, "devices": 2, "scheme": "ideal", "task": task})
    assert np.isfinite(result.summary["loss"])


@pytest.mark.slow
def test_reed_trains_the_papers_network_on_fashion_mnist(run):
    need(FASHION_MNIST.exists(), "Debian's dataset-fashion-mnist")
    assert run("papers/reed", {"rounds": 2, "task.partition": "iid"}, in_process=False).summary["accuracy"] > 0.5


def test_blind_trains_on_fashion_mnist(run):
    need(FASHION_MNIST.exists(), "Debian's dataset-fashion-mnist")
    keys = {"task.dataset": "fashion-mnist", "rounds": 30, "task.algorithm.lr": 0.003, "channel.noise_power": 1}
    summary = run("papers/blind", keys).summary
    # Seeds 1 to 4 reach 0.685 to 0.691. One antenna in place of the 40 reaches 0.61, and useless CSI 0.44.
    assert summary["accuracy"] > 0.66
    # Adam hides a wrong gain, which the error does not. Over those seeds it is within 0.5% of the theory.
    assert summary["mse"] == pytest.approx(summary["theory_mse"], rel=0.02)
