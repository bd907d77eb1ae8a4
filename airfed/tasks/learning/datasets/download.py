"""Finding a published data set's files on this machine, and downloading those that are missing."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from airfed.core.errors import InputError

SYSTEM_FOLDER = Path("/usr/share/datasets")
"""Where Debian installs data sets."""
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Download:
    """Where a data set is published."""

    url: str
    """Of the folder, with its final slash."""
    files: dict[str, str]
    """Each file's name, and its MD5 as it is served."""


def find_or_download(name: str, download: Download) -> list[Path]:
    """The path of each file.

    Only downloads are held to their checksums: a copy that is here already may be unpacked, or packed anew as
    Debian's are.
    """
    cache = platformdirs.user_cache_path("airfed") / "data" / name
    folders = [cache, SYSTEM_FOLDER / name]
    if own_root := os.environ.get("AIRFED_DATA"):
        folders.insert(0, Path(own_root, name))

    found = {file: _find(file, folders) for file in download.files}
    files = ", ".join(download.files)
    if not all(found.values()):
        try:
            _make_writable_folder(cache)
        except OSError as error:
            raise InputError(
                f"it is not on this machine, and the cache {cache} cannot be written to: {error}. "
                f"Make it writable, or get {files} from {download.url} and put them in $AIRFED_DATA/{name}"
            ) from error

    paths = []
    for file, path in found.items():
        try:
            paths.append(path or _download(file, download, cache))
        except OSError as error:
            raise InputError(
                f"it is not on this machine, and downloading {download.url}{file} failed: {error}. "
                f"Put {files} in {folders[0]}, or in $AIRFED_DATA/{name}"
            ) from error
    return paths


def _find(file: str, folders: list[Path]) -> Path | None:
    for folder in folders:
        for path in (folder / file, folder / file.removesuffix(".gz")):
            if os.path.isfile(path):  # Path.is_file would raise in a folder that may not be entered.
                return path
    return None


def _make_writable_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def _download(file: str, download: Download, folder: Path) -> Path:
    """The file appears only once it is whole and checked. Any failure is an `OSError`."""
    import pooch  # Few runs download anything.

    headers = {"Accept-Encoding": "identity"}  # The checksum is of the file's own bytes.
    downloader = pooch.HTTPDownloader(chunk_size=CHUNK_BYTES, timeout=TIMEOUT_SECONDS, headers=headers)
    checksum = f"md5:{download.files[file]}"
    try:
        with _silenced(pooch.get_logger()):
            return Path(pooch.retrieve(download.url + file, checksum, file, folder, downloader=downloader))
    except OSError:
        raise  # Some errors of a connection are ValueErrors too.
    except ValueError as error:
        raise OSError("its checksum is wrong") from error


@contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    """Only for a while, since the caller's own code may use the same logger."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
