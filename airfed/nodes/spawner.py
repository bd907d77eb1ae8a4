"""The fork server. It imports torch and reads the data once, and each local node is a copy of it.

Its parent first says what to preload, and then names each process to start. It reports each that ends. When the parent
has finished or died, it ends them all.
"""

import gc
import os
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from airfed.core import child_process, process
from airfed.core.access import UNRESTRICTED
from airfed.core.errors import InputError, RunError
from airfed.nodes import roles
from airfed.nodes.config import StationConfig
from airfed.nodes.host import Host
from airfed.phy import resampling

GRACE = 2.0
"""Seconds that nodes get to close their radios before they are killed."""
TICK = 0.005


class Preload(msgspec.Struct):
    """The first message."""

    keys: dict[str, Any]
    """Those of a `StationConfig`."""
    import_path: list[str]
    sockets: str
    """A folder to remove at the end, in case the parent cannot."""


class Start(msgspec.Struct):
    """A process to start. From `role` on, the fields are the arguments of its `Host`."""

    names: list[str]
    logs: str
    role: str
    devices: list[int]
    address: str
    keys: str | None
    data_address: str | None
    recordings: str


class Exit(msgspec.Struct):
    """The end of a process."""

    name: str
    """Its first node."""
    status: int

    @property
    def reason(self) -> str:
        if self.status < 0:
            return f"its process was ended by signal {-self.status}"
        return f"its process exited with status {self.status}"


def main() -> None:
    parent = child_process.Parent()
    preload = Preload(**parent.wait())
    children: dict[int, str] = {}
    """The first node of each process."""
    try:
        _load(preload)
        while True:
            if message := parent.receive(timeout=0.02):
                start = Start(**message)
                pid = os.fork()
                if pid == 0:
                    parent.close()
                    _become(start)
                children[pid] = start.names[0]
            for ended in _ended(children):
                parent.send(msgspec.structs.asdict(ended))
    except EOFError:
        pass
    finally:
        _end(children)
        shutil.rmtree(preload.sockets, ignore_errors=True)
    os._exit(0)


def _load(preload: Preload) -> None:
    child_process.extend_import_path(preload.import_path)
    process.take_over()
    config = StationConfig.model_validate(preload.keys)
    config.task.preload()
    if config.compute == "cpu":  # A library may start CUDA as it is imported, and CUDA does not survive a fork.
        config.scheme.preload()
    if config.csi == "estimated":  # Devices then resample their bursts.
        resampling.preload()
    gc.freeze()  # Otherwise each child's collector would write to, and so copy, every shared page.


def _ended(children: dict[int, str]) -> list[Exit]:
    """Take out the processes that have ended."""
    ended = []
    while children:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            break
        if pid in children:
            ended.append(Exit(children.pop(pid), os.waitstatus_to_exitcode(status)))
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


def _become(start: Start) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        path = roles.start_logs(Path(start.logs), start.names, f"pid {os.getpid()}")
        log = os.open(path, os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        keys = Path(start.keys) if start.keys else None
        Host(start.role, start.address, start.devices, UNRESTRICTED, keys, start.data_address, start.recordings).serve()
        status = 0
    except (InputError, RunError) as error:
        print(error)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


if __name__ == "__main__":
    main()
