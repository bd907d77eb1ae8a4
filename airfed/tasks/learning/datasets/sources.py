"""From the value of ``task.dataset`` to its data."""

import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from airfed.core import array_files, global_rng, plugins
from airfed.core.access import Access
from airfed.core.errors import InputError, suggest
from airfed.tasks.learning.datasets import published, returned
from airfed.tasks.learning.datasets.dataset import (
    ARRAY_NAMES,
    LABEL_NAMES,
    Dataset,
    check_headers,
    from_arrays,
    names_to_read,
)

NAMES = ("digits", *published.PUBLISHED)
DIGITS_FULL_SCALE = 16
DIGITS_TEST_EVERY = 5
SEED = 0
"""Of what a user's function draws, such as a random split: all nodes and all runs must get the same data."""


def load(name: str, access: Access) -> Dataset:
    """A data set by name, from an ``.npz`` file, or from the user's ``file.py:function``."""
    if _is_npz(name):
        path = access.locate(Path(name))
        return _load(str(path), version=path.stat().st_mtime_ns)
    if ":" in name:
        with global_rng.seeded(SEED):
            return _load(name, function=plugins.load(name, access))
    return _load(name, version=os.environ.get("AIRFED_DATA"))


@lru_cache(maxsize=1)
def _load(name: str, function: Callable[[], Any] | None = None, version: object = None) -> Dataset:
    """The data is read anew when ``function`` or ``version`` changes; the latter has no other use."""
    if not (_is_npz(name) or callable(function) or name in NAMES):
        raise InputError(f"task.dataset: unknown data set {name!r}; {suggest(name, NAMES)} Or name an .npz file")
    with _errors_naming(name):
        if _is_npz(name):
            arrays = _read_npz(Path(name))
        elif function is not None:
            arrays = returned.named_arrays(function())
        else:
            in_order = _read_digits() if name == "digits" else published.read(name)
            arrays = dict(zip(ARRAY_NAMES, in_order, strict=True))
        return from_arrays(arrays)


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"task.dataset: {name}: {error}") from error
    except (*array_files.READ_ERRORS, KeyError, tarfile.TarError) as error:
        raise InputError(f"task.dataset: {name} cannot be read: {error}; {_remedy(name, error)}") from error


def _remedy(name: str, error: Exception) -> str:
    if not _is_npz(name) and ":" in name:
        return f"the function must {returned.WANTED}"
    if isinstance(error, PermissionError):
        return "get permission, or use a copy that you may read"
    if isinstance(error, MemoryError):
        return "free some memory, or use fewer samples"
    if _is_npz(name):
        return "it is damaged or is no .npz file, so get a new copy, or save it again with numpy.savez"
    return "one of its files is damaged, so get a new copy"


def _is_npz(name: str) -> bool:
    return name.lower().endswith(".npz")


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    names = names_to_read(array_files.npz_names(path))
    headers = array_files.npz_headers(path, names, may_hold_text=LABEL_NAMES)
    check_headers(dict(zip(names, headers, strict=True)))
    return dict(zip(names, array_files.read_npz(path, names), strict=True))


def _read_digits() -> list[np.ndarray]:
    """The 8×8 digits that come with scikit-learn."""
    from sklearn.datasets import load_digits  # It is slow to import.

    digits = load_digits()
    images = (digits.images[:, None] / DIGITS_FULL_SCALE).astype(np.float32)
    labels = digits.target
    for_test = np.arange(len(labels)) % DIGITS_TEST_EVERY == 0
    return [images[~for_test], labels[~for_test], images[for_test], labels[for_test]]
