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
from pathlib import Path
from typing import Any, NoReturn

from airfed.nodes import roles
from airfed.nodes.parts import StationPart
from airfed.nodes.transport.host import Host
from airfed.phy.errors import InputError, RunError

GRACE = 2.0
"""Seconds that nodes get to close their radios before they are killed."""


def main() -> None:
    commands, notices = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    settings = json.loads(commands.readline())
    children: set[int] = set()
    try:
        sys.path += [entry for entry in settings["path"] if entry not in sys.path]
        roles.tune_process()
        part = StationPart.model_validate(settings["part"])
        part.task.preload()
        if part.compute == "cpu":  # A library may start CUDA as it is imported, and CUDA does not survive a fork.
            part.scheme.preload()
        gc.freeze()  # Otherwise each child's collector would write to, and so copy, every shared page.
        while True:
            if select.select([commands], [], [], 0.02)[0]:
                if not (line := commands.readline()):
                    break
                if not (pid := os.fork()):
                    commands.close()
                    notices.close()
                    _become(**json.loads(line))
                children.add(pid)
                notices.write(json.dumps({"pid": pid, "names": json.loads(line)["names"]}).encode() + b"\n")
            for pid, status in _ended(children):
                notices.write(json.dumps({"pid": pid, "status": status}).encode() + b"\n")
    except BrokenPipeError:
        pass
    finally:
        _end(children)
        shutil.rmtree(settings["sockets"], ignore_errors=True)
    os._exit(0)


def _ended(children: set[int]) -> list[tuple[int, int]]:
    ended = []
    while children and (found := os.waitpid(-1, os.WNOHANG))[0]:
        children.discard(found[0])
        ended.append((found[0], os.waitstatus_to_exitcode(found[1])))
    return ended


def _end(children: set[int]) -> None:
    for stop in (signal.SIGTERM, signal.SIGKILL):
        for pid in children:
            os.kill(pid, stop)
        deadline = time.monotonic() + GRACE
        while children and time.monotonic() < deadline:
            _ended(children)
            time.sleep(0.005)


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
