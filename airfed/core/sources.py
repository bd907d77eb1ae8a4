"""The one gate through which a scenario names files and code."""

import hashlib
import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator

from airfed.core import imports
from airfed.core.errors import InputError

allowed: list[str] | None = None
"""The files, folders and modules that this process may load for a scenario; None allows all."""

_imported: dict[str, dict[Path, str]] = {}
"""Beside ``sys.modules``: the digests that the files of each user's module had when it was last asked for."""


def absolute(path: str | Path, folder: Path = Path()) -> Path:
    return (folder / os.path.expanduser(path)).resolve()


File = Annotated[Path, AfterValidator(lambda path: absolute(path))]
WRITTEN: dict[str, Any] = {"written": True}
"""As a field's ``json_schema_extra``: the first run makes this file, and later ones read it."""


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
            _forget_if_edited(str(path))
            module = _import_file(path)
            _forget_if_edited(str(path))  # It may have added to the search path, and so have more files now.
        else:
            permit(source)
            _forget_if_edited(source)
            module = importlib.import_module(source)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{source} cannot be imported: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{source} defines no {name!r}")
    return getattr(module, name)


def _forget_if_edited(source: str) -> None:
    """Make the next import of some code a fresh one if any of its files has changed, as in a notebook it may have."""
    files = imports.files_of(source)
    digests = {path: imports.digest(path) for path in files.values()}
    before = _imported.get(source, {})
    _imported[source] = digests
    if all(before.get(path, digest) == digest for path, digest in digests.items()):
        return
    for name, path in files.items():
        sys.modules.pop(_module_name(path) if name == str(path) else name, None)
        # Python takes its compiled copy to be current if the size and the second of the last edit are the same.
        with suppress(OSError):
            os.remove(importlib.util.cache_from_source(str(path)))


def _module_name(path: Path) -> str:
    return f"airfed_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def _import_file(path: Path) -> ModuleType:
    """Import a file under a name of its own."""
    name = _module_name(path)
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
