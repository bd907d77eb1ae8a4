"""GNU Radio's polymorphic types (PMTs) as it serialises them: a byte for the type, then big-endian data."""

import io
import struct
from enum import IntEnum
from typing import Any, NamedTuple


class Kind(IntEnum):
    TRUE = 0
    FALSE = 1
    SYMBOL = 2
    INT32 = 3
    DOUBLE = 4
    COMPLEX = 5
    NULL = 6
    PAIR = 7
    VECTOR = 8
    DICT = 9
    UINT64 = 11
    TUPLE = 12
    INT64 = 13


CONSTANTS: dict[int, bool | None] = {Kind.TRUE: True, Kind.FALSE: False, Kind.NULL: None}
NUMBER_LAYOUTS: dict[int, str] = {Kind.INT32: ">i", Kind.DOUBLE: ">d", Kind.UINT64: ">Q", Kind.INT64: ">q"}


class Pair(NamedTuple):
    """A list is a chain of these that ends in None. A dictionary is a list of pairs of key and value."""

    head: Any
    tail: Any


def items_of(chain: Pair | None) -> list[Any]:
    """The items of a list or a dictionary."""
    items = []
    while isinstance(chain, Pair):
        items.append(chain.head)
        chain = chain.tail
    return items


def serialise(value: bool | str | int | float | tuple[Any, ...]) -> bytes:
    """An integer becomes a uint64, which is what UHD's times have."""
    if isinstance(value, bool):
        return bytes([Kind.TRUE if value else Kind.FALSE])
    if isinstance(value, str):
        text = value.encode()
        return struct.pack(">BH", Kind.SYMBOL, len(text)) + text
    if isinstance(value, int):
        return struct.pack(">BQ", Kind.UINT64, value)
    if isinstance(value, float):
        return struct.pack(">Bd", Kind.DOUBLE, value)
    return struct.pack(">BI", Kind.TUPLE, len(value)) + b"".join(map(serialise, value))


def parse(source: io.BytesIO) -> Any:
    """Read one PMT. Raises `ValueError` if there is none."""
    kind = read_number(source, "B")
    if kind in CONSTANTS:
        return CONSTANTS[kind]
    if kind in NUMBER_LAYOUTS:
        return read_number(source, NUMBER_LAYOUTS[kind])
    if kind == Kind.COMPLEX:
        return complex(read_number(source, ">d"), read_number(source, ">d"))
    if kind == Kind.SYMBOL:
        length = read_number(source, ">H")
        return source.read(length).decode()
    if kind in (Kind.PAIR, Kind.DICT):
        return Pair(parse(source), parse(source))
    if kind in (Kind.TUPLE, Kind.VECTOR):
        length = read_number(source, ">I")
        return tuple(parse(source) for _ in range(length))
    raise ValueError(f"a tag has the PMT type {kind}, which airfed does not read; keep that tag out of the stream")


def read_number(source: io.BytesIO, layout: str) -> Any:
    """Read one number in a layout of `struct`."""
    size = struct.calcsize(layout)
    data = source.read(size)
    if len(data) < size:
        raise ValueError("a message is cut short")
    return struct.unpack(layout, data)[0]
