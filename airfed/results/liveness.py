"""Whether the process that writes a folder is still alive. It is found out without taking the folder's lock."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import msgspec

PROCESS_FILE = ".process"
STATE_FIELD = 0
START_FIELD = 19
"""In ``/proc/PID/stat``, after the program's name."""


class _Process(msgspec.Struct):
    place: str
    """The host and namespace in which its number holds, and its user, since a host may hide it from others."""
    pid: int
    started: str | None
    """It tells the process from a later one with the same number."""


@contextlib.contextmanager
def announced(folder: Path) -> Iterator[None]:
    """Name this process as the folder's writer. Only if it is killed does the name stay."""
    path = folder / PROCESS_FILE
    pid = os.getpid()
    try:
        path.write_bytes(msgspec.json.encode(_Process(_place(), pid, _start_of(pid))))
        yield
    finally:
        path.unlink(missing_ok=True)


def is_claimed(folder: Path) -> bool:
    """Whether a process has begun to write the folder, and has not ended in good order."""
    return (folder / PROCESS_FILE).exists()


def was_killed(folder: Path) -> bool:
    """Of a process of another host, container or user, that cannot be told."""
    try:
        process = msgspec.json.decode((folder / PROCESS_FILE).read_bytes(), type=_Process)
    except (FileNotFoundError, msgspec.DecodeError):
        return False
    return process.place == _place() and process.started != _start_of(process.pid)


def _place() -> str:
    namespace = Path("/proc/self/ns/pid").resolve().name
    return f"{socket.gethostname()} {namespace} {os.getuid()}"


def _start_of(pid: int) -> str | None:
    """In ticks since the boot, which no change of the wall clock moves. None if the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[STATE_FIELD] == "Z" else fields[START_FIELD]
