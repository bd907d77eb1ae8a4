"""GNU Radio's ZeroMQ messages with ``pass_tags``: a header, tags as serialised PMTs, then complex64 samples."""

import io
import struct
from typing import Any

import numpy as np

_HEADER = struct.Struct("<HBQQ")
_MAGIC, _VERSION = 0x5FF0, 1
_TRUE, _FALSE, _SYMBOL, _INT32, _DOUBLE, _COMPLEX, _NULL, _PAIR, _VECTOR, _DICT, _, _UINT64, _TUPLE, _INT64 = range(14)
_NUMBERS = {_INT32: ">i", _DOUBLE: ">d", _UINT64: ">Q", _INT64: ">q", _COMPLEX: ">dd"}

Tag = tuple[int, str, Any]
"""The offset in the stream, the key and the value."""


def pack(offset: int, tags: list[Tag], samples: np.ndarray) -> bytes:
    packed = (
        struct.pack("<Q", at) + _serialise(key) + _serialise(value) + _serialise(False) for at, key, value in tags
    )
    return b"".join((_HEADER.pack(_MAGIC, _VERSION, offset, len(tags)), *packed, samples.astype("<c8").tobytes()))


def unpack(message: bytes) -> tuple[int, list[Tag], np.ndarray]:
    """The offset, tags and samples. Raises `ValueError` for anything else."""
    source, tags = io.BytesIO(message), []
    try:
        magic, version, offset, count = _HEADER.unpack(source.read(_HEADER.size))
        if (magic, version) != (_MAGIC, _VERSION):
            raise ValueError("the stream has no tag header; turn on Pass Tags in the flowgraph's ZeroMQ blocks")
        for _ in range(count):
            (at,), key, value, _origin = _take(source, "<Q"), _parse(source), _parse(source), _parse(source)
            tags.append((at, key, value))
    except struct.error as error:
        raise ValueError("a message is cut short") from error
    return offset, tags, np.frombuffer(message, "<c8", offset=source.tell())


def _serialise(value: Any) -> bytes:
    if isinstance(value, bool):
        return bytes([_TRUE if value else _FALSE])
    if isinstance(value, str):
        return struct.pack(">BH", _SYMBOL, len(value)) + value.encode()
    if isinstance(value, tuple):
        return struct.pack(">BI", _TUPLE, len(value)) + b"".join(map(_serialise, value))
    return struct.pack(">BQ", _UINT64, value) if isinstance(value, int) else struct.pack(">Bd", _DOUBLE, value)


def _take(source: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, source.read(struct.calcsize(layout)))


def _parse(source: io.BytesIO) -> Any:
    (kind,) = _take(source, "B")
    if kind in (_TRUE, _FALSE, _NULL):
        return None if kind == _NULL else kind == _TRUE
    if kind in _NUMBERS:
        parts = _take(source, _NUMBERS[kind])
        return complex(*parts) if kind == _COMPLEX else parts[0]
    if kind == _SYMBOL:
        return source.read(*_take(source, ">H")).decode()
    if kind in (_PAIR, _DICT, _TUPLE, _VECTOR):
        return tuple(_parse(source) for _ in range(2 if kind in (_PAIR, _DICT) else _take(source, ">I")[0]))
    raise ValueError(f"a tag has the PMT type {kind}, which is not read here; remove it with a Tag Gate")
