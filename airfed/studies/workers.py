"""Running many scenarios side by side on this machine's cores.

Each runs in-process in a worker, so that one that crashes takes no other with it.
"""

import os
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

from airfed.core import child_process, process
from airfed.core.errors import InputError, RunError
from airfed.orchestrator import running

NOT_RUN = "not run"
"""The error of a job that the sweep did not get to."""


class Job(NamedTuple):
    """A run to make or resume."""

    keys: dict[str, Any]
    folder: str


class Done(NamedTuple):
    job: Job
    error: str
    """Empty if it finished."""


class WorkerPool:
    """Starts a worker whenever none is idle. Several threads may use it at once."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[child_process.Child] = []
        self.started: list[child_process.Child] = []
        self.stopped = False
        """From then on `started` does not change, so that `stop` misses no worker."""

    def run(self, job: Job) -> Done:
        with self.lock:
            if self.stopped:
                return Done(job, NOT_RUN)
            worker = self.idle.pop() if self.idle else self._start_worker()
            worker.send({"keys": job.keys, "folder": job.folder, "import_path": child_process.import_path()})
        try:
            error = worker.wait()["error"]
        except EOFError:
            status = worker.process.wait()
            self._discard(worker)
            return Done(job, f"its process died with status {status}")
        with self.lock:
            self.idle.append(worker)
        return Done(job, error)

    def _start_worker(self) -> child_process.Child:
        worker = child_process.Child("airfed.studies.workers")
        self.started.append(worker)
        return worker

    def _discard(self, dead: child_process.Child) -> None:
        """Close its pipes now, or a sweep with many crashes would run out of open files."""
        with self.lock:
            if self.stopped:
                return
            self.started.remove(dead)
        dead.stop()
        dead.close()

    def stop(self) -> None:
        """End the workers, which makes every call of `run` return."""
        with self.lock:
            self.stopped = True
        for worker in self.started:
            worker.stop()

    def close(self) -> None:
        for worker in self.started:
            worker.close()


def run_here(jobs: list[Job], workers: int) -> Iterator[Done]:
    """The jobs, as they end."""
    pool = WorkerPool()
    threads = ThreadPoolExecutor(workers)
    try:
        futures = [threads.submit(pool.run, job) for job in jobs]
        for future in as_completed(futures):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.stop()
        threads.shutdown()
        pool.close()


def _serve() -> None:
    parent = child_process.Parent()
    process.take_over()
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    while True:
        try:
            message = parent.wait()
        except EOFError:
            return
        child_process.extend_import_path(message["import_path"])
        parent.send({"error": _error_of(Job(message["keys"], message["folder"]))})


def _end_with(parent: child_process.Parent) -> None:
    parent.wait_for_end()
    os._exit(0)  # The sweep has ended or died. A run that is cut short here can be resumed.


def _error_of(job: Job) -> str:
    try:
        running.run(job.keys, out=job.folder, in_process=True, resume=True, report=False)
    except (InputError, RunError) as failure:
        return str(failure)
    except Exception as failure:
        traceback.print_exc()
        return f"{type(failure).__name__}: {failure}"
    return ""


if __name__ == "__main__":
    _serve()
