"""Using several cores without changing any result."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
MOST_THREADS = 8


def cores() -> int:
    """How many this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_order(jobs: Iterable[Callable[[], T]], parallel: bool) -> Iterator[T]:
    """The jobs' results. Each job runs on a single thread, and only a few are taken ahead of the reader."""
    threads = min(cores(), MOST_THREADS)
    if not parallel or threads == 1:
        yield from (job() for job in jobs)
        return
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        running: deque[Future[T]] = deque()
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
