"""The format of `save -v6` and `-v7`: a tree of elements, each with a tag that gives its type and length.

`scipy.io.loadmat` builds the whole tree, and allocates whatever size a nested element claims. Here the tags lead to
the few users of a site that are wanted, and no size is believed without the bytes to show for it.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from airfed.core.matlab.value import ENTRY_BYTES, NUMBER_BYTES, Kind, Value
from airfed.core.memory import require_memory

HEADER_BYTES = 128
TAG_BYTES = 8
PREAMBLE_BYTES = 512
"""Enough of an array for its flags, shape and name."""
COMPRESSED = 15
NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
TEXT_TYPES = {16: "u1", 17: "u2", 18: "u4"}
KINDS: dict[int, Kind] = {1: "cell", 2: "struct", 4: "text", **dict.fromkeys(range(6, 16), "numbers")}
"""By the array's class."""
OPAQUE = 17
"""The class of an object that is defined with `classdef`. It states no shape."""
COMPLEX_FLAG = 0x800


class _Element(NamedTuple):
    type: int
    content: memoryview


class _Preamble(NamedTuple):
    kind: Kind
    shape: tuple[int, ...]
    name: str
    is_complex: bool


def variables(path: Path) -> dict[str, Value]:
    content = np.memmap(path, mode="r").data[HEADER_BYTES:]
    arrays = [_Array(element) for element in _elements(content)]
    return {array.preamble.name: array for array in arrays if array.preamble.name}  # MATLAB's own data has no name.


def _elements(content: memoryview) -> Iterator[_Element]:
    start = 0
    while start + TAG_BYTES <= len(content):
        type_, length = struct.unpack_from("<II", content, start)
        if small_length := type_ >> 16:  # Up to four bytes lie within their tag.
            yield _Element(type_ & 0xFFFF, content[start + 4 : start + TAG_BYTES][:small_length])
            start += TAG_BYTES
            continue
        start += TAG_BYTES
        yield _Element(type_, content[start : start + length])
        padding = 0 if type_ == COMPRESSED else -length % TAG_BYTES
        start += length + padding


def _numbers(element: _Element) -> np.ndarray:
    number_type = NUMBER_TYPES.get(element.type) or TEXT_TYPES.get(element.type)
    if not number_type:
        raise ValueError("numbers are of an unknown type")
    return np.frombuffer(element.content, f"<{number_type}")


class _Array(Value):
    def __init__(self, element: _Element) -> None:
        self.element = element

    @cached_property
    def preamble(self) -> _Preamble:
        content = self._content(PREAMBLE_BYTES)
        if not content:
            return _Preamble("numbers", (0, 0), "", is_complex=False)
        first, second, third = islice(_elements(content), 3)
        flags = int.from_bytes(first.content[:4], "little")
        array_class = flags & 0xFF
        if array_class == OPAQUE:
            return _Preamble("object", (1, 1), str(second.content, "latin-1"), is_complex=False)
        shape = tuple(np.frombuffer(second.content, "<u4").tolist())
        kind = KINDS.get(array_class, "object")
        return _Preamble(kind, shape, str(third.content, "latin-1"), bool(flags & COMPLEX_FLAG))

    @property
    def kind(self) -> Kind:
        return self.preamble.kind

    @property
    def shape(self) -> tuple[int, ...]:
        return self.preamble.shape

    def numbers(self) -> np.ndarray:
        count = math.prod(self.shape)
        if not count:
            return np.empty(self.shape)
        require_memory(NUMBER_BYTES * count, f"an array of shape {list(self.shape)}", "save fewer users")
        if self.preamble.is_complex:
            real, imaginary = self._body(2)
            values = _numbers(real) + 1j * _numbers(imaginary)
        else:
            (real,) = self._body(1)
            values = _numbers(real)
        return values.reshape(self.shape, order="F")

    def cells(self) -> list[Value]:
        if self.kind != "cell":
            return []
        count = math.prod(self.shape)
        require_memory(ENTRY_BYTES * count, f"a cell array of shape {list(self.shape)}", "save fewer users")
        return [_Array(element) for element in self._body(count)]

    def fields(self) -> dict[str, Value]:
        if self.kind != "struct" or math.prod(self.shape) != 1:
            return {}
        name_length, packed_names = self._body(2)
        names = np.frombuffer(packed_names.content, f"S{int.from_bytes(name_length.content, 'little')}")
        require_memory(ENTRY_BYTES * len(names), f"a struct of {len(names)} fields", "save fewer of them")
        _, _, *values = self._body(2 + len(names))
        return {name.decode("latin-1"): _Array(value) for name, value in zip(names, values, strict=True)}

    def _body(self, count: int) -> list[_Element]:
        """So many elements after the three of the preamble."""
        elements = list(islice(_elements(self._whole), 3, 3 + count))
        if len(elements) < count:
            raise ValueError("an array is cut short")
        return elements

    @cached_property
    def _whole(self) -> memoryview:
        if self.element.type != COMPRESSED:
            return self.element.content
        length = int.from_bytes(self._inflated(TAG_BYTES)[4:], "little")
        # zlib joins its pieces at the end, so for a moment they are there twice.
        require_memory(2 * length, f"the variable {self.preamble.name}", "save fewer users, or use the option '-v7.3'")
        return self._inflated(TAG_BYTES + length + 1)[TAG_BYTES:]  # One byte more takes zlib to its checksum.

    def _content(self, length: int) -> memoryview:
        """The array's first bytes."""
        if self.element.type != COMPRESSED:
            return self.element.content[:length]
        return self._inflated(TAG_BYTES + length)[TAG_BYTES:]

    def _inflated(self, length: int) -> memoryview:
        # zlib copies the input that it has not used, so it gets little more than can be needed.
        packed = self.element.content[: 2 * length + 2**12]
        return memoryview(zlib.decompressobj().decompress(packed, length))
