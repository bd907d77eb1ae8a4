"""The fork server. It imports torch and reads the data once, and each local node is a copy of it.

It takes JSON lines on standard input, first what to preload and then one for each process to start, and writes a line
for each that ends. When its input closes, because the orchestrator has finished or died, it ends them all.
"""

import gc
import json
import os
import select
import shutil
import signal
import sys
import time
import traceback
from collections import deque
from pathlib import Path
from typing import Any, NoReturn

from airfed.core.errors import InputError, RunError
from airfed.nodes import roles
from airfed.nodes.config import StationConfig
from airfed.nodes.transport.host import Host

GRACE = 2.0
"""Seconds that nodes get to close their radios before they are killed."""
TICK = 0.005


class Commands:
    """The lines of a pipe. A line may be larger than the pipe, and its writer may be paused half way."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.lines: deque[bytes] = deque()
        self.partial = b""

    def take(self, timeout: float) -> dict[str, Any] | None:
        """The next command, if it is complete. Raises `EOFError` once the pipe is closed."""
        if select.select([self.descriptor], [], [], 0 if self.lines else timeout)[0]:
            fresh = os.read(self.descriptor, 2**16)
            if not fresh:
                raise EOFError
            *complete, self.partial = (self.partial + fresh).split(b"\n")
            self.lines += complete
        return json.loads(self.lines.popleft()) if self.lines else None


def main() -> None:
    commands = Commands(os.dup(0))
    notices = os.dup(1)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    settings = None
    while settings is None:
        settings = commands.take(timeout=1)
    children: dict[int, str] = {}
    """The first node of each process."""
    try:
        sys.path += [entry for entry in settings["path"] if entry not in sys.path]
        roles.tune_process()
        part = StationConfig.model_validate(settings["part"])
        part.task.preload()
        if part.compute == "cpu":  # A library may start CUDA as it is imported, and CUDA does not survive a fork.
            part.scheme.preload()
        gc.freeze()  # Otherwise each child's collector would write to, and so copy, every shared page.
        while True:
            if command := commands.take(timeout=0.02):
                if not (pid := os.fork()):
                    os.close(commands.descriptor)
                    os.close(notices)
                    _become(**command)
                children[pid] = command["names"][0]
            for name, status in _ended(children).items():
                # A notice is short, and so is written whole or not at all.
                os.write(notices, json.dumps({"name": name, "status": status}).encode() + b"\n")
    except (EOFError, BrokenPipeError):
        pass
    finally:
        _end(children)
        shutil.rmtree(settings["sockets"], ignore_errors=True)
    os._exit(0)


def _ended(children: dict[int, str]) -> dict[str, int]:
    """Take out the processes that have ended, and give the exit status of each."""
    ended = {}
    while children:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            break
        if pid in children:
            ended[children.pop(pid)] = os.waitstatus_to_exitcode(status)
    return ended


def _end(children: dict[int, str]) -> None:
    for stop in (signal.SIGTERM, signal.SIGKILL):
        for pid in children:
            os.kill(pid, stop)
        for _ in range(round(GRACE / TICK)):  # Counted in ticks, so that a pause does not use it up.
            _ended(children)
            if not children:
                return
            time.sleep(TICK)


def _become(names: list[str], logs: str, keys: str | None, **host: Any) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        log = os.open(roles.start_logs(Path(logs), names, f"pid {os.getpid()}"), os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        Host(keys=Path(keys) if keys else None, **host).serve()
        status = 0
    except (InputError, RunError) as error:
        print(error)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


if __name__ == "__main__":
    main()
