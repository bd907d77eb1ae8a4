import functools
import gzip
import hashlib
import http.server
import importlib.util
import io
import os
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_same, need
from torch.nn.functional import cross_entropy

import airfed
from airfed.core.access import UNRESTRICTED
from airfed.orchestrator import loading
from airfed.tasks.learning import datasets, models
from airfed.tasks.learning.partitions import Partition

LABELS = np.arange(2000) % 10


def split(**keys):
    return Partition.choose(keys).split(LABELS, 10, np.random.default_rng(0))


@pytest.mark.parametrize("keys", [{"kind": "iid"}, {"kind": "dirichlet", "alpha": 0.001}, {"kind": "shards"}])
def test_partitions_use_each_sample_once_and_leave_nobody_empty(keys):
    shares = split(**keys)
    assert sorted(np.concatenate(shares)) == list(range(2000))
    assert min(map(len, shares)) > 0


def test_partitions_have_their_shapes():
    assert all(len(set(LABELS[share])) <= 2 for share in split(kind="shards"))
    assert all(len(set(share)) == 300 for share in split(kind="sample", size=300))
    shares = np.array([np.bincount(LABELS[share], minlength=10) / 200 for share in split(kind="dirichlet", alpha=0.3)])
    assert shares.var() == pytest.approx(0.1 * 0.9 / (10 * 0.3 + 1), rel=0.35)


def test_the_network_tests_as_it_trains():
    model, images = models.build("cnn", UNRESTRICTED, (3, 19, 22), 5), torch.randn(4, 3, 19, 22)
    torch.testing.assert_close(torch.no_grad()(model)(images), model(images))


def test_models_have_the_papers_sizes():
    sizes = {
        name: sum(p.numel() for p in models.build(name, UNRESTRICTED, (1, 28, 28), 10).parameters())
        for name in ("linear", "cnn")
    }
    assert sizes == {"linear": 7850, "cnn": 21840}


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
    scenario, data = loading.load(keys), datasets.load("digits", UNRESTRICTED)
    module = scenario.task.learner(scenario).module
    steps = optimizer(module.parameters())
    for number in range(1, 6):
        steps.zero_grad()
        steps.param_groups[0]["lr"] = 0.1 / number**0.5
        cross_entropy(module(torch.tensor(data.x_train)), torch.tensor(data.y_train)).backward()
        steps.step()
    result = run(keys)
    torch.testing.assert_close(result.model, module.state_dict(), atol=1e-3, rtol=0)
    assert result.summary["loss"] == pytest.approx(
        cross_entropy(module(torch.tensor(data.x_test)), torch.tensor(data.y_test)).item(), abs=1e-3
    )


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


def test_npz_data_with_channels_last_and_column_labels(run, tmp_path):
    labels = np.arange(200) % 2
    images = (np.random.default_rng(0).integers(0, 100, (200, 16, 16, 3)) + 100 * labels[:, None, None, None]).astype(
        np.uint8
    )
    np.savez(tmp_path / "own.npz", x_train=images, y_train=labels[:, None], x_test=images, y_test=labels)
    assert (
        run("quickstart", {"task.dataset": tmp_path / "own.npz", "task.model": "cnn", "rounds": 5}).summary["accuracy"]
        == 1
    )
    np.savez(tmp_path / "half.npz", x_train=images)
    with pytest.raises(airfed.InputError, match="lacks y_train"):
        run({"task": {"dataset": tmp_path / "half.npz"}})


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server that stands in for a data set's publisher."""
    (served := tmp_path / "served").mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("AIRFED_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()

    def publish(name, files, checksums):
        for file, content in files.items():
            (served / file).write_bytes(content)
        sums = {file: hashlib.md5(content).hexdigest() for file, content in checksums.items()}
        monkeypatch.setitem(
            datasets.PUBLISHED, name, datasets.Download(f"http://127.0.0.1:{server.server_port}/", sums)
        )

    yield publish
    server.shutdown()
    server.server_close()


def test_idx_files_are_downloaded_and_checked(mirror, tmp_path):
    images = bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 3, *range(6)])
    contents = dict(
        zip(datasets.PUBLISHED["mnist"].files, [images, bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 3])] * 2, strict=True)
    )
    mirror("mnist", {}, contents)
    with pytest.raises(airfed.InputError, match=f"Put train-images-idx3-ubyte.gz, .* in {tmp_path}/data/mnist"):
        datasets.load("mnist", UNRESTRICTED)
    mirror("mnist", {file: gzip.compress(content + b"!") for file, content in contents.items()}, contents)
    with pytest.raises(airfed.InputError, match="checksum"):
        datasets.load("mnist", UNRESTRICTED)
    assert not list((tmp_path / "cache/airfed/data/mnist").iterdir())
    mirror("mnist", {file: gzip.compress(content) for file, content in contents.items()}, contents)
    data = datasets.load("mnist", UNRESTRICTED)
    assert (data.x_test.tolist(), data.y_train.tolist()) == ([[[[0, 1, 2]]], [[[3, 4, 5]]]], [7, 3])


def test_cifar_is_read_from_its_binary_edition(mirror):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for label, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
            (member := tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")).size = 3073
            archive.addfile(member, io.BytesIO(bytes([label] + [10] * 1024 + [20] * 1024 + [30] * 1024)))
    mirror("cifar10", *[{"cifar-10-binary.tar.gz": packed.getvalue()}] * 2)
    data = datasets.load("cifar10", UNRESTRICTED)
    assert (data.y_train.tolist(), data.y_test.tolist(), data.x_test[0, :, 5, 5].tolist()) == (
        [0, 1, 2, 3, 4],
        [5],
        [10, 20, 30],
    )


def test_reed_trains_the_papers_network_on_fashion_mnist(run):
    need(Path("/usr/share/datasets/fashion-mnist").exists(), "Debian's dataset-fashion-mnist")
    assert run("papers/reed", {"rounds": 2, "task.partition": "iid"}, in_process=False).summary["accuracy"] > 0.5


def test_blind_trains_on_mnist(run):
    if not Path(os.environ.get("AIRFED_DATA", "-"), "mnist").exists():
        pytest.skip("needs MNIST in $AIRFED_DATA")
    assert run("papers/blind", {"rounds": 60, "channel.noise_power": 1}).summary["accuracy"] > 0.7
