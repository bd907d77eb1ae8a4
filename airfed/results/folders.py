"""Making, locking and removing result folders."""

import contextlib
import itertools
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from airfed.core.errors import InputError
from airfed.core.paths import draft_of
from airfed.results import liveness

LOCK = ".lock"


def new_folder(name: str) -> Path:
    """A folder under ``results`` that no other run has."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        folder = Path("results", stem if number == 1 else f"{stem}-{number}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            return folder
        if not Path("results").is_dir():
            break
    raise InputError("results is not a folder; choose one with --out")


def is_unused(folder: Path) -> bool:
    """Whether it holds nothing, or only what a run leaves that is killed as it begins."""
    leftovers = (LOCK, liveness.PROCESS_FILE, draft_of(folder / "scenario.yaml").name)
    return not folder.is_dir() or all(path.name in leftovers for path in folder.iterdir())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # A testbed may be closed by another thread than the one that began it.
            held.enter_context(filelock.FileLock(folder / LOCK, thread_local=False).acquire(blocking=False))
            held.enter_context(liveness.announced(folder))
        except filelock.Timeout:
            raise InputError(f"{folder} is in use by another run") from None
        except OSError as error:
            raise InputError(f"--out: cannot write to {folder}: {error.strerror}") from error
        yield


def discard(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    with contextlib.suppress(OSError):
        folder.rmdir()
