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
    dtype: torch.dtype
    generators: global_rng.Snapshot | None = None


_loans: list[_Found] = []
"""One for each borrower at work. Runs in several threads overlap, and only the first saw the caller's settings."""


@contextmanager
def borrowed(generators: bool = True) -> Iterator[None]:
    """Compute as a node would, on one thread and in single precision, and leave all global settings as they were.

    Saving the global ``generators`` takes a twentieth of a small round, which work that draws from none can spare.
    """
    with global_rng.LOCK:
        threads = torch.get_num_threads()
        found = _loans[0] if _loans else _Found(threads, torch.get_default_dtype())
        if generators and not found.generators:
            found.generators = global_rng.Snapshot()
        _loans.append(found)
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):  # The first also undoes `no_grad`.
            yield
    finally:
        with global_rng.LOCK:
            _loans.pop()
            if not _loans:
                if found.generators:
                    found.generators.restore()
                torch.set_default_dtype(found.dtype)
                threads = found.threads
            torch.set_num_threads(threads)
