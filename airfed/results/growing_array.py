"""An ``.npy`` file that gains a row in each round, and can be loaded at any moment."""

import io
import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from airfed.core.errors import InputError

FLOAT32 = np.dtype("<f4")


class GrowingArray:
    def __init__(self, path: Path, row_shape: tuple[int, ...], rows: int) -> None:
        """Start the file, or go on after its first ``rows``."""
        path.touch()
        self.row_bytes = FLOAT32.itemsize * math.prod(row_shape)
        # NumPy pads the header so that the first axis can grow in place.
        header = io.BytesIO()
        described = {"descr": FLOAT32.str, "fortran_order": False, "shape": (0, *row_shape)}
        np.lib.format.write_array_header_1_0(header, described)
        self.before_count, _, self.after_count = header.getvalue().partition(b"(0,")
        self.header_bytes = header.tell()
        if rows and path.stat().st_size < self._end_of(rows):
            raise InputError(f"{path} holds fewer than the {rows} rounds of its run; it has been changed")
        self.file = path.open("r+b")
        self.cut(rows)

    def cut(self, rows: int) -> None:
        self._count(rows)
        self.file.truncate(self._end_of(rows))

    def append(self, row: ArrayLike) -> None:
        remaining = np.ascontiguousarray(row, FLOAT32).data.cast("B")
        end = self._end_of(self.rows + 1)
        while remaining:  # A disk that fills up takes only a part, and refuses the next call.
            remaining = remaining[os.pwrite(self.file.fileno(), remaining, end - len(remaining)) :]
        self._count(self.rows + 1)

    def _end_of(self, rows: int) -> int:
        return self.header_bytes + rows * self.row_bytes

    def _count(self, rows: int) -> None:
        self.rows = rows
        header = b"%b(%d,%b" % (self.before_count, rows, self.after_count)
        os.pwrite(self.file.fileno(), header[: self.header_bytes - 1] + b"\n", 0)
