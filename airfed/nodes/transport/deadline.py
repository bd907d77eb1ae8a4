"""Timing a call against a deadline, leaving out any time for which the process was stopped."""

import os
import select
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Timing:
    late: bool = False
    """Known once the timed block has ended."""


class DeadlineTimer:
    """A thread waits in ``select`` for the call's end, with the deadline as its timeout.

    Linux takes up a stopped ``select`` with the time that it had left, so a pause does not count. And the kernel gives
    the verdict, so a call that holds the GIL is timed too. No clock that Python can read does both.
    """

    def __init__(self) -> None:
        reader, writer = os.pipe()
        self.reader = os.fdopen(reader, "rb", 0)
        self.writer = os.fdopen(writer, "wb", 0)
        self.thread = ThreadPoolExecutor(1, initializer=ignore_signals)

    @contextmanager
    def limit(self, seconds: float) -> Iterator[Timing]:
        timing = Timing()
        started = threading.Event()
        expired = self.thread.submit(self._expires, seconds, started)
        started.wait()
        try:
            yield timing
        finally:
            self.writer.write(b"!")
            timing.late = expired.result()
            self.reader.read(1)

    def _expires(self, seconds: float, started: threading.Event) -> bool:
        timeout = min(seconds, threading.TIMEOUT_MAX)
        started.set()
        readable, _, _ = select.select([self.reader], [], [], timeout)
        return not readable

    def close(self) -> None:
        self.writer.close()
        self.thread.shutdown()
        self.reader.close()


def ignore_signals() -> None:
    """Leave signals to the other threads. A handler would end this one's system call, and make it wait for the GIL."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
