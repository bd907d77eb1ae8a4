"""Starting and ending the nodes on this machine."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from airfed.phy.errors import RunError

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
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(patience)
    finally:
        if process.returncode != 0:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


class Launcher:
    """The orchestrator's handle on the fork server."""

    def __init__(self, part: dict[str, object], logs: Path, sockets: str) -> None:
        self.logs, self.log = logs, logs.parent / ".launcher.log"
        with self.log.open("wb") as log:
            self.process = python("airfed.nodes.transport.spawner", stderr=log)
        assert self.process.stdin and self.process.stdout
        self.commands, self.descriptor, self.unread = self.process.stdin, self.process.stdout.fileno(), b""
        self.names: dict[int, list[str]] = {}
        self._send({"part": part, "path": [os.path.abspath(entry) for entry in sys.path], "sockets": sockets})

    def _send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(BrokenPipeError):  # `ended` tells why.
            self.commands.write(json.dumps(message).encode() + b"\n")

    def start(self, names: list[str], **host: Any) -> None:
        self._send({"names": names, "logs": str(self.logs), **host})

    def ended(self) -> Iterator[tuple[list[str], int]]:
        """The nodes and exit status of each process that has ended. Call it when `descriptor` can be read."""
        if not (fresh := os.read(self.descriptor, 2**16)):
            raise RunError(f"the process that starts the nodes has died. {self.log.read_text()[-2000:]}".strip())
        *lines, self.unread = (self.unread + fresh).split(b"\n")
        for notice in map(json.loads, lines):
            if "names" in notice:
                self.names[notice["pid"]] = notice["names"]
            else:
                yield self.names.pop(notice["pid"]), notice["status"]

    def close(self) -> None:
        stop(self.process, patience=5)
        if not self.log.stat().st_size:
            self.log.unlink()
