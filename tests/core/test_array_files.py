"""Files and keys that ask for more memory than there is are refused before any of it is taken."""

import gzip
import io
import tarfile
import tracemalloc
import zipfile
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import airfed
from airfed.tasks.learning.datasets.published import PUBLISHED
from airfed.tasks.learning.partitions import Partition

FREE = 100e6
MOST_ALLOCATED = 10e6


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    """So that a file of some megabytes stands for one of some gigabytes."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=FREE))


@pytest.fixture
def refused(run):
    def refused(scenario, reason):
        tracemalloc.start()
        try:
            with pytest.raises(airfed.InputError, match=reason):
                run(scenario)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < MOST_ALLOCATED

    return refused


def claim(*shape):
    """An .npy file with a header and no data."""
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def archive(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in members.items():
            file.writestr(f"{name}.npy", content)
    return path


def zeros(*shape):
    return np.zeros(shape, np.uint8)


def channel(path):
    return {"devices": 2, "task": "vectors", "channel": {"kind": "file", "file": path}}


@pytest.mark.parametrize("shape", [(2, 10**12), (2**62, 2**62)])
def test_a_header_that_claims_more_than_its_file_holds(refused, tmp_path, shape):
    npy = tmp_path / "claim.npy"
    npy.write_bytes(claim(*shape))
    names = ("a", "tau", "x_train", "y_train", "x_test", "y_test")
    npz = archive(tmp_path / "claim.npz", dict.fromkeys(names, claim(*shape)))
    refused(channel(npy), "channel.file: .*claims")
    refused(channel(npz), "channel.file: .*claims a ")
    refused({"task": {"kind": "vectors", "file": npy}}, "task.file: .*claims")
    refused({"task": {"dataset": npz}}, "task.dataset: .*claims x_train")


@pytest.mark.parametrize("damage", ["cut", "overwritten", "emptied"])
def test_a_damaged_data_set_is_refused_with_the_remedy(refused, tmp_path, damage):
    path = tmp_path / "damaged.npz"
    samples = np.random.default_rng(0).integers(0, 9, (100, 10))
    np.savez_compressed(path, x_train=samples, y_train=zeros(100), x_test=samples, y_test=zeros(100))
    content = path.read_bytes()
    damaged = {"cut": content[:500], "overwritten": content[:70] + b"\xff" * 50 + content[120:], "emptied": b""}
    path.write_bytes(damaged[damage])
    refused({"task": {"dataset": path}}, "task.dataset: .*damaged.npz.* get a new copy")


def test_a_header_that_inflates(refused, tmp_path):
    header = b"\x93NUMPY\x02\x00" + (30_000_000).to_bytes(4, "little") + b" " * 30_000_000
    refused(channel(archive(tmp_path / "long.npz", {"a": header, "tau": header})), "channel.file: .*header")


def test_an_archive_that_cannot_be_inflated_bit_by_bit(refused, tmp_path):
    members = dict.fromkeys(("a", "tau"), claim(2, 10**7) + bytes(20_000_000))
    refused(channel(archive(tmp_path / "bzip.npz", members, zipfile.ZIP_BZIP2)), "numpy.savez_compressed")


@pytest.mark.parametrize(
    ("labels", "reason"),
    [(30_000, r"x_train \(uint8 of shape \[30000, 1000\]\).* GB is free; use fewer"), (5, "one label per sample")],
)
def test_a_data_set_that_fits_as_bytes_but_not_as_floats(refused, tmp_path, labels, reason):
    path = tmp_path / "large.npz"
    np.savez_compressed(
        path, x_train=zeros(30_000, 1000), y_train=zeros(labels), x_test=zeros(2, 1000), y_test=zeros(2)
    )
    refused({"task": {"dataset": path}}, f"task.dataset: .*{reason}")


@pytest.mark.parametrize(("devices", "reason"), [(2, "GB is free; keep only"), (3, "do not fit 2 devices")])
def test_a_channel_that_inflates(refused, tmp_path, devices, reason):
    path = tmp_path / "large.npz"
    np.savez_compressed(path, a=zeros(devices, 5_000_000), tau=zeros(devices, 5_000_000))
    refused(channel(path), f"channel.file: .*{reason}")


def test_a_channel_whose_pulses_would_not_fit(refused, tmp_path):
    path = tmp_path / "spread.npz"
    np.savez(path, a=np.ones((2, 2000)), tau=np.tile(np.linspace(0, 5e-4, 2000), (2, 1)))
    refused(channel(path), "GB is free; keep only")


def test_a_plain_array_that_is_too_large(refused, tmp_path):
    path = tmp_path / "large.npy"
    np.save(path, zeros(2, 5_000_000))
    refused(channel(path), "channel.file: .*5000000 taps")
    refused({"task": {"kind": "vectors", "file": path}}, "task.file: .*GB is free")


def idx(shape, length):
    return gzip.compress(bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes() + bytes(length))


@pytest.mark.parametrize(
    ("shape", "reason"),
    [((30_000, 10, 100), "GB is free"), ((2, 10, 100), "does not hold"), ((2**31, 10, 100), "claims")],
)
def test_an_idx_file_that_inflates(refused, tmp_path, monkeypatch, shape, reason):
    monkeypatch.setenv("AIRFED_DATA", str(tmp_path))
    (tmp_path / "mnist").mkdir()
    samples = min(shape[0], 30_000)
    contents = [idx(shape, 30_000_000), idx([samples], samples), idx([2, 10, 100], 2000), idx([2], 2)]
    for name, content in zip(PUBLISHED["mnist"].files, contents, strict=True):
        (tmp_path / "mnist" / name).write_bytes(content)
    refused({"task": {"dataset": "mnist"}}, f"task.dataset: mnist: .*{reason}")


def test_a_cifar_archive_that_inflates(refused, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFED_DATA", str(tmp_path))
    (tmp_path / "cifar10").mkdir()
    member = tarfile.TarInfo("data_batch_1.bin")
    member.size = 30_000_000
    with tarfile.open(tmp_path / "cifar10/cifar-10-binary.tar.gz", "w:gz") as file:
        file.addfile(member, io.BytesIO(bytes(member.size)))
    refused({"task": {"dataset": "cifar10"}}, "task.dataset: cifar10: .*GB is free")


@pytest.mark.parametrize(
    ("keys", "devices", "reason"),
    [
        ({"kind": "shards", "per_device": 201}, 10, "per_device: 201 .* lower it to 200 or less"),
        ({"kind": "shards", "per_device": 10**30}, 10, f"per_device: {10**30} "),
        ({"kind": "shards"}, 2001, "devices: 2001 are too many"),
        ({"kind": "sample", "size": 2000}, 10_000, "size: 2000 samples for each of 10000 devices .* lower it"),
    ],
)
def test_a_partition_that_is_too_large(keys, devices, reason):
    with pytest.raises(airfed.InputError, match=reason):
        Partition.choose(keys).split(np.arange(2000) % 10, devices, np.random.default_rng(0))
