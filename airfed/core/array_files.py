"""Files of arrays. Their headers are read first, since a small file may claim, or inflate to, any size.

An `InputError` from here gives the reason and the remedy. The caller puts the key and the file before it.
"""

import gzip
import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from airfed.core.errors import InputError

READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    SyntaxError,
    TypeError,
    RuntimeError,
    MemoryError,
    tokenize.TokenError,
    zlib.error,
    zipfile.BadZipFile,
)
"""What NumPy, zipfile and gzip raise for a damaged file."""
LONGEST_HEADER = 2**14
MOST_INFLATION = 1032
"""The deflate format cannot pack more bytes into one."""


@dataclass(frozen=True)
class Header:
    """What a file says of an array."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.name} ({self.dtype} of shape {list(self.shape)})"


def is_npz(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def npy_header(path: Path) -> Header:
    with path.open("rb") as file:
        return _numpy_header("an array", file, path.stat().st_size)


def npz_names(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return list(_members(archive))


def npz_headers(path: Path, names: Sequence[str], may_hold_text: Sequence[str] = ()) -> list[Header]:
    with zipfile.ZipFile(path) as archive:
        members = _members(archive)
        if missing := [name for name in names if name not in members]:
            raise InputError(f"it lacks {', '.join(missing)}; it has {', '.join(members)}")
        headers = []
        for name in names:
            member = members[name]
            # zipfile inflates the other methods without a limit, even to read a few bytes.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{name} is not packed as NumPy does it; save it with numpy.savez_compressed")
            with archive.open(member) as file:
                headers.append(_numpy_header(name, file, member.file_size, name in may_hold_text))
        return headers


def read_npz(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    """Read arrays whose `npz_headers` have been found acceptable."""
    arrays = []
    with zipfile.ZipFile(path) as archive:
        members = _members(archive)
        for name in names:
            with archive.open(members[name]) as file:
                arrays.append(np.lib.format.read_array(file))
    return arrays


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {member.filename.removesuffix(".npy"): member for member in archive.infolist()}


def _numpy_header(name: str, file: IO[bytes], length: int, may_hold_text: bool = False) -> Header:
    start = io.BytesIO(file.read(LONGEST_HEADER))  # NumPy would read as long a header as the file claims to have.
    if np.lib.format.read_magic(start) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(start)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(start)
    return _checked(Header(name, shape, dtype), length - start.tell(), may_hold_text)


def idx_header(path: Path) -> Header:
    """That of a file in MNIST's format, which may be packed with gzip."""
    length = path.stat().st_size
    with open_unpacked(path) as file:
        shape = _idx_shape(path, file)
    return _checked(Header(path.name, shape, np.dtype(np.uint8)), length * MOST_INFLATION if _is_gzip(path) else length)


def read_idx(path: Path) -> np.ndarray:
    """Read an array whose `idx_header` has been found acceptable, and inflate no more than that."""
    with open_unpacked(path) as file:
        shape = _idx_shape(path, file)
        content = file.read(math.prod(shape))
        if len(content) < math.prod(shape) or file.read(1):
            raise InputError(f"{path.name} does not hold the {list(shape)} bytes that it claims; get a new copy")
    return np.frombuffer(content, np.uint8).reshape(shape)


def open_unpacked(path: Path) -> io.BufferedIOBase:
    """Open an IDX file's contents; any other file is opened as it is."""
    return gzip.open(path) if _is_gzip(path) else path.open("rb")


def _is_gzip(path: Path) -> bool:
    return path.name.endswith("ubyte.gz")


def _idx_shape(path: Path, file: io.BufferedIOBase) -> tuple[int, ...]:
    magic = file.read(4)
    if len(magic) < 4 or magic[:3] != b"\0\0\x08":
        raise InputError(f"{path.name} is not an IDX file of bytes; get a new copy")
    return tuple(int.from_bytes(file.read(4), "big") for _ in range(magic[3]))


def _checked(header: Header, most_bytes: int, may_hold_text: bool = False) -> Header:
    if may_hold_text and header.dtype == object:
        raise InputError(f"{header} is pickled, as pandas keeps text; save it after .astype(str)")
    kinds = "fiubcUS" if may_hold_text else "fiubc"
    if header.dtype.kind not in kinds or min(header.shape, default=1) < 1:
        raise InputError(f"{header} holds no numbers; save a plain numeric array")
    if header.nbytes > most_bytes:
        raise InputError(
            f"it claims {header}, but has room for only {most_bytes:,} bytes; it is cut short or damaged, "
            "so get a new copy"
        )
    return header
