"""The strategies in place of Flower's own, with clients that know nothing of the air."""

import re
import shutil
import subprocess
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from flower_grid import FIRST_NODE, LocalGrid
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import Server, SimpleClientManager
from flwr.server.strategy import FedAvg as LegacyFedAvg
from flwr.serverapp.strategy import FedAvg
from sklearn.datasets import load_digits
from support import ROOT, need

import airfed
from airfed.flower import AirFedAvg, LegacyAirFedAvg
from benchmarks import flower_simulation

CLEAN = {"scheme": "ideal", "fidelity": "symbol"}
START = {"weight": np.zeros(100), "frozen": np.ones((2, 3)), "steps": np.array(0)}
TARGETS = np.random.default_rng(0).normal(1, 0.1, (4, 100))

client = ClientApp()


def trained(arrays, number):
    """Half of the way to the client's target."""
    weight, *others = arrays
    return [(weight + TARGETS[number]) / 2, *(np.asarray(other + 1) if other.ndim == 0 else other for other in others)]


@client.train()
def train(message, context):
    number = context.node_config["partition-id"]
    given = message.content["arrays"]
    arrays = ArrayRecord(dict(zip(given, map(Array, trained(given.to_numpy_ndarrays(), number)), strict=True)))
    metrics = MetricRecord({"num-examples": number + 1, "train_loss": number, "curve": [1.0, 2.0]})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@client.evaluate()
def evaluate(message, context):
    return Message(RecordDict({"metrics": MetricRecord({"num-examples": 1, "top-5": 0.5})}), reply_to=message)


def start(strategy, grid, rounds=3, **options):
    return strategy.start(grid, ArrayRecord({name: Array(array) for name, array in START.items()}), rounds, **options)


def test_over_an_ideal_link_it_is_flowers_fedavg(tmp_path):
    reference = start(FedAvg(), LocalGrid(client, 4))
    strategy = AirFedAvg(CLEAN, out=tmp_path, report=False)
    result = start(strategy, LocalGrid(client, 4), evaluate_fn=lambda round_, _: MetricRecord({"mse": round_}))
    for name, array in START.items():
        np.testing.assert_allclose(result.arrays[name].numpy(), reference.arrays[name].numpy(), rtol=1e-6)
        assert result.arrays[name].numpy().dtype == array.dtype
    assert result.train_metrics_clientapp[3]["air_participants"] == 4
    folder = strategy.testbed.result
    assert folder.passed and folder.estimates.shape == (3, 100)
    assert folder.metrics["server_mse"].tolist() == [1, 2, 3]
    assert (folder.summary["train_loss"], folder.summary["eval_top_5"]) == pytest.approx((2, 0.5))


def test_each_node_keeps_its_device_and_one_too_many_is_refused(tmp_path):
    grid = LocalGrid(client, 4)
    connected = {1: [2, 1], 2: [0, 2], 3: [1, 2, 0], 4: [3, 2]}

    def connect(round_, arrays):
        grid.get_node_ids = lambda: [FIRST_NODE + number for number in connected[round_ + 1]]

    strategy = AirFedAvg(CLEAN, {"devices": 3, "save_updates": True}, out=tmp_path, fraction_evaluate=0.0)
    with pytest.raises(airfed.InputError, match="devices: there are 3, and Flower has had 4 nodes"):
        start(strategy, grid, rounds=4, evaluate_fn=connect)
    assert np.load(tmp_path / "weights.npy").tolist() == [[2, 3, 0], [0, 3, 1], [2, 3, 1]]
    assert strategy.testbed.result.status == "failed"


def legacy_model(strategy, **keywords):
    def proxy(number):
        def fit(instructions, **_):
            arrays = trained(parameters_to_ndarrays(instructions.parameters), number)
            return FitRes(Status(Code.OK, ""), ndarrays_to_parameters(arrays), number + 1, {})

        return SimpleNamespace(cid=str(number), fit=fit)

    clients = SimpleClientManager()
    for number in range(4):
        clients.register(proxy(number))
    initial = ndarrays_to_parameters(list(START.values()))
    options = {"initial_parameters": initial, "fraction_evaluate": 0.0, "inplace": False}
    server = Server(client_manager=clients, strategy=strategy(**keywords, **options))
    server.fit(num_rounds=3, timeout=None)
    return parameters_to_ndarrays(server.parameters), server.strategy


def test_the_older_interface_is_served_too():
    reference, _ = legacy_model(LegacyFedAvg)
    model, strategy = legacy_model(
        LegacyAirFedAvg, scenario=CLEAN, evaluate_fn=lambda round_, *_: (1 / round_ if round_ else 2, {})
    )
    for ours, theirs in zip(model, reference, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    assert strategy.testbed.metrics["server_loss"] == 1 / 3


@pytest.mark.slow
def test_the_manuals_server_app_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = {}
    exec(re.search(r"# server_app.py\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)[1], module)
    module["main"](LocalGrid(client, 4), None)
    result = airfed.Result("flower")
    assert result.estimates.sum(0).mean() == pytest.approx(1, abs=0.05)
    assert (result.folder / "report.html").exists()


@pytest.mark.slow
def test_a_real_simulation_trains_through_the_air(tmp_path):
    need(find_spec("ray"), "flwr[simulation]")
    isolates = shutil.which("unshare") and not subprocess.run([*flower_simulation.ONLY_LOOPBACK, "true"]).returncode
    need(isolates, "iproute2, and the right to make network namespaces")
    inputs, labels = load_digits(return_X_y=True)
    inputs = (inputs / 16).astype(np.float32)
    np.savez(
        tmp_path / "digits.npz",
        x_train=inputs[:1500],
        y_train=labels[:1500],
        x_test=inputs[1500:],
        y_test=labels[1500:],
    )
    config = {"dataset": str(tmp_path / "digits.npz"), "model": "linear", "lr": 0.2, "batch_size": 16}
    air = {"scenario": {"scheme": {"chips": 4}}, "out": str(tmp_path / "out"), "report": False}
    (rounds,) = flower_simulation.simulate(3, [{"rounds": 8, "config": config, "air": air}])
    result = airfed.Result(tmp_path / "out")
    assert result.passed and result.metrics["participants"].tolist() == [3] * 8
    assert result.summary["nmse"] > 0.01
    assert rounds[0]["accuracy"] < 0.3
    assert result.summary["server_accuracy"] == rounds[-1]["accuracy"] > 0.8
