"""GNU Radio's ZeroMQ messages with Pass Tags on: a header, the tags, then complex64 samples."""

import io
import struct
from typing import Any, NamedTuple

import numpy as np

from airfed.nodes.radios.gnuradio import pmt

SIGNATURE = struct.pack("<HB", 0x5FF0, 1)
"""A magic number and the format's version."""
COUNT = "<Q"
"""The layout of offsets, and of the number of tags."""
SAMPLE = np.dtype("<c8")


class Tag(NamedTuple):
    offset: int
    """Of the item that it is on, from the start of the stream."""
    key: str
    value: Any


class Message(NamedTuple):
    offset: int
    """Of its first item. An item is one sample, or a vector of them; the message does not say which."""
    tags: list[Tag]
    samples: np.ndarray
    """Flat, whatever the items are."""


def pack(message: Message) -> bytes:
    """As a ZeroMQ source block expects it."""
    parts = [SIGNATURE, struct.pack(COUNT, message.offset), struct.pack(COUNT, len(message.tags))]
    for tag in message.tags:
        parts.append(struct.pack(COUNT, tag.offset))
        parts.append(pmt.serialise(tag.key))
        parts.append(pmt.serialise(tag.value))
        parts.append(pmt.serialise(False))  # No block made the tag.
    parts.append(message.samples.astype(SAMPLE, copy=False).tobytes())
    return b"".join(parts)


def unpack(data: bytes) -> Message:
    """Read what a ZeroMQ sink block has sent. Raises `ValueError` for anything else."""
    source = io.BytesIO(data)
    if source.read(len(SIGNATURE)) != SIGNATURE:
        raise ValueError("its stream has no tag header; turn on Pass Tags in the flowgraph's ZeroMQ blocks")
    offset = pmt.read_number(source, COUNT)
    tag_count = pmt.read_number(source, COUNT)
    tags = [_read_tag(source) for _ in range(tag_count)]
    if (len(data) - source.tell()) % SAMPLE.itemsize:
        raise ValueError("its stream is not of complex samples; set the ZeroMQ sink's type to complex")
    return Message(offset, tags, np.frombuffer(data, SAMPLE, offset=source.tell()))


def _read_tag(source: io.BytesIO) -> Tag:
    offset = pmt.read_number(source, COUNT)
    key = pmt.parse(source)
    value = pmt.parse(source)
    pmt.parse(source)  # The block that made it.
    return Tag(offset, key, value)
