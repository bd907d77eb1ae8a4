"""A node's sockets to a flowgraph: bursts go in, and the received stream and the sink's reports come out."""

import time
from collections import deque
from collections.abc import Iterator

import numpy as np
import zmq

from airfed.core.errors import InputError, RunError
from airfed.nodes.radios.base import Status
from airfed.nodes.radios.gnuradio import reports, tagged_stream
from airfed.nodes.radios.gnuradio.keys import GnuRadioKeys
from airfed.nodes.radios.gnuradio.tagged_stream import Message, Tag
from airfed.nodes.radios.gnuradio.timeline import Timeline
from airfed.nodes.radios.live import PATIENCE
from airfed.nodes.radios.streaming import Piece, StreamingRadio
from airfed.phy.setup import Setup

STARTUP = 20.0
"""Seconds to wait for the flowgraph."""
POLL_MS = 100
MESSAGE_SAMPLES = 16384
"""The flowgraph can start on a burst only once its first message is whole."""
TRANSIT = 0.005
"""Seconds that a burst is given to pass through the flowgraph."""
UNREPORTED_TRANSIT = 0.03
"""The same where no report would tell that it took longer."""
REPORT_DELAY = 0.3
"""Seconds to wait for a report. The USRP Sink sleeps for 0.1 s between its looks for one."""
PACE_SECONDS = 0.5
PACE_TOLERANCE = 0.1
PACE_ATTEMPTS = 6


class FlowgraphRadio(StreamingRadio):
    """Only the draining thread uses the stream's socket."""

    def __init__(self, keys: GnuRadioKeys, name: str, setup: Setup) -> None:
        super().__init__(keys, name, setup)
        self.addresses = keys.addresses(name)
        self.timeline = Timeline(self.antennas, self.rate)
        self.pieces: deque[Piece] = deque()
        """Those of the latest message that the thread has yet to take."""
        self.sent_samples = 0
        """The offset of the next message."""
        self.burst: range | None = None
        """The times of the burst whose fate is not yet known."""
        self.context = zmq.Context()
        self.burst_socket = self.context.socket(zmq.PUSH)
        self.stream_socket = self.context.socket(zmq.PULL)
        self.report_socket = self.context.socket(zmq.PULL)
        try:
            self._connect()
            self.addresses = keys.addresses(name)  # Now that the flowgraph runs, all its sockets exist.
            if self.addresses.reports:
                self.report_socket.connect(self.addresses.reports)
            self._check_pace()
            self._warm_up()
        except (ValueError, RunError, zmq.ZMQError) as error:
            self.close()
            raise InputError(
                f"radio: the flowgraph of {name} at {self.addresses.stream} cannot be used: {self.failure or error}"
            ) from error

    def _connect(self) -> None:
        self.burst_socket.sndhwm = 0  # A whole burst may queue, since it is in memory anyway.
        self.burst_socket.sndtimeo = round(1000 * PATIENCE)
        self.burst_socket.bind(self.addresses.bursts)
        self.stream_socket.connect(self.addresses.stream)
        if not self.start_streaming(STARTUP):
            raise ValueError("no samples with an rx_time tag come; start it, with a source that has hardware time")
        if not self.burst_socket.poll(round(1000 * STARTUP), zmq.POLLOUT):
            raise ValueError(f"nothing takes its bursts; connect a ZeroMQ PULL source to {self.addresses.bursts}")

    def _check_pace(self) -> None:
        """Interleaved samples do not say of how many antennas they are. Only their number per second does."""
        for _ in range(PACE_ATTEMPTS):  # A busy host, or samples that had queued up, can upset one measurement.
            first = self.anchor
            time.sleep(PACE_SECONDS)
            latest = self.anchor
            if latest is first:
                pace = 0.0
                continue
            pace = latest.rate_since(first) / self.rate
            if abs(pace - 1) < PACE_TOLERANCE:
                self.first_anchor = latest
                return
        raise ValueError(
            f"its stream has the samples of {pace * self.antennas:.1f} antennas at ofdm.sample_rate {self.rate:g}, "
            f"and the node has {self.antennas}; give the flowgraph the scenario's antennas and sample rate"
        )

    def _warm_up(self) -> None:
        """The USRP Sink opens an untimed burst as it starts. A silent one ends that."""
        silence = np.zeros(256, np.complex64)
        self.write(self.now() + round(2 * UNREPORTED_TRANSIT * self.rate), iter([(silence, True)]))
        self.flush()

    def next_piece(self) -> Piece | None:
        if not self.pieces and self.stream_socket.poll(POLL_MS):
            message = tagged_stream.unpack(self.stream_socket.recv())
            self.pieces.extend(self.timeline.pieces_of(message))
        return self.pieces.popleft() if self.pieces else None

    def write(self, start: int, pieces: Iterator[tuple[np.ndarray, bool]]) -> None:
        samples = np.concatenate([piece for piece, _ in pieces])
        transit = round(self.rate * (TRANSIT if self.addresses.reports else UNREPORTED_TRANSIT))
        self.spare_samples = start - transit - self.now()
        if self.spare_samples <= 0:
            self.report_late()
            return
        while self.report_socket.poll(0):  # These are of earlier bursts.
            self.report_socket.recv()
        for first in range(0, len(samples), MESSAGE_SAMPLES):
            message = self._message_of(samples, first, start)
            try:
                self.burst_socket.send(tagged_stream.pack(message), copy=False)
            except zmq.Again:
                self.spoiled = "the flowgraph takes no samples"
                return
            self.sent_samples += len(message.samples)
            if self.now() + transit > start + first:
                self.report_late()  # The rest still goes, since the sink waits for the burst's end.
        self.burst = range(start, start + len(samples))

    def _message_of(self, burst: np.ndarray, first: int, start: int) -> Message:
        """The message that begins at sample ``first`` of a burst, with the tags that the USRP Sink reads."""
        samples = burst[first : first + MESSAGE_SAMPLES]
        offset = self.sent_samples
        tags = []
        if first == 0:
            tags.append(Tag(offset, "tx_sob", True))
            tags.append(Tag(offset, "tx_time", self.timeline.seconds_of(start)))
        if first + len(samples) == len(burst):
            tags.append(Tag(offset + len(samples) - 1, "tx_eob", True))
        return Message(offset, tags, samples)

    def flush(self) -> Status:
        if self.burst is not None:
            self.sleep_until(self.burst.stop)
            if self.addresses.reports:
                self._await_report(self.burst)
            self.burst = None
        return super().flush()

    def _await_report(self, burst: range) -> None:
        """Wait until the sink says that the burst has left, or what went wrong with it."""
        deadline = time.monotonic() + REPORT_DELAY
        while self.report_socket.poll(max(0, round(1000 * (deadline - time.monotonic())))):
            events = self._next_events(burst)
            troubles = [reports.TROUBLES[event] for event in events if event in reports.TROUBLES]
            if reports.LATE in events:
                self.report_late()
                return
            if troubles:
                self.spoiled = f"the radio reported {troubles[0]}"
                return
            if reports.SENT in events:
                return
        self.counts["unconfirmed bursts"] += 1

    def _next_events(self, burst: range) -> list[str]:
        """Those of the next report, unless it is from before the burst."""
        try:
            report = reports.unpack(self.report_socket.recv())
            if report.seconds and self.timeline.time_of(report.seconds) < burst.start:
                return []
        except (ValueError, TypeError):
            self.counts["unreadable reports"] += 1
            return []
        return report.events

    def describe(self) -> dict[str, str]:
        return {
            "bursts to": self.addresses.bursts,
            "stream from": self.addresses.stream,
            "reports from": self.addresses.reports or "nowhere",
        }

    def close(self) -> None:
        self.stop_streaming()
        self.context.destroy(linger=0)
