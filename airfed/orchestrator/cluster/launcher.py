"""Starting and ending the nodes on this machine."""

import contextlib
import resource
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from airfed.core import child_process
from airfed.core.errors import InputError, RunError
from airfed.nodes import spawner
from airfed.nodes.spawner import Exit, Preload, Start

RESTARTS = 5
"""How often a local device process is started again after it has died."""
FILES_PER_PROCESS = 3
"""The connections that the orchestrator holds for each process."""
SPARE_FILES = 256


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


class Launcher:
    """The orchestrator's handle on the fork server."""

    def __init__(self, station_keys: dict[str, Any], folder: Path, sockets: str, environment: dict[str, str]) -> None:
        self.log = folder / ".launcher.log"
        with self.log.open("wb") as log:
            self.child = child_process.Child(spawner.__name__, log, environment)
        self.started: dict[str, Start] = {}
        """How each process was started, by its first node."""
        self.restarts = Counter[str]()
        self._send(Preload(station_keys, child_process.import_path(), sockets))

    def start(self, process: Start) -> None:
        self.started[process.names[0]] = process
        self._send(process)

    def restart(self, name: str) -> bool:
        """Start a process again, unless it has died too often."""
        if self.restarts[name] >= RESTARTS:
            return False
        self.restarts[name] += 1
        self._send(self.started[name])
        return True

    def _send(self, message: Preload | Start) -> None:
        self.child.send(msgspec.structs.asdict(message))

    def ended(self) -> Iterator[Exit]:
        """The processes that have ended since the last call."""
        try:
            while message := self.child.receive(timeout=0):
                yield Exit(**message)
        except EOFError:
            complaint = self.log.read_text()[-2000:]
            raise RunError(f"the process that starts the nodes has died. {complaint}".strip()) from None

    def close(self) -> None:
        self.child.stop()
        self.child.close()
        if not self.log.stat().st_size:
            self.log.unlink()
