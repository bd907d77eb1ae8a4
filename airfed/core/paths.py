"""Paths that a scenario names, and replacing a file so that no crash leaves it half written."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator


def absolute(path: str | Path, folder: Path = Path()) -> Path:
    return (folder / os.path.expanduser(path)).resolve()


File = Annotated[Path, AfterValidator(lambda path: absolute(path))]
"""The type of a key that names a file. Its value is an absolute `Path`."""

WRITTEN: dict[str, Any] = {"written": True}
"""As a field's ``json_schema_extra``: the first run makes this file, and later ones read it."""


def anchor(reference: str, folder: Path = Path()) -> str:
    """Make the path in ``file.py:name`` absolute; anything else stays as it is."""
    source, _, name = reference.rpartition(":")
    return f"{absolute(source, folder)}:{name}" if source.endswith(".py") else reference


def draft_of(path: Path) -> Path:
    """What a process that is killed in `write_atomically` may leave behind."""
    return path.with_name(f".{path.name}.draft")


def write_atomically(path: Path, content: bytes) -> None:
    """The file then has its old content or all of the new, also after a crash or with a full disk."""
    draft = draft_of(path)
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
