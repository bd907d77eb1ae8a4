"""The files of data and code that a run's results depend on, so that stale results are never taken for fresh ones."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from airfed.core import imports, paths, plugins
from airfed.core.access import UNRESTRICTED
from airfed.core.components import Component
from airfed.core.errors import InputError
from airfed.core.options import Options
from airfed.orchestrator.scenario import Scenario

REFERENCE = re.compile(r"(.+\.py|[A-Za-z_][\w.]*):\w+")
NO_EFFECT = ("description", "expect")


def digests(scenario: Scenario, written: bool = True) -> dict[str, str]:
    """Each input's digest, by its path or its module's name. ``written`` includes those that a first run makes."""
    return {name: imports.digest(path) for name, path in _files(scenario, written).items()}


def changed(scenario: Scenario, recorded: dict[str, str]) -> str | None:
    """An input that is no longer what it was when these `digests` were taken."""
    files = _files(scenario, written=True)
    for name, digest in recorded.items():
        if name not in files or imports.digest(files[name]) != digest:
            return str(files.get(name, name))
    return None


def own_digests() -> list[str]:
    """Of airfed's source, for those who change a built-in component in place."""
    return [imports.digest(path) for path in sorted(Path(imports.__file__).parents[1].rglob("*.py"))]


def _files(scenario: Scenario, written: bool) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for key, value in scenario:
        if key in NO_EFFECT:
            continue
        for text in _texts(value, written):
            if REFERENCE.fullmatch(text):
                if ".py:" in text:
                    with suppress(InputError):  # Loading it shows any folder that it adds to the search path.
                        plugins.load(text, UNRESTRICTED)
                files |= imports.files_of(text.rpartition(":")[0])
            elif (os.path.isabs(text) or Path(text).suffix) and os.path.isfile(text):
                files[text] = Path(text)
    return files


def _texts(value: object, written: bool) -> Iterator[str]:
    """Every text and path in a section, and the reference that each installed kind stands for."""
    if isinstance(value, Component) and type(value) not in value.kinds.values():
        yield value.installed().get(value.kind, "")
    if isinstance(value, Options):
        for key, field in type(value).model_fields.items():
            if written or field.json_schema_extra != paths.WRITTEN:
                yield from _texts(getattr(value, key), written)
    elif isinstance(value, dict):
        yield from _texts(list(value.values()), written)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts(inner, written)
    elif isinstance(value, str | Path):
        yield str(value)
