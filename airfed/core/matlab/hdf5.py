"""The format of `save -v7.3`: HDF5 with the axes reversed, a group for a struct, and references for a cell array."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import h5py
import numpy as np

from airfed.core.errors import InputError
from airfed.core.matlab.value import ENTRY_BYTES, NUMBER_BYTES, Kind, Value
from airfed.core.memory import require_memory

NUMBER_CLASSES = (
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
KINDS: dict[str, Kind] = {
    "cell": "cell",
    "struct": "struct",
    "char": "text",
    **dict.fromkeys((*NUMBER_CLASSES, "canonical empty"), "numbers"),
}
"""By the value's MATLAB class."""
WIDEST_NUMBER = 16


def members(group: h5py.Group) -> dict[str, Value]:
    """Links to other files are left out, and so is MATLAB's own data, whose names start with #."""
    names = [name for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)]
    return {name: _Node(partial(group.get, name)) for name in names if not name.startswith("#")}


class _Node(Value):
    def __init__(self, find: Callable[[], h5py.Dataset | h5py.Group]) -> None:
        self.find = find

    @cached_property
    def node(self) -> h5py.Dataset | h5py.Group:
        node = self.find()
        if node is None:
            raise ValueError("a reference leads nowhere")
        return node

    @cached_property
    def kind(self) -> Kind:
        kind = KINDS.get(np.bytes_(self.node.attrs.get("MATLAB_class", b"")).decode(), "object")
        if isinstance(self.node, h5py.Group) and kind != "struct":
            return "object"  # A sparse matrix.
        return kind

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if isinstance(self.node, h5py.Group):
            return (1, 1)
        if self.node.attrs.get("MATLAB_empty"):  # Then it holds its size in place of values.
            return tuple(self._read(NUMBER_BYTES).ravel().tolist())
        return self.node.shape[::-1]

    def numbers(self) -> np.ndarray:
        if not math.prod(self.shape):
            return np.empty(self.shape)
        values = self._read(NUMBER_BYTES).T
        return values["real"] + 1j * values["imag"] if values.dtype.names else values

    def cells(self) -> list[Value]:
        if self.kind != "cell" or not math.prod(self.shape):
            return []
        find = self.node.file.get
        return [_Node(partial(find, reference)) for reference in self._read(ENTRY_BYTES).ravel()]

    def fields(self) -> dict[str, Value]:
        return members(self.node) if self.kind == "struct" and isinstance(self.node, h5py.Group) else {}

    def _read(self, bytes_each: int) -> np.ndarray:
        dataset = self.node
        is_plain = dataset.dtype.itemsize <= WIDEST_NUMBER and not h5py.check_vlen_dtype(dataset.dtype)
        if dataset.external or dataset.is_virtual or not is_plain:
            raise InputError("an array is not stored as MATLAB does it; save the file again with MATLAB")
        count = max(dataset.size, math.prod(dataset.chunks or ()))  # A chunk is inflated whole.
        require_memory(bytes_each * count, f"an array of shape {list(dataset.shape[::-1])}", "save fewer users")
        return dataset[...]
