"""Running many scenarios side by side, on this machine's cores or on a Dask cluster.

Each runs in-process in a worker of its own, which takes JSON lines, so that one that crashes takes no other with it.
"""

import json
import os
import queue
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

from airfed.core.errors import InputError, RunError
from airfed.core.threads import cores
from airfed.orchestrator import running
from airfed.orchestrator.cluster import launcher

Job = tuple[dict[str, Any], str]
"""A scenario's keys and its result folder."""


class Worker:
    def __init__(self) -> None:
        self.process = launcher.python("airfed.studies.workers")

    def run(self, job: Job) -> str:
        """Run or resume a job, and give its error, if any."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError, ValueError):
            path = [os.path.abspath(entry) for entry in sys.path]
            unsent = json.dumps([*job, path]).encode() + b"\n"
            while unsent:  # A pause cuts short a write that is larger than the pipe.
                unsent = unsent[self.process.stdin.write(unsent) :]
            return json.loads(self.process.stdout.readline())
        return f"its process died with status {self.process.wait()}"


_idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
_started: list[Worker] = []


def execute(job: Job) -> str:
    """Run a job on a worker of this process. Dask calls this too: its own workers cannot fork, but can start these."""
    try:
        worker = _idle.get_nowait()
    except queue.Empty:
        _started.append(worker := Worker())
    error = worker.run(job)
    if worker.process.poll() is None:
        _idle.put(worker)
    return error


def run_all(jobs: list[Job], scheduler: str | None = None, workers: int | None = None) -> Iterator[tuple[int, str]]:
    """Each job's index and error, as the jobs end."""
    if scheduler:
        yield from _on_cluster(jobs, scheduler)
        return
    pool = ThreadPoolExecutor(workers or cores())
    try:
        futures = {pool.submit(execute, job): index for index, job in enumerate(jobs)}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        while _started:
            launcher.stop(_started.pop().process, patience=5)
        pool.shutdown()
        while not _idle.empty():
            _idle.get()


def _on_cluster(jobs: list[Job], scheduler: str) -> Iterator[tuple[int, str]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask; install airfed with its cluster extra") from error
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        futures = {client.submit(execute, job, pure=False): index for index, job in enumerate(jobs)}
        for future in distributed.as_completed(futures):
            yield futures[future], future.result() if future.status == "finished" else f"Dask: {future.exception()}"


def _serve() -> None:
    answers, jobs = os.fdopen(os.dup(1), "w", 1), queue.SimpleQueue[str]()
    os.dup2(2, 1)

    def read() -> None:
        for line in sys.stdin:
            jobs.put(line)
        os._exit(0)  # The sweep has ended or died. A run that is cut short here can be resumed.

    threading.Thread(target=read, daemon=True).start()
    while True:
        keys, folder, path = json.loads(jobs.get())
        sys.path += [entry for entry in path if entry not in sys.path]
        error = ""
        try:
            running.run(keys, out=folder, in_process=True, resume=True, report=False)
        except (InputError, RunError) as failure:
            error = str(failure)
        except Exception as failure:
            traceback.print_exc()
            error = f"{type(failure).__name__}: {failure}"
        print(json.dumps(error), file=answers)


if __name__ == "__main__":
    _serve()
