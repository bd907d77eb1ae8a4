"""A radio that receives all the time, as a handset does. Its time is what the samples' timestamps say."""

import queue
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from airfed.core.errors import RunError
from airfed.nodes.radios.live import PATIENCE, LiveFrontEnd, LiveRadio
from airfed.phy.setup import Setup
from airfed.phy.window import Window

ANCHOR_SECONDS = 0.25
"""How long the host's clock may stand in for the radio's while samples are behind."""
RATE_TOLERANCE = 0.02
LEAST_RATE_SECONDS = 1.0
"""The host's clock tells a stream's rate only over this long."""


class Piece(NamedTuple):
    time: int
    """Of its first sample."""
    samples: np.ndarray
    """``[antennas, samples]``."""


class Anchor(NamedTuple):
    """A sample's time, and when it reached this process."""

    time: int
    host_seconds: float

    def rate_since(self, earlier: "Anchor") -> float:
        """Samples per second, by the host's clock."""
        return (self.time - earlier.time) / (self.host_seconds - earlier.host_seconds)


class Capture(NamedTuple):
    """The samples that are listened for."""

    start: int
    end: int
    pieces: queue.SimpleQueue[Piece]


class StreamingRadio(LiveRadio):
    """A thread drains the stream, and keeps what is being listened for. Samples lost between windows do no harm."""

    def __init__(self, settings: LiveFrontEnd, name: str, setup: Setup) -> None:
        super().__init__(settings, name, setup)
        self.capture = Capture(0, 0, queue.SimpleQueue())
        self.first_anchor: Anchor | None = None
        self.anchor = Anchor(0, 0.0)
        """Of the recent samples, those that took least long to arrive."""
        self.stream_time = 0
        """Just past the latest sample."""
        self.failure: Exception | None = None
        self.has_time = threading.Event()
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._drain, daemon=True)

    @abstractmethod
    def next_piece(self) -> Piece | None:
        """The next timed samples, or None after a short wait. They need stay valid only until the next call."""

    def start_streaming(self, patience: float) -> bool:
        """Whether samples with advancing timestamps have come within so many seconds."""
        self.thread.start()
        if not self.has_time.wait(patience):
            return False
        first_time = self.stream_time
        self._catch_up()
        self.first_anchor = self.anchor
        return becomes_true(lambda: self.stream_time >= first_time + 0.1 * self.rate, PATIENCE)

    def _catch_up(self) -> None:
        """Samples that had queued up are old, and so is the time that they tell."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            expected = self.now()
            started = time.monotonic()
            time.sleep(0.05)
            if self.stream_time - expected < 1.5 * self.rate * (time.monotonic() - started):
                return

    def stop_streaming(self) -> None:
        self.stopping.set()
        if self.thread.is_alive():
            self.thread.join()

    def _drain(self) -> None:
        try:
            while not self.stopping.is_set():
                if piece := self.next_piece():
                    self._take(piece)
        except Exception as error:
            self.failure = error
            self.has_time.set()  # Whoever waits for the first samples learns of it from `now`.

    def _take(self, piece: Piece) -> None:
        end = piece.time + piece.samples.shape[1]
        capture = self.capture
        if end > capture.start and self.stream_time < capture.end:
            capture.pieces.put(Piece(piece.time, piece.samples.copy()))
        self.stream_time = end
        arrived = time.monotonic()
        age = arrived - self.anchor.host_seconds
        if age > ANCHOR_SECONDS or end > self.anchor.time + age * self.rate:
            self.anchor = Anchor(end, arrived)
        self.has_time.set()

    def now(self) -> int:
        """The time of the sample that is about to arrive, also while this process is behind with reading."""
        if self.failure:
            raise RunError(f"the radio's stream has failed: {self.failure}") from self.failure
        anchor = self.anchor
        return anchor.time + round((time.monotonic() - anchor.host_seconds) * self.rate)

    def sleep_until(self, sample: int) -> None:
        time.sleep(max(0.0, (sample - self.now()) / self.rate))

    def listen(self, window: Window, start: int, count: int) -> None:
        self.capture = Capture(start, start + count, queue.SimpleQueue())
        super().listen(window, start, count)

    def read(self) -> Iterator[Piece]:
        capture = self.capture
        while True:
            before = self.stream_time
            all_are_queued = before >= capture.end
            try:
                yield capture.pieces.get(block=not all_are_queued, timeout=PATIENCE)
            except queue.Empty:
                if all_are_queued or self.stream_time == before:
                    return

    def faults(self) -> list[str]:
        """A radio may claim a rate that it does not have, so its stream is timed by the host's clock."""
        first = self.first_anchor
        assert first
        time.sleep(max(0.0, first.host_seconds + LEAST_RATE_SECONDS + ANCHOR_SECONDS - time.monotonic()))
        latest = self.anchor
        if time.monotonic() - latest.host_seconds > PATIENCE or latest.host_seconds == first.host_seconds:
            return ["its stream has stopped"]
        rate = latest.rate_since(first)
        if abs(rate / self.rate - 1) > RATE_TOLERANCE:
            return [f"its sample rate is {rate:.4g} by the host's clock, and ofdm.sample_rate is {self.rate:.4g}"]
        return []


def becomes_true(condition: Callable[[], bool], seconds: float) -> bool:
    """Wait for something that hardware gives no notice of, for so long at most."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
