"""The wire protocol: a version, a MessagePack header, and each array as a frame of its own."""

import enum
import math
import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import torch
import zmq
from torch import Tensor

VERSION = 2
MAGIC = b"airfed"
ANY_DEVICE = -1
"""The index with which a process asks for the first device that is free."""
ECHO = b"echo"
"""Before a process's token, it names the connection on which the process sends pings back."""
_DTYPES = {
    "f4": torch.float32,
    "f8": torch.float64,
    "f2": torch.float16,
    "c8": torch.complex64,
    "c16": torch.complex128,
    "i8": torch.int64,
    "i4": torch.int32,
    "i2": torch.int16,
    "i1": torch.int8,
    "u1": torch.uint8,
    "b1": torch.bool,
}
_ARRAY = 1
_COMPLEX = 2
"""The codes of MessagePack's extension types."""
_PAIR = struct.Struct("<dd")
_MORE = int(zmq.SNDMORE)
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
SMALL_FRAME = 2**14
"""Bytes up to which a frame may lie unaligned in ZeroMQ's shared buffer."""


class _Descriptor(msgspec.Struct, array_like=True):
    """Stands for an array in the header."""

    dtype: str
    shape: list[int]
    frame: int
    """Which of the frames after the header holds it."""


_DESCRIPTORS = msgspec.msgpack.Decoder(_Descriptor)


class ProtocolError(Exception):
    """A message cannot be used."""


class VersionError(ProtocolError):
    """The peer speaks another version."""


class Hello(msgspec.Struct, tag=True):
    """A process asks to join."""

    role: str
    devices: list[int]
    """The devices that it wants to be."""
    host: str
    pid: int
    data: str = ""
    """Where an emulator takes samples."""
    joined: bool = False
    """Whether it has a seat already, and only its connection is new."""


class Ping(msgspec.Struct, tag=True):
    """It comes back as it is while the process runs, whatever that is doing."""

    number: int


class Probe(msgspec.Struct, tag=True):
    """Asks for a `Standing`, which a process gives only when it waits."""

    number: int


class Activity(enum.Enum):
    """What a process waits for."""

    IDLE = "a request"
    CONNECTING = "a connection to the emulator"
    STREAMING = "samples or credit"


class Standing(msgspec.Struct, tag=True):
    probe: int
    serial: int
    """Of the latest request that has arrived."""
    activity: Activity
    frames: int
    """How many the data plane has brought. While it stays the same, the process is stuck."""
    disturbed: bool
    """Whether one of its connections has broken, so that samples may have been lost."""


class GiveUp(msgspec.Struct, tag=True):
    """Fails the wait for the data plane that a request is in."""

    serial: int
    reason: str


class Call(msgspec.Struct, array_like=True):
    node: str
    method: str
    arguments: tuple[Any, ...] = ()


class PackedCall(msgspec.Struct, array_like=True):
    node: str
    method: str
    arguments: list[int]
    """Indices into the request's values."""


class Request(msgspec.Struct, tag=True):
    """Calls to make in order. A new request ends any wait for samples that the one before it is in."""

    serial: int
    calls: list[PackedCall]
    values: list[Any]
    """Each argument once. A window names all its devices, so a copy for each of them would be quadratic."""
    deadline: float | None = None
    """Seconds that each call may take."""

    @classmethod
    def of(cls, serial: int, calls: list[Call], deadline: float | None = None) -> "Request":
        request = cls(serial, [], [], deadline)
        indices: dict[int, int] = {}
        for call in calls:
            for value in call.arguments:
                if id(value) not in indices:
                    indices[id(value)] = len(request.values)
                    request.values.append(value)
            request.calls.append(PackedCall(call.node, call.method, [indices[id(value)] for value in call.arguments]))
        return request


class Arguments:
    """A request's values, each checked and built once for each type that it is taken as."""

    def __init__(self, request: Request) -> None:
        self.values = request.values
        self.built: dict[tuple[int, Any], Any] = {}

    def of(self, call: PackedCall, hints: Sequence[Any]) -> list[Any]:
        return [self._build(index, hint) for index, hint in zip(call.arguments, hints, strict=False)]

    def _build(self, index: int, hint: Any) -> Any:
        if (index, hint) not in self.built:
            self.built[index, hint] = convert(self.values[index], hint)
        return self.built[index, hint]


class Reply(msgspec.Struct, tag=True):
    serial: int
    results: list[Any]
    error: str = ""
    bad_input: bool = False
    late: list[str] = []
    """The nodes whose calls took longer than the deadline."""


class Dismissal(msgspec.Struct, tag=True):
    """The run is over or, with a reason, the process is refused."""

    reason: str = ""


def encode(message: Any) -> list[Any]:
    """The frames of a message. Arrays are not copied, and one that appears several times is sent once."""
    buffers: list[Any] = []
    seen: dict[int, msgspec.msgpack.Ext] = {}

    def describe(value: Any) -> msgspec.msgpack.Ext:
        if isinstance(value, complex):
            return msgspec.msgpack.Ext(_COMPLEX, _PAIR.pack(value.real, value.imag))
        if not isinstance(value, Tensor) or value.dtype not in _CODES:
            raise TypeError(f"{getattr(value, 'dtype', type(value))} cannot be sent; use numbers, lists or tensors")
        if id(value) not in seen:
            descriptor = _Descriptor(_CODES[value.dtype], list(value.shape), len(buffers))
            seen[id(value)] = msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(descriptor))
            buffers.append(value.contiguous().numpy(force=True).reshape(-1))
        return seen[id(value)]

    header = msgspec.msgpack.encode(message, enc_hook=describe)
    return [MAGIC + bytes([VERSION]), header, *buffers]


def decode(frames: Sequence[Any], expected: Any) -> Any:
    """Check the frames and build the message, whose arrays are views of them."""
    mark = bytes(frames[0]) if len(frames) > 1 and len(frames[0]) == len(MAGIC) + 1 else b""
    if not mark.startswith(MAGIC):
        raise ProtocolError("not an airfed message")
    if mark[-1] != VERSION:
        raise VersionError(
            f"the peer speaks protocol version {mark[-1]} and this side {VERSION}; install the same airfed on both"
        )

    def extension(code: int, packed: memoryview) -> Tensor | complex:
        if code == _COMPLEX:
            return complex(*_PAIR.unpack(packed))
        descriptor = _DESCRIPTORS.decode(packed)
        shape = descriptor.shape
        dtype = _DTYPES[descriptor.dtype]
        frame = memoryview(frames[2:][descriptor.frame]).cast("B")
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(frame):
            raise ProtocolError(f"an array of {shape} came with {len(frame)} bytes")
        if not len(frame):
            return torch.empty(shape, dtype=dtype)
        needs_copy = len(frame) <= SMALL_FRAME or frame.readonly
        return torch.frombuffer(bytearray(frame) if needs_copy else frame, dtype=dtype).view(shape)

    try:
        return convert(msgspec.msgpack.decode(frames[1], ext_hook=extension), expected)
    except (
        msgspec.MsgspecError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
        OverflowError,
        struct.error,
    ) as error:
        raise ProtocolError(f"a malformed message: {error}") from error


def convert(value: Any, expected: Any) -> Any:
    return msgspec.convert(value, expected, dec_hook=lambda _, given: given)


def send(socket: zmq.Socket, message: Any, to: bytes | None = None) -> None:
    # Frame by frame, because pyzmq's multipart calls spend more time on flags than a small message takes to send.
    *frames, last = encode(message)
    if to:
        frames.insert(0, to)
    for frame in frames:
        socket.send(frame, _MORE, copy=False)
    socket.send(last, copy=False)


def receive(socket: zmq.Socket) -> list[zmq.Frame]:
    frames = [socket.recv(copy=False)]
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return frames
