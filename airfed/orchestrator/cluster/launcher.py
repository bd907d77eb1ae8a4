"""Starting and ending the nodes on this machine."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from airfed.core.errors import InputError, RunError

RESTARTS = 5
"""How often a local device process is started again after it has died."""
FILES_PER_PROCESS = 3
"""The connections that the orchestrator holds for each process."""
SPARE_FILES = 256
TICK = 0.1
ENVIRONMENT = {
    # A process that forks must have no threads of its own, and must not have touched CUDA.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "PYTHONUNBUFFERED": "1",
}


def python(module: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run a module of airfed with pipes, deaf to the terminal's Ctrl-C and blind to the current folder's files."""
    command, pipe = [sys.executable, "-P", "-m", module], subprocess.PIPE
    return subprocess.Popen(
        command, 0, stdin=pipe, stdout=pipe, env=os.environ | ENVIRONMENT, start_new_session=True, **options
    )


def stop(process: subprocess.Popen[bytes], patience: float) -> None:
    """Close a process's input, which asks it to end, and then make sure that it and its children have."""
    assert process.stdin and process.stdout
    try:
        process.stdin.close()
        for _ in range(round(patience / TICK)):  # Counted in ticks, so that a pause does not use it up.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(TICK)
                break
    finally:
        if process.returncode != 0:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


@contextlib.contextmanager
def room_for(processes: int) -> Iterator[None]:
    """Allow enough open files for the processes' connections. Without them, the last would wait for ever."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = FILES_PER_PROCESS * processes + SPARE_FILES
    if needed <= soft or soft == resource.RLIM_INFINITY:
        yield
        return
    if needed > hard and hard != resource.RLIM_INFINITY:
        raise InputError(
            f"processes: {processes} need {needed} open files, and the limit is {hard}; lower it or raise ulimit -n"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


class Exit(NamedTuple):
    """The end of a local process."""

    name: str
    """Its first node."""
    status: int

    @property
    def reason(self) -> str:
        if self.status < 0:
            return f"its process was ended by signal {-self.status}"
        return f"its process exited with status {self.status}"


class Launcher:
    """The orchestrator's handle on the fork server. It never blocks on a pipe, so the two cannot deadlock."""

    def __init__(self, part: dict[str, object], logs: Path, sockets: str) -> None:
        self.logs = logs
        self.log = logs.parent / ".launcher.log"
        with self.log.open("wb") as log:
            self.process = python("airfed.nodes.transport.spawner", stderr=log)
        assert self.process.stdin and self.process.stdout
        self.commands = self.process.stdin.fileno()
        self.notices = self.process.stdout.fileno()
        os.set_blocking(self.commands, False)
        self.unsent = bytearray()
        self.unread = b""
        self.started: dict[str, dict[str, Any]] = {}
        """The command that started each process, by its first node."""
        self.restarts = Counter[str]()
        self._send({"part": part, "path": [os.path.abspath(entry) for entry in sys.path], "sockets": sockets})

    def start(self, names: list[str], **host: Any) -> None:
        self.started[names[0]] = {"names": names, "logs": str(self.logs), **host}
        self._send(self.started[names[0]])

    def restart(self, name: str) -> bool:
        """Start a process again, unless it has died too often."""
        if self.restarts[name] >= RESTARTS:
            return False
        self.restarts[name] += 1
        self._send(self.started[name])
        return True

    def _send(self, message: dict[str, Any]) -> None:
        self.unsent += json.dumps(message).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        """Write what the pipe has room for. Call it again and again."""
        if self.unsent:
            with contextlib.suppress(BlockingIOError, BrokenPipeError):  # `ended` tells why a pipe is broken.
                del self.unsent[: os.write(self.commands, self.unsent)]

    def ended(self) -> list[Exit]:
        """The processes that have ended. Call it when `notices` can be read."""
        if not (fresh := os.read(self.notices, 2**16)):
            raise RunError(f"the process that starts the nodes has died. {self.log.read_text()[-2000:]}".strip())
        *lines, self.unread = (self.unread + fresh).split(b"\n")
        return [Exit(**json.loads(line)) for line in lines]

    def close(self) -> None:
        assert self.process.stdout
        self.process.stdout.close()  # Frees a fork server that waits to write a notice.
        stop(self.process, patience=5)
        if not self.log.stat().st_size:
            self.log.unlink()
