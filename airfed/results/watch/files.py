"""Reading files while a run writes them, with a bound on the work of each look."""

import csv
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import IO, Generic, TypeVar

import numpy as np
from numpy.lib import format as npy

MOST_BYTES = 2**19
"""Of a growing file, in one look."""

Content = TypeVar("Content")


class ReplacedError(Exception):
    """What was read of a file is no longer in it."""


class Tail:
    """A CSV file that gains rows. Each is given once, when its line is whole."""

    def __init__(self, path: Path, last_may_change: bool) -> None:
        self.path = path
        self.last_may_change = last_may_change
        """Then the last row is not given until another follows it."""
        self.header: list[str] = []
        self.last: list[str] = []
        """The row that is held back."""
        self.behind = False
        self.header_line = b""
        self.given_line = b""
        """The latest. While it and the header are in their places, the file is taken to be the same."""
        self.offset = 0

    def new_rows(self) -> list[list[str]]:
        """Raises `ReplacedError` if the file has been cut back or begun anew."""
        with self.path.open("rb") as file:
            self._check_header(file.readline())
            file.seek(self.offset - len(self.given_line))
            if file.read(len(self.given_line)) != self.given_line:
                raise ReplacedError
            chunk = file.read(MOST_BYTES) + file.readline()
        self.behind = len(chunk) > MOST_BYTES
        lines = io.BytesIO(chunk).readlines()
        if lines and not lines[-1].endswith(b"\n"):
            lines.pop()
        if lines and self.last_may_change:
            self.last = next(iter(self._rows([lines.pop()])), [])
        if lines:
            self.given_line = lines[-1]
            self.offset += sum(map(len, lines))
        return self._rows(lines)

    def _check_header(self, line: bytes) -> None:
        if not self.header_line:
            self.header_line = line
            self.header = next(csv.reader([line.decode("utf-8-sig")]))
            self.offset = len(line)
        if line != self.header_line:
            raise ReplacedError

    def _rows(self, lines: list[bytes]) -> list[list[str]]:
        text = io.StringIO(b"".join(lines).decode(errors="replace"), newline="")
        return [row for row in csv.reader(text) if len(row) == len(self.header)]


class Cached(Generic[Content]):
    """A file that is replaced as a whole, and is read again only then."""

    def __init__(self, path: Path, read: Callable[[Path], Content]) -> None:
        self.path = path
        self.read = read
        self.stamp: tuple[int, ...] = ()

    def content(self) -> Content:
        status = self.path.stat()
        stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
        if stamp != self.stamp:
            self.latest = self.read(self.path)
            self.stamp = stamp
        return self.latest


def rows_in(path: Path) -> int:
    """Of a `GrowingArray`."""
    with path.open("rb") as file:
        return _header(file)[0][0]


def last_rows(path: Path, rounds: int, count: int) -> np.ndarray:
    """Of a `GrowingArray`, up to ``count`` that end with a round. Mapping it would crash if a run cut it back."""
    with path.open("rb") as file:
        (_, *row_shape), dtype = _header(file)
        size = math.prod(row_shape)
        first = max(0, rounds - count)
        values = np.fromfile(file, dtype, (rounds - first) * size, offset=first * size * dtype.itemsize)
    return values.reshape(rounds - first, *row_shape)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_1_0(file)
    return shape, dtype
