"""Data sets: where they are found, and how they are read."""

import hashlib
import math
import os
import tarfile
import urllib.request
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import platformdirs
import torch
from torch import Tensor

from airfed.core import array_files, plugins
from airfed.core.access import Access
from airfed.core.array_files import Header
from airfed.core.errors import InputError, suggest
from airfed.core.memory import require_memory

_IDX = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_ARRAYS = ("x_train", "y_train", "x_test", "y_test")
INPUT_BYTES = 4
"""Inputs are kept as stored, and again as float32."""
LABEL_BYTES = 32
"""A label as int64, and the indices with which a partition shares the samples out."""


@dataclass(frozen=True)
class Download:
    """Where a data set is published, and each file's MD5. That of a ``.gz`` file is of its unpacked contents."""

    url: str
    files: dict[str, str]


def _idx_files(*checksums: str) -> dict[str, str]:
    return {f"{name}.gz": checksum for name, checksum in zip(_IDX, checksums, strict=True)}


PUBLISHED = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_files(
            "6bbc9ace898e44ae57da46a324031adb",
            "a25bea736e30d166cdddb491f175f624",
            "2646ac647ad5339dbf082846283269ea",
            "27ae3e4e09519cfbb04c329615203637",
        ),
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        _idx_files(
            "f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "9018921c3c673c538a1fc5bad174d6f9",
            "8181f5470baa50b63fa0f6fddb340f0a",
            "15d484375f8d13e6eb1aabb0c3f46965",
        ),
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/", {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"}
    ),
}
NAMES = ("digits", *PUBLISHED)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs as stored, ``[samples, channels, height, width]`` for images, and labels from 0."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x_train.shape[1:]

    @cached_property
    def classes(self) -> int:
        return int(max(self.y_train.max(), self.y_test.max())) + 1

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The training inputs' mean and standard deviation: of each channel for images, else of each feature."""
        axes = (0, 2, 3) if self.x_train.ndim == 4 else (0,)
        pieces = [self.x_train[first : first + 1024] for first in range(0, len(self.x_train), 1024)]
        count = self.x_train.size // self.x_train[:1].sum(axes).size
        mean = sum(piece.sum(axes, np.float64, keepdims=True) for piece in pieces) / count
        spread = np.sqrt(sum(np.square(piece - mean).sum(axes, keepdims=True) for piece in pieces) / count)
        return torch.tensor(mean).float(), torch.tensor(np.where(spread > 0, spread, 1)).float()

    def inputs(self, stored: np.ndarray, normalize: str) -> Tensor:
        values = torch.from_numpy(stored.astype(np.float32))
        if normalize == "standard":
            return values.sub_(self.moments[0]).div_(self.moments[1])
        return values.div_(255) if stored.dtype == np.uint8 else values


def load(name: str, access: Access) -> Dataset:
    """A data set by name, from an ``.npz`` file, or from the user's ``file.py:function``."""
    if name.lower().endswith(".npz"):
        path = access.locate(Path(name))
        return _load(str(path), path.stat().st_mtime_ns)
    return _load(name, plugins.load(name, access) if ":" in name else os.environ.get("AIRFED_DATA"))


@lru_cache(maxsize=1)
def _load(name: str, origin: object) -> Dataset:
    is_npz = name.lower().endswith(".npz")
    if not (is_npz or callable(origin) or name in NAMES):
        raise InputError(f"task.dataset: unknown data set {name!r}; {suggest(name, NAMES)} Or name an .npz file")
    try:
        if is_npz:
            _check_headers(array_files.npz_headers(Path(name), _ARRAYS))
            arrays = array_files.read_npz(Path(name), _ARRAYS)
        elif callable(origin):
            arrays = [np.asarray(array) for array in origin()]
        elif name == "digits":
            arrays = _digits()
        else:
            paths = [_find(name, file) for file in PUBLISHED[name].files]
            arrays = _cifar(paths[0]) if name == "cifar10" else _idx(paths)
        return _checked(*arrays)
    except InputError as error:
        raise InputError(f"task.dataset: {name}: {error}") from error
    except (*array_files.READ_ERRORS, KeyError, tarfile.TarError) as error:
        raise InputError(f"task.dataset: {name} cannot be read: {error}") from error


def _check_headers(headers: list[Header]) -> None:
    """Refuse, before they are read, arrays that do not go together or would not fit in memory."""
    _check_shapes([header.shape for header in headers])
    stored = sum(header.nbytes for header in headers)
    inputs = sum(header.size for header in headers[::2])
    labels = sum(header.size for header in headers[1::2])
    largest = max(headers, key=lambda header: header.nbytes)
    needed = stored + INPUT_BYTES * inputs + LABEL_BYTES * labels
    require_memory(needed, f"{largest} and the other arrays", "use fewer or smaller samples")


def _check_shapes(shapes: list[tuple[int, ...]]) -> None:
    for part, x, y in zip(("train", "test"), shapes[::2], shapes[1::2], strict=True):
        if len(x) < 2 or y not in ((x[0],), (x[0], 1)) or not x[0]:
            raise InputError(f"x_{part} {list(x)} needs one label per sample, not {list(y)}")
    train = shapes[0]
    test = shapes[2]
    if math.prod(train[1:]) != math.prod(test[1:]):
        raise InputError(f"x_train {list(train)} and x_test {list(test)} differ in shape; give samples of one size")


def _checked(*arrays: np.ndarray) -> Dataset:
    _check_shapes([array.shape for array in arrays])
    tidy = []
    for part, x, y in zip(("train", "test"), arrays[::2], arrays[1::2], strict=True):
        if x.dtype.kind not in "fiub" or (x.dtype.kind == "f" and not np.isfinite(x).all()):
            raise InputError(f"x_{part} holds a value that is not a finite number")
        if y.dtype.kind not in "fiub" or not ((y >= 0) & (y < 100_000) & (y % 1 == 0)).all():
            raise InputError(f"y_{part} must be class numbers from 0")
        if x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]:
            x = x.transpose(0, 3, 1, 2)
        tidy += [x[:, None] if x.ndim == 3 else x, y.ravel().astype(np.int64)]
    if tidy[0].shape[1:] != tidy[2].shape[1:] or (tidy[0].dtype == np.uint8) != (tidy[2].dtype == np.uint8):
        raise InputError("x_train and x_test differ in shape or type")
    return Dataset(*tidy)


def _digits() -> list[np.ndarray]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images, test = (digits.images / 16).astype(np.float32), np.arange(len(digits.target)) % 5 == 0
    return [images[~test], digits.target[~test], images[test], digits.target[test]]


def _idx(paths: list[Path]) -> list[np.ndarray]:
    _check_headers([array_files.idx_header(path) for path in paths])
    return [array_files.read_idx(path) for path in paths]


def _cifar(path: Path) -> list[np.ndarray]:
    """The binary edition, which unlike the Python one needs no pickle."""
    batches = {}
    unpacked = 0
    with tarfile.open(path) as archive:
        for member in archive:
            unpacked += member.size
            needed = (2 + INPUT_BYTES) * unpacked  # The bytes are held as batches, and again when joined.
            require_memory(needed, f"{path} up to {member.name}", "get a new copy")
            if member.name.endswith(".bin") and (file := archive.extractfile(member)):
                batches[Path(member.name).name] = file.read()
    arrays = []
    for names in ([f"data_batch_{n}.bin" for n in range(1, 6)], ["test_batch.bin"]):
        records = np.frombuffer(b"".join(batches[name] for name in names), np.uint8).reshape(-1, 3073)
        arrays += [records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]]
    return arrays


def _checksum(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with array_files.open_unpacked(path) as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()


def _find(name: str, file: str) -> Path:
    cache = platformdirs.user_cache_path("airfed") / "data"
    roots = [Path(root) for root in (os.environ.get("AIRFED_DATA"), cache, "/usr/share/datasets") if root]
    for root in roots:
        for path in (root / name / file, root / name / file.removesuffix(".gz")):
            if path.is_file():
                return path
    published = PUBLISHED[name]
    draft = cache / name / f".{os.getpid()}.{file}"
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(published.url + file, timeout=30) as response:
            draft.write_bytes(response.read())
        if _checksum(draft) != published.files[file]:
            raise OSError("its checksum is wrong")
        return draft.replace(cache / name / file)
    except (OSError, EOFError, zlib.error) as error:
        draft.unlink(missing_ok=True)
        raise InputError(
            f"it is not on this machine, and downloading {published.url}{file} failed: {error}. "
            f"Put {', '.join(published.files)} in {roots[0] / name}, or in $AIRFED_DATA/{name}"
        ) from error
