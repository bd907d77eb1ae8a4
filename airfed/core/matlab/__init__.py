"""MATLAB's and Octave's `.mat` files. A value is read only when it is asked for, and only if it fits in memory.

An `InputError` from here gives the reason and the remedy. The caller puts the key and the file before it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airfed.core.errors import InputError
from airfed.core.matlab import level5
from airfed.core.matlab.value import Value

__all__ = ["Value", "variables"]


@contextmanager
def variables(path: Path) -> Iterator[dict[str, Value]]:
    """A file's variables by name. They can be read until the block ends."""
    with path.open("rb") as file:
        version_and_byte_order = file.read(level5.HEADER_BYTES)[-4:]
    if version_and_byte_order == b"\x00\x01IM":
        yield level5.variables(path)
    elif version_and_byte_order == b"\x00\x02IM":
        import h5py

        from airfed.core.matlab import hdf5

        with h5py.File(path) as file:
            yield hdf5.members(file)
    else:
        raise InputError(
            "it is not a little-endian MATLAB file of version 6, 7 or 7.3; save it again with the option '-v7', "
            "which is not Octave's default"
        )
