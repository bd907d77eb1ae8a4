"""The one gate through which a scenario names files and code."""

import hashlib
import importlib
import importlib.util
import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator

from airfed.phy.errors import InputError

allowed: list[str] | None = None
"""The files, folders and modules that this process may load for a scenario; None allows all."""


def absolute(path: str | Path, folder: Path = Path()) -> Path:
    return (folder / os.path.expanduser(path)).resolve()


File = Annotated[Path, AfterValidator(lambda path: absolute(path))]


def anchor(reference: str, folder: Path = Path()) -> str:
    """Make the path in ``file.py:name`` absolute; anything else stays as it is."""
    source, _, name = reference.rpartition(":")
    return f"{absolute(source, folder)}:{name}" if source.endswith(".py") else reference


def permit(name: str) -> None:
    """Refuse a module or a kind of radio that the node's operator has not allowed."""
    if allowed is not None and not any(f"{name}.".startswith(f"{entry}.") for entry in allowed):
        raise InputError(f"the scenario asks for {name}; if you trust it, start this node with --allow {name}")


def locate(path: Path) -> Path:
    """Find a scenario's file. On another host it is the allowed file of that name, wherever that lies."""
    if allowed is None:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        return path
    for root in (Path(entry).resolve() for entry in allowed):
        for candidate in (path, root / path.name, root.parent / path.name):
            if candidate.resolve().is_relative_to(root) and candidate.is_file():
                return candidate.resolve()
    raise InputError(f"the scenario asks for the file {path.name}; start this node with --allow and your copy of it")


def load(reference: str) -> Any:
    """Return the object that ``file.py:name`` or ``package.module:name`` refers to."""
    source, _, name = reference.rpartition(":")
    try:
        if source.endswith(".py"):
            path = locate(absolute(source))
            module = _run_file(path, path.stat().st_mtime_ns)
        else:
            permit(source)
            module = importlib.import_module(source)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{source} cannot be imported: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{source} defines no {name!r}")
    return getattr(module, name)


@cache
def _run_file(path: Path, modified: int) -> ModuleType:
    """Import a file under a name of its own. The time in the cache key lets a notebook see edits."""
    name = f"airfed_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
