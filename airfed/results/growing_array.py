"""An ``.npy`` file that gains a row in each round, and can be loaded at any moment."""

import io
import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from airfed.core.errors import InputError

FLOAT32 = np.dtype("<f4")
FLOAT64 = np.dtype("<f8")


def as_npy(values: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


class GrowingArray:
    def __init__(self, path: Path, row_shape: tuple[int, ...], rows: int, dtype: np.dtype = FLOAT32) -> None:
        """Start the file, or go on after its first ``rows``."""
        path.touch()
        self.dtype = dtype
        self.part_bytes = dtype.itemsize * math.prod(row_shape[1:])
        self.row_bytes = dtype.itemsize * math.prod(row_shape)
        # NumPy pads the header so that the first axis can grow in place.
        header = io.BytesIO()
        described = {"descr": dtype.str, "fortran_order": False, "shape": (0, *row_shape)}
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
        self._write(row, self._end_of(self.rows))
        self._count(self.rows + 1)

    def append_parts(self, parts: Mapping[int, ArrayLike]) -> None:
        """A row from some entries of its first axis. The others are zeros, which most file systems do not store."""
        self.file.truncate(self._end_of(self.rows + 1))
        for index, part in parts.items():
            self._write(part, self._end_of(self.rows) + index * self.part_bytes)
        self._count(self.rows + 1)

    def _write(self, values: ArrayLike, start: int) -> None:
        remaining = np.ascontiguousarray(values, self.dtype).data.cast("B")
        end = start + len(remaining)
        while remaining:  # A disk that fills up takes only a part, and refuses the next call.
            remaining = remaining[os.pwrite(self.file.fileno(), remaining, end - len(remaining)) :]

    def _end_of(self, rows: int) -> int:
        return self.header_bytes + rows * self.row_bytes

    def _count(self, rows: int) -> None:
        self.rows = rows
        header = b"%b(%d,%b" % (self.before_count, rows, self.after_count)
        os.pwrite(self.file.fileno(), header[: self.header_bytes - 1] + b"\n", 0)
