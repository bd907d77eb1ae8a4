"""Which files a user's code consists of, found by reading its imports and without running it."""

import ast
import hashlib
import importlib.util
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class Stamp(NamedTuple):
    """It changes whenever its file does."""

    size: int
    written_ns: int
    changed_ns: int


def files_of(source: str) -> dict[str, Path]:
    """The files of ``file.py`` or ``package.module`` and of all the user's modules that it imports, by name.

    Installed libraries are left out, except for the package of ``source`` itself. PyTorch always is: a loss may be
    named in it, and reading all its files takes many seconds.
    """
    if source.endswith(".py"):
        files = {source: Path(source)} if Path(source).is_file() else {}
        pending = [name for path in files.values() for name in _imports(path, _stamp(path), "")]
    else:
        files = {}
        pending = [source]
    seen = set()
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in seen or package in ("", "airfed", "torch", "__main__") or package in sys.stdlib_module_names:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        spec = _find(name)
        if spec is None or not spec.has_location:
            continue
        path = Path(spec.origin or "")
        if not path.is_file():
            continue
        if LIBRARY_FOLDERS.isdisjoint(path.parts) or package == source.partition(".")[0]:
            files[name] = path
            pending += _imports(path, _stamp(path), spec.parent or "")
    return files


def digest(path: Path) -> str:
    return _digest(path, _stamp(path))


def _find(name: str) -> ModuleSpec | None:
    """Unlike ``importlib.util.find_spec``, it imports no parent package."""
    parent, _, child = name.rpartition(".")
    if not parent:
        try:
            return importlib.util.find_spec(name)
        except (ImportError, ValueError):
            return None
    folders = getattr(_find(parent), "submodule_search_locations", None)
    if not folders:
        return None
    # Looked up by its last name alone, a namespace package does not need its parent to be imported.
    spec = PathFinder.find_spec(child, list(folders))
    if spec and spec.has_location:
        spec.name = name
    elif spec:
        spec.submodule_search_locations = [str(Path(folder, child)) for folder in folders]
    return spec


def _stamp(path: Path) -> Stamp:
    status = path.stat()
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _digest(path: Path, stamp: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _imports(path: Path, stamp: Stamp, package: str) -> tuple[str, ...]:
    """All that a file may import, also inside its functions. A name may turn out to be no module."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return ()  # It is compiled code, or importing it will say what is wrong.
    names = []
    for node in nodes:
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom() if node.level <= len(package.split(".")) and (package or not node.level):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                names.append(name)
    return tuple(names)
