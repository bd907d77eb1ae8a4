"""Any radio or channel that has a GNU Radio block, through ZeroMQ streams with UHD's time tags."""

import queue
import threading
import time
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import zmq
from pydantic import Field

from airfed.core.errors import InputError
from airfed.core.paths import File
from airfed.nodes.radios import tagged_stream
from airfed.nodes.radios.base import Radio
from airfed.nodes.radios.live import PATIENCE, LiveFrontEnd, LiveRadio
from airfed.nodes.transport import security
from airfed.nodes.transport.ports import Port
from airfed.phy.setup import Setup
from airfed.phy.window import Window

STARTUP = 20.0
"""Seconds to wait for the flowgraph."""


class GnuRadio(LiveFrontEnd):
    """A running flowgraph. It takes bursts tagged with `tx_time`, and gives a stream tagged with `rx_time`."""

    kind: str = "gnuradio"
    folder: File | None = None
    """Where the ipc sockets `NODE-tx` and `NODE-rx` lie, for nodes that are not in `nodes`."""
    nodes: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """A node's two addresses: where it binds for the flowgraph's PULL source, and where it finds the PUSH sink."""

    def addresses(self, name: str) -> tuple[str, str]:
        if name in self.nodes:
            return self.nodes[name]
        if self.folder is None:
            raise InputError(f"radio.nodes: {name} has no addresses; add them, or give radio.folder")
        return f"ipc://{self.folder}/{name}-tx", f"ipc://{self.folder}/{name}-rx"

    def check(self, setup: Setup, names: list[str]) -> None:
        for address in (address for name in names for address in self.addresses(name)):
            try:
                security.check_address(address, has_keys=False)
            except InputError as error:
                raise InputError(
                    f"radio.nodes: {address} must be ipc or tcp on loopback, since GNU Radio's streams have no "
                    "encryption; run the node on the flowgraph's host"
                ) from error

    def open(self, name: str, setup: Setup, port: Port) -> Radio:
        self._access.permit("gnuradio")
        return GnuRadioRadio(self, name, setup)


class GnuRadioRadio(LiveRadio):
    """A thread drains the stream all the time, and keeps what is being listened for. Antennas are interleaved."""

    def __init__(self, settings: GnuRadio, name: str, setup: Setup) -> None:
        super().__init__(settings, name, setup)
        self.context, (self.tx_address, self.rx_address) = zmq.Context(), settings.addresses(name)
        self.tx, self.offset = self.context.socket(zmq.PUSH), 0
        self.tx.sndtimeo, self.tx.linger = int(PATIENCE * 1000), 0
        self.tx.bind(self.tx_address)
        self.start = self.end = self.time = 0
        self.kept: queue.SimpleQueue[tuple[int, np.ndarray]] = queue.SimpleQueue()
        self.running, self.timed, self.complaint = True, threading.Event(), "no samples with an rx_time tag came"
        self.thread = threading.Thread(target=self._drain, daemon=True)
        self.thread.start()
        if not self.timed.wait(STARTUP) or not self.tx.poll(int(STARTUP * 1000), zmq.POLLOUT):
            self.close()
            reason = "nothing takes its bursts" if self.timed.is_set() else self.complaint
            raise InputError(
                f"radio: no flowgraph with hardware time at {self.tx_address} and {self.rx_address}: {reason}"
            )
        self._catch_up()

    def _catch_up(self) -> None:
        """Samples that queued up before the node started are old, and so is the time that they tell."""
        while True:
            before, started = self.time, time.monotonic()
            time.sleep(0.1)
            if self.time - before < 2 * self.rate * (time.monotonic() - started):
                return

    def _drain(self) -> None:
        with self.context.socket(zmq.PULL) as socket:
            socket.connect(self.rx_address)
            origin = None
            while self.running:
                if not socket.poll(100):
                    continue
                try:
                    offset, tags, samples = tagged_stream.unpack(socket.recv())
                    samples = samples.reshape(-1, self.antennas).T
                    for at, _, (seconds, fraction) in (tag for tag in tags if tag[1] == "rx_time"):
                        origin = round((seconds + Fraction(fraction)) * Fraction(self.rate)) - at
                except (ValueError, TypeError) as error:
                    self.complaint = str(error)
                    self.counts["rejected frames"] += 1
                    continue
                if origin is not None:
                    first, self.time = origin + offset, origin + offset + samples.shape[1]
                    self.timed.set()
                    if self.time > self.start and first < self.end:
                        self.kept.put((first, samples))

    def now(self) -> int:
        return self.time

    def write(self, start: int, pieces: Iterator[tuple[np.ndarray, bool]]) -> None:
        seconds, fraction = divmod(start / Fraction(self.rate), 1)
        tags: list[tagged_stream.Tag] = [
            (self.offset, "tx_sob", True),
            (self.offset, "tx_time", (seconds, float(fraction))),
        ]
        for samples, last in pieces:
            if last:
                tags.append((self.offset + len(samples) - 1, "tx_eob", True))
            try:
                self.tx.send(tagged_stream.pack(self.offset, tags, samples))
            except zmq.Again:
                self.spoiled = "the flowgraph took no samples"
                return
            if self.now() >= start:
                self.spoiled = "the burst was late; raise radio.lead"
            tags, self.offset, start = [], self.offset + len(samples), start + len(samples)

    def listen(self, window: Window, start: int, count: int) -> None:
        self.kept = queue.SimpleQueue()
        super().listen(window, start, count)

    def read(self) -> Iterator[tuple[int, np.ndarray]]:
        while True:
            before = self.time
            try:
                yield self.kept.get(timeout=PATIENCE)
            except queue.Empty:
                if self.time == before or self.time >= self.end:
                    return

    def describe(self) -> dict[str, str]:
        return {"bursts to": self.tx_address, "stream from": self.rx_address}

    def close(self) -> None:
        self.running = False
        self.thread.join()
        self.context.destroy(0)
