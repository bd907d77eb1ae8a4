"""Settings that hold for a whole process. airfed sets them in its own, and only borrows its caller's."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from airfed.core import global_rng

M_TRIM_THRESHOLD = -1
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3


def take_over() -> None:
    """Compute on one thread, so that results do not depend on the machine's cores, and keep freed memory.

    The allocator's settings cannot be read, and so not restored. Call it only in a process that is airfed's own.
    """
    torch.set_num_threads(1)
    if platform.libc_ver()[0] == "glibc":
        # By default each large array is mapped anew, and faulting its pages in costs more than the arithmetic.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**28)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TOP_PAD, 2**26)  # Otherwise a thread gives back each of its 64 MB heaps once that is empty.


@dataclass
class _Found:
    """The process as a borrower found it."""

    threads: int
    generators: global_rng.Snapshot


_loans: list[_Found] = []
"""One for each borrower at work. Runs in several threads overlap, and only the first saw the caller's settings."""


@contextmanager
def borrowed() -> Iterator[None]:
    """Compute on one thread as a node would, and leave the thread count and global generators as they were."""
    with global_rng.LOCK:
        threads = torch.get_num_threads()
        _loans.append(_loans[0] if _loans else _Found(threads, global_rng.Snapshot()))
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with global_rng.LOCK:
            found = _loans.pop()
            if not _loans:
                found.generators.restore()
                threads = found.threads
            torch.set_num_threads(threads)
