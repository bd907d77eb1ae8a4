import functools
import gzip
import hashlib
import http.server
import io
import logging
import sys
import tarfile
import threading

import numpy as np
import pooch
import pytest

import airfed
from airfed.core.access import UNRESTRICTED
from airfed.tasks.learning import datasets
from airfed.tasks.learning.datasets import download
from airfed.tasks.learning.datasets.published import PUBLISHED


def idx(values):
    array = np.array(values, np.uint8)
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


IDX_FILES = {
    "train-images-idx3-ubyte": idx([[[0, 1, 2]], [[3, 4, 5]]]),
    "train-labels-idx1-ubyte": idx([7, 3]),
    "t10k-images-idx3-ubyte": idx([[[6, 7, 8]]]),
    "t10k-labels-idx1-ubyte": idx([1]),
}
PACKED = {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in IDX_FILES.items()}
PACKED_ANEW = {f"{name}.gz": gzip.compress(content, mtime=1) for name, content in IDX_FILES.items()}


def assert_mnist_loads():
    data = datasets.load("mnist", UNRESTRICTED)
    assert data.x_train.tolist() == [[[[0, 1, 2]]], [[[3, 4, 5]]]]
    assert data.y_train.tolist() == [7, 3]
    assert data.x_test.tolist() == [[[[6, 7, 8]]]]
    assert data.y_test.tolist() == [1]


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Makes a local server the publisher of a data set, on a machine that has no copy of it."""
    folder = tmp_path / "served"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("AIRFED_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "SYSTEM_FOLDER", tmp_path / "system")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()

    def publish(name, genuine, served):
        write(folder, served)
        checksums = {file: hashlib.md5(genuine[file]).hexdigest() for file in PUBLISHED[name].files}
        monkeypatch.setitem(PUBLISHED, name, download.Download(f"http://127.0.0.1:{server.server_port}/", checksums))

    yield publish
    server.shutdown()
    server.server_close()


def test_idx_files_are_downloaded_into_the_cache(publish, tmp_path):
    publish("mnist", PACKED, served=PACKED)
    assert_mnist_loads()
    assert {path.name: path.read_bytes() for path in (tmp_path / "cache/airfed/data/mnist").iterdir()} == PACKED


def test_a_download_logs_nothing_and_leaves_the_log_as_it_was(publish, monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(pooch.get_logger(), "handlers", [logging.StreamHandler(log)])
    publish("mnist", PACKED, served=PACKED)
    assert_mnist_loads()
    pooch.get_logger().info("the caller's own")
    assert log.getvalue() == "the caller's own\n"


def test_a_failed_download_says_which_files_to_put_where(publish, tmp_path):
    publish("mnist", PACKED, served={})
    with pytest.raises(airfed.InputError, match=f"404.* Put {', '.join(PACKED)} in {tmp_path}/data/mnist"):
        datasets.load("mnist", UNRESTRICTED)


def test_a_download_with_a_wrong_checksum_is_not_kept(publish, tmp_path):
    publish("mnist", PACKED, served={file: gzip.compress(b"something else") for file in PACKED})
    with pytest.raises(airfed.InputError, match=r"its checksum is wrong\. Put "):
        datasets.load("mnist", UNRESTRICTED)
    assert not list((tmp_path / "cache/airfed/data/mnist").iterdir())


def test_a_cache_that_cannot_be_written_to_is_named(publish, tmp_path):
    publish("mnist", PACKED, served=PACKED)
    (tmp_path / "cache").write_text("A file in the way stops root too, which permissions would not.")
    reason = rf"the cache {tmp_path}/cache/.* cannot be written to: .* {', '.join(PACKED)} .* in \$AIRFED_DATA/mnist"
    with pytest.raises(airfed.InputError, match=reason):
        datasets.load("mnist", UNRESTRICTED)
    write(tmp_path / "data/mnist", PACKED)
    assert_mnist_loads()


@pytest.mark.parametrize("files", [IDX_FILES, PACKED_ANEW], ids=["unpacked", "packed anew"])
@pytest.mark.parametrize("root", ["data", "cache/airfed/data", "system"])
def test_files_that_are_here_need_no_checksum_and_no_pooch(publish, tmp_path, monkeypatch, root, files):
    publish("mnist", PACKED, served={})
    monkeypatch.setitem(sys.modules, "pooch", None)
    write(tmp_path / root / "mnist", files)
    assert_mnist_loads()


def test_cifar_is_read_from_its_binary_edition(publish):
    image = [10] * 1024 + [20] * 1024 + [30] * 1024
    names = [f"data_batch_{number}" for number in range(1, 6)] + ["test_batch"]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for label, name in enumerate(names):
            record = bytes([label, *image])
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = len(record)
            archive.addfile(member, io.BytesIO(record))
    files = {"cifar-10-binary.tar.gz": packed.getvalue()}
    publish("cifar10", files, served=files)
    data = datasets.load("cifar10", UNRESTRICTED)
    assert data.y_train.tolist() == [0, 1, 2, 3, 4]
    assert data.y_test.tolist() == [5]
    assert data.x_test[0, :, 5, 5].tolist() == [10, 20, 30]


def test_npz_data_with_channels_last_and_column_labels(run, tmp_path):
    labels = np.arange(200) % 2
    noise = np.random.default_rng(0).integers(0, 100, (200, 16, 16, 3))
    images = (noise + 100 * labels[:, None, None, None]).astype(np.uint8)
    np.savez(tmp_path / "own.npz", x_train=images, y_train=labels[:, None], x_test=images, y_test=labels)
    result = run("quickstart", {"task.dataset": tmp_path / "own.npz", "task.model": "cnn", "rounds": 5})
    assert result.summary["accuracy"] == 1


def test_an_npz_file_that_lacks_an_array_is_refused(run, tmp_path):
    np.savez(tmp_path / "half.npz", x_train=np.ones((2, 3)))
    with pytest.raises(airfed.InputError, match="lacks y_train"):
        run({"task": {"dataset": tmp_path / "half.npz"}})


def test_a_function_that_gives_too_few_arrays_is_refused(tmp_path):
    (tmp_path / "own.py").write_text("def data():\n    return [[1.0]], [0]\n")
    with pytest.raises(airfed.InputError, match="gives 2 arrays; return x_train, y_train, x_test, y_test"):
        datasets.load(f"{tmp_path}/own.py:data", UNRESTRICTED)


def load_returning(folder, expression):
    lines = ["import numpy, torch", "x, y = numpy.arange(20.0).reshape(10, 2), numpy.arange(10) % 2"]
    lines += ["pairs = list(zip(x, y))", f"def data(): return {expression}"]
    (folder / "own.py").write_text("\n".join(lines))
    return datasets.load(f"{folder}/own.py:data", UNRESTRICTED)


@pytest.mark.parametrize(
    "expression",
    [
        "pairs[:8], pairs[8:]",
        "[[a.tolist(), int(b)] for a, b in pairs[:8]], tuple(zip(torch.tensor(x[8:]), torch.tensor(y[8:])))",
        "(x[:8], y[:8]), (x[8:], y[8:])",
    ],
)
def test_a_function_may_give_lists_of_pairs_or_pairs_of_arrays(tmp_path, expression):
    data = load_returning(tmp_path, expression)
    np.testing.assert_array_equal(data.x_train, np.arange(16).reshape(8, 2))
    assert (data.y_train.tolist(), data.y_test.tolist()) == ([0, 1] * 4, [0, 1])
    assert data.x_test.tolist() == [[16, 17], [18, 19]]


@pytest.mark.parametrize("expression", ["pairs", "torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y))"])
def test_a_function_that_gives_no_test_set_is_refused(tmp_path, expression):
    with pytest.raises(airfed.InputError, match=r"gives a single .* a training set and a test set"):
        load_returning(tmp_path, expression)
