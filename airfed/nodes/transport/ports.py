"""The data plane: streams of samples between stations and the emulator, under back-pressure."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec
import zmq
from torch import Tensor, complex64

from airfed.nodes.transport import wire
from airfed.phy.arrays import is_finite

CREDIT = 6
"""Chunks that a sender may be ahead of its receiver."""
STALL = 120.0
"""Seconds without a frame after which a stream counts as broken."""
LARGEST_FRAME = 2**30

Tag = tuple[int, int]
"""A window's round and index."""


class Chunk(msgspec.Struct, tag=True, array_like=True):
    """A piece of a stream."""

    station: str
    """The device or server at the end away from the emulator."""
    window: Tag
    number: int
    last: bool
    start: int
    """When the stream starts, on the station's clock."""
    count: int
    """Samples in the whole stream, or in a request to listen, the samples asked for."""
    samples: Tensor | None = None
    csi: Tensor | None = None


class Credit(msgspec.Struct, tag=True, array_like=True):
    station: str
    window: Tag


class BrokenStreamError(Exception):
    """A stream cannot be completed."""


class InterruptError(Exception):
    """The orchestrator has moved on."""


class Port(ABC):
    """One process's end of the data plane."""

    rejected = 0
    """Frames that were malformed, stale, repeated or not finite."""

    @abstractmethod
    def send(self, station: str, chunks: Iterable[Chunk]) -> None:
        """Queue a stream. Its chunks are made only as the receiver takes them."""

    @abstractmethod
    def receive(self, station: str, window: Tag) -> Iterator[Chunk]: ...

    def flush(self) -> None:
        """Wait until all queued streams have left."""


class MemoryPort(Port):
    """Within one process a stream is just the sender's generator, which the receiver runs."""

    def __init__(self, outbox: dict[str, Iterable[Chunk]], inbox: dict[str, Iterable[Chunk]]) -> None:
        self.outbox, self.inbox = outbox, inbox

    def send(self, station: str, chunks: Iterable[Chunk]) -> None:
        self.outbox[station] = chunks

    def receive(self, station: str, window: Tag) -> Iterator[Chunk]:
        return iter(self.inbox.pop(station))


@dataclass
class _Outgoing:
    chunks: Iterator[Chunk]
    window: Tag | None = None
    credit: int = CREDIT


@dataclass
class _Incoming:
    window: Tag
    chunks: deque[Chunk] = field(default_factory=deque)
    expected: int = 0
    closed: bool = False
    fault: str = ""


class SocketPort(Port):
    """Streams over one ZeroMQ socket: a ROUTER at the emulator, and a DEALER at each other process."""

    def __init__(self, socket: zmq.Socket, control: zmq.Socket) -> None:
        self.socket, self.control, self.routed = socket, control, socket.type == zmq.ROUTER
        self.routes: dict[str, bytes] = {}
        """The stations that may be heard, and at the emulator the process of each."""
        self.outgoing: dict[str, _Outgoing] = {}
        self.incoming: dict[str, _Incoming] = {}
        self.poller = zmq.Poller()
        self.poller.register(socket, zmq.POLLIN)
        self.poller.register(control, zmq.POLLIN)

    def send(self, station: str, chunks: Iterable[Chunk]) -> None:
        self.outgoing[station] = _Outgoing(iter(chunks))

    def flush(self) -> None:
        try:
            while self.outgoing:
                ready = [(station, stream) for station, stream in self.outgoing.items() if stream.credit]
                for station, stream in ready:
                    chunk = next(stream.chunks)
                    stream.window, stream.credit = chunk.window, stream.credit - 1
                    self._transmit(station, chunk)
                    if chunk.last:
                        next(self.outgoing.pop(station).chunks, None)  # Lets the generator finish its work.
                if not ready and not self._wait():
                    raise BrokenStreamError(f"nobody took samples for {STALL:g} s")
        finally:
            self.outgoing.clear()

    def receive(self, station: str, window: Tag) -> Iterator[Chunk]:
        stream = self._stream(station, window)
        while True:
            while not stream.chunks:
                if stream.fault or not self._wait():
                    raise BrokenStreamError(stream.fault or f"no samples came for {STALL:g} s")
            chunk = stream.chunks.popleft()
            if not stream.closed:
                self._transmit(station, Credit(station, window))
            yield chunk
            if chunk.last:
                return

    def _stream(self, station: str, window: Tag) -> _Incoming:
        if station not in self.incoming or self.incoming[station].window != window:
            self.incoming[station] = _Incoming(window)
        return self.incoming[station]

    def _transmit(self, station: str, message: Chunk | Credit) -> None:
        for _ in range(int(STALL * 200)):
            try:
                return wire.send(self.socket, message, self.routes[station] if self.routed else None)
            except zmq.ZMQError as error:
                if error.errno != zmq.EHOSTUNREACH:
                    raise
                # The station is reconnecting, or has died and the orchestrator is about to say so.
                if self.control.poll(5):
                    raise self._interruption() from None
        raise BrokenStreamError(f"{station} could not be reached for {STALL:g} s")

    def _interruption(self) -> InterruptError:
        self.outgoing.clear()  # What was queued belongs to the window that has been given up.
        return InterruptError()

    def _wait(self) -> bool:
        """Take in one frame. False if none comes in time."""
        ready = dict(self.poller.poll(int(STALL * 1000)))
        if self.control in ready:
            raise self._interruption()
        if ready:
            frames = wire.receive(self.socket)
            self.rejected += not self._accept(frames.pop(0).bytes if self.routed else b"", frames)
        return bool(ready)

    def _accept(self, peer: bytes, frames: list[zmq.Frame]) -> bool:
        try:
            message = wire.decode(frames, Chunk | Credit)
        except wire.ProtocolError:
            return False
        if self.routes.get(message.station) != peer:
            return False
        if isinstance(message, Credit):
            if (waiting := self.outgoing.get(message.station)) and waiting.window == message.window:
                waiting.credit += 1
            return True
        if message.station in self.incoming and message.window < self.incoming[message.station].window:
            return False
        stream = self._stream(message.station, message.window)
        if stream.closed or stream.fault or message.number < stream.expected:
            return False
        arrays = [array for array in (message.samples, message.csi) if array is not None]
        if message.number > stream.expected or len(stream.chunks) >= CREDIT:
            stream.fault = "a frame is missing or was sent out of turn"
        elif any(array.dtype != complex64 or not is_finite(array) for array in arrays):
            stream.fault = "a frame does not hold finite complex64 samples"
        else:
            stream.chunks.append(message)
            stream.expected, stream.closed = stream.expected + 1, message.last
        return not stream.fault


def stream(station: str, window: Tag, start: int, count: int, pieces: Iterable[Tensor]) -> Iterator[Chunk]:
    """Number ``count`` samples as a stream."""
    sent = 0
    for number, samples in enumerate(pieces):
        sent += samples.shape[-1]
        yield Chunk(station, window, number, sent >= count, start, count, samples)
