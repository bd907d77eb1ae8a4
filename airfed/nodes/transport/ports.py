"""The data plane: streams of samples between stations and the emulator, under back-pressure."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import msgspec
import zmq
from torch import Tensor, complex64

from airfed.nodes.transport import wire
from airfed.phy.arrays import is_finite

CREDIT = 6
"""Chunks that a sender may be ahead of its receiver."""
GLANCE_MS = 200
"""How often a waiting node looks at the state of its connections."""
RECONNECTING_MS = 5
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
        self.outbox = outbox
        self.inbox = inbox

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
    """Streams over one ZeroMQ socket: a ROUTER at the emulator, and a DEALER at each other process.

    It waits without limit, because only the orchestrator can tell a broken stream from a pause.
    """

    def __init__(self, socket: zmq.Socket, control: zmq.Socket, attend: Callable[[int], None] | None = None) -> None:
        """``attend`` takes the messages of ``control`` during a wait, given the frames so far, and may raise to end it.

        Without it, any message there interrupts.
        """
        self.socket = socket
        self.control = control
        self.attend = attend or self._interrupt_on_message
        self.routed = socket.type == zmq.ROUTER
        self.routes: dict[str, bytes] = {}
        """The stations that may be heard, and at the emulator the process of each."""
        self.outgoing: dict[str, _Outgoing] = {}
        self.ready: deque[str] = deque()
        """The stations whose outgoing streams have credit, in turn."""
        self.incoming: dict[str, _Incoming] = {}
        self.frames = 0
        self.poller = zmq.Poller()
        self.poller.register(socket, zmq.POLLIN)
        self.poller.register(control, zmq.POLLIN)

    def send(self, station: str, chunks: Iterable[Chunk]) -> None:
        replaced = self.outgoing.get(station)
        self.outgoing[station] = _Outgoing(iter(chunks))
        if not (replaced and replaced.credit):
            self.ready.append(station)

    def flush(self) -> None:
        try:
            while self.outgoing:
                if self.ready:
                    self._send_chunk(self.ready.popleft())
                else:
                    self._wait()
        finally:
            self._drop_outgoing()

    def _send_chunk(self, station: str) -> None:
        stream = self.outgoing[station]
        chunk = next(stream.chunks)
        stream.window = chunk.window
        self._transmit(station, chunk)
        stream.credit -= 1
        if chunk.last:
            del self.outgoing[station]
            next(stream.chunks, None)  # Lets the generator finish its work.
        elif stream.credit:
            self.ready.append(station)

    def _drop_outgoing(self) -> None:
        self.outgoing.clear()
        self.ready.clear()

    def receive(self, station: str, window: Tag) -> Iterator[Chunk]:
        stream = self._stream(station, window)
        while True:
            while not stream.chunks:
                if stream.fault:
                    raise BrokenStreamError(stream.fault)
                self._wait()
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
        while True:
            try:
                return wire.send(self.socket, message, self.routes[station] if self.routed else None)
            except zmq.ZMQError as error:
                if error.errno != zmq.EHOSTUNREACH:
                    raise
            # The station is reconnecting, or has died and the orchestrator is about to say so.
            self.control.poll(RECONNECTING_MS)
            self._attend()

    def _attend(self) -> None:
        try:
            self.attend(self.frames)
        except InterruptError:
            self._drop_outgoing()  # What was queued belongs to the window that has been given up.
            raise

    def _interrupt_on_message(self, frames: int) -> None:
        if self.control.poll(0):
            raise InterruptError

    def _wait(self) -> None:
        """Take in one frame, if one comes soon."""
        ready = dict(self.poller.poll(GLANCE_MS))
        if self.control in ready or not ready:
            self._attend()
        if self.socket in ready:
            frames = wire.receive(self.socket)
            peer = frames.pop(0).bytes if self.routed else b""
            self.frames += 1
            if not self._accept(peer, frames):
                self.rejected += 1

    def _accept(self, peer: bytes, frames: list[zmq.Frame]) -> bool:
        try:
            message = wire.decode(frames, Chunk | Credit)
        except wire.ProtocolError:
            return False
        if self.routes.get(message.station) != peer:
            return False
        if isinstance(message, Credit):
            self._accept_credit(message)
            return True
        return self._accept_chunk(message)

    def _accept_credit(self, credit: Credit) -> None:
        stream = self.outgoing.get(credit.station)
        if stream and stream.window == credit.window:
            if not stream.credit:
                self.ready.append(credit.station)
            stream.credit += 1

    def _accept_chunk(self, message: Chunk) -> bool:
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
            stream.expected += 1
            stream.closed = message.last
        return not stream.fault


def stream(station: str, window: Tag, start: int, count: int, pieces: Iterable[Tensor]) -> Iterator[Chunk]:
    """Number ``count`` samples as a stream."""
    sent = 0
    for number, samples in enumerate(pieces):
        sent += samples.shape[-1]
        yield Chunk(station, window, number, sent >= count, start, count, samples)
