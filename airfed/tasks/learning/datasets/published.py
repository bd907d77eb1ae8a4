"""The published data sets that are known by name, and their file formats."""

import math
import tarfile
from pathlib import Path

import numpy as np

from airfed.core import array_files
from airfed.core.memory import require_memory
from airfed.tasks.learning.datasets.dataset import ARRAY_NAMES, INPUT_BYTES, check_headers
from airfed.tasks.learning.datasets.download import Download, find_or_download

PUBLISHED = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
    ),
}
"""IDX files are listed in the order of their arrays."""

CIFAR_IMAGE = (3, 32, 32)
CIFAR_TRAINING_BATCHES = [f"data_batch_{number}.bin" for number in range(1, 6)]
CIFAR_TEST_BATCHES = ["test_batch.bin"]


def read(name: str) -> list[np.ndarray]:
    """The arrays ``x_train``, ``y_train``, ``x_test`` and ``y_test`` of a published data set, channels first."""
    paths = find_or_download(name, PUBLISHED[name])
    if name == "cifar10":
        return _read_cifar(paths[0])
    check_headers({name: array_files.idx_header(path) for name, path in zip(ARRAY_NAMES, paths, strict=True)})
    x_train, y_train, x_test, y_test = (array_files.read_idx(path) for path in paths)
    return [x_train[:, None], y_train, x_test[:, None], y_test]


def _read_cifar(path: Path) -> list[np.ndarray]:
    """The binary edition, which unlike the Python one needs no pickle."""
    batches = _unpack_cifar(path)
    arrays = []
    for names in (CIFAR_TRAINING_BATCHES, CIFAR_TEST_BATCHES):
        joined = b"".join(batches[name] for name in names)
        # A record is a byte for the label, and then the image.
        records = np.frombuffer(joined, np.uint8).reshape(-1, 1 + math.prod(CIFAR_IMAGE))
        images = records[:, 1:].reshape(-1, *CIFAR_IMAGE)
        labels = records[:, 0]
        arrays += [images, labels]
    return arrays


def _unpack_cifar(path: Path) -> dict[str, bytes]:
    """Each batch by its file's name."""
    batches = {}
    unpacked_bytes = 0
    with tarfile.open(path) as archive:
        for member in archive:
            unpacked_bytes += member.size
            needed = (2 + INPUT_BYTES) * unpacked_bytes  # The bytes are held as batches, and again when joined.
            require_memory(needed, f"{path} up to {member.name}", "get a new copy")
            if not member.name.endswith(".bin"):
                continue
            if file := archive.extractfile(member):
                batches[Path(member.name).name] = file.read()
    return batches
