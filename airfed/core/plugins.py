"""Loading users' code, afresh whenever it has been edited."""

import hashlib
import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from airfed.core import imports
from airfed.core.access import Access
from airfed.core.errors import InputError
from airfed.core.paths import absolute

_imported: dict[str, dict[Path, str]] = {}
"""Beside ``sys.modules``: the digests that the files of each user's module had when it was last asked for."""


def load(reference: str, access: Access) -> Any:
    """Return the object that ``file.py:name`` or ``package.module:name`` refers to."""
    source, _, name = reference.rpartition(":")
    try:
        if source.endswith(".py"):
            path = access.locate(absolute(source))
            _forget_if_edited(str(path))
            module = _import_file(path)
            _forget_if_edited(str(path))  # It may have added to the search path, and so have more files now.
        else:
            access.permit(source)
            _forget_if_edited(source)
            module = importlib.import_module(source)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"{source} cannot be imported: {error}. Install it, or if it is yours, add its folder to PYTHONPATH"
        ) from error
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
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
