"""A child process that exchanges lines of JSON with its parent, and ends when its parent does.

Pools like loky's do not serve here: they pickle, fail all jobs when one worker crashes, and start each worker afresh
where nodes must fork from a process that has read the data.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Mapping
from typing import IO, Any

PATIENCE = 5.0
"""Seconds that a child gets to end by itself."""
TICK = 0.1
ENVIRONMENT = {
    # A process that forks must have no threads of its own, and must not have touched CUDA.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "PYTHONUNBUFFERED": "1",
}


class Pipes:
    """One end of a pair of pipes. Sending never blocks, so the two ends cannot deadlock however much they say."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self.outgoing = outgoing
        os.set_blocking(outgoing, False)
        self.unsent = bytearray()
        self.lines: deque[bytes] = deque()
        self.partial_line = b""

    def send(self, message: dict[str, Any]) -> None:
        """Queue a message. What the pipe has no room for leaves in later calls of `flush` or `receive`."""
        self.unsent += json.dumps(message).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        if self.unsent:
            with contextlib.suppress(BlockingIOError, BrokenPipeError):  # `receive` reports a closed pipe.
                del self.unsent[: os.write(self.outgoing, self.unsent)]

    def receive(self, timeout: float) -> dict[str, Any] | None:
        """The next message, if it is complete. Raises `EOFError` after the last, if the other end is closed."""
        self.flush()
        poller = select.poll()
        poller.register(self.incoming, select.POLLIN)
        if poller.poll(0 if self.lines else 1000 * timeout):
            fresh = os.read(self.incoming, 2**16)
            if not fresh and not self.lines:
                raise EOFError
            *complete, self.partial_line = (self.partial_line + fresh).split(b"\n")
            self.lines += complete
        return json.loads(self.lines.popleft()) if self.lines else None

    def wait(self) -> dict[str, Any]:
        """The next message, however long it takes."""
        while (message := self.receive(TICK)) is None:
            pass
        return message


class Child(Pipes):
    """Runs a module of airfed, deaf to the terminal's Ctrl-C and blind to the current folder's files."""

    def __init__(self, module: str, log: IO[bytes] | None = None, environment: Mapping[str, str] = {}) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={**os.environ, **ENVIRONMENT, **environment},
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        super().__init__(self.process.stdout.fileno(), self.process.stdin.fileno())

    def stop(self) -> None:
        """Close its input, which asks it to end, and then make sure that it and its own children have."""
        assert self.process.stdin
        try:
            self.unsent.clear()
            self.process.stdin.close()
            for _ in range(round(PATIENCE / TICK)):  # Counted in ticks, so that a pause does not use it up.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(TICK)
                    break
        finally:
            if self.process.returncode != 0:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def close(self) -> None:
        """Call it after `stop`, once no thread waits for a message."""
        assert self.process.stdout
        self.process.stdout.close()


class Parent(Pipes):
    """The child's end. It takes over the standard streams, so that users' code can neither read nor write the pipes."""

    def __init__(self) -> None:
        super().__init__(os.dup(0), os.dup(1))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def wait_for_end(self) -> None:
        """Return once the parent has closed its end or died. It takes no message."""
        poller = select.poll()
        poller.register(self.incoming, select.POLLHUP)
        poller.poll()

    def close(self) -> None:
        os.close(self.incoming)
        os.close(self.outgoing)


def import_path() -> list[str]:
    """What a child needs in order to import the same modules as this process."""
    return [os.path.abspath(entry) for entry in sys.path]


def extend_import_path(path: list[str]) -> None:
    sys.path += [entry for entry in path if entry not in sys.path]
