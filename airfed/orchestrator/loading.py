"""From files, built-in names and ``--set`` to a validated scenario."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airfed.core.errors import InputError, suggest
from airfed.core.validation import validate
from airfed.core.yaml_text import parse
from airfed.orchestrator.layering import merge, nested, tidy
from airfed.orchestrator.scenario import Scenario
from airfed.results.costs import NO_ROUND_LIMIT

BUILT_IN = Path(__file__).parents[1] / "scenarios"
LARGEST_FILE = 2**20
SWEEP_KEYS = ("cases", "vary", "seeds", "reach")
"""Those that a sweep's file has beside a scenario's."""

Source = str | os.PathLike[str] | Mapping[str, Any] | Scenario


def built_in() -> dict[str, Path]:
    return {path.relative_to(BUILT_IN).with_suffix("").as_posix(): path for path in sorted(BUILT_IN.rglob("*.yaml"))}


def find(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """A scenario's file, given its path, the folder of its results or its built-in name."""
    path = folder / os.path.expanduser(name)
    known = built_in()
    for candidate in (path, known.get(str(name).lower()), path / "scenario.yaml"):
        if candidate and candidate.is_file():
            return candidate
    if Path(name).suffix:
        raise InputError(f"{path}: no such file")
    raise InputError(f"{name} is neither a file nor a built-in scenario; {suggest(str(name), known)}")


def is_built_in(source: Source) -> bool:
    return isinstance(source, str) and find(source).is_relative_to(BUILT_IN)


def name_of(source: Source) -> str:
    return Path(source).stem if isinstance(source, str | os.PathLike) else "run"


def stated_keys(source: Source, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Not yet validated. Paths in a file start at its folder, and those in ``overrides`` at the current one."""
    return merge(keys_of(source), nested(overrides or {}))


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Validate a scenario, with the keys that its task and its radios imply."""
    keys = stated_keys(source, overrides)
    for key in keys.keys() & SWEEP_KEYS:
        raise InputError(f"{key}: only a sweep has this key; run the scenario with airfed sweep, or remove it")
    scenario = validate(Scenario, keys)
    implied: dict[str, Any] = dict(scenario.task.defaults())
    if scenario.budget:
        implied = {"rounds": NO_ROUND_LIMIT} | implied
    if scenario.placement:
        implied = scenario.placement.defaults() | implied
    if scenario.live:
        implied["csi"] = "estimated"
    tuned = {"ofdm": {"carrier": scenario.radio.carrier}} if scenario.radio.carrier else {}
    if implied or tuned:
        return validate(Scenario, merge(implied | keys, tuned))
    return scenario


def keys_of(source: Source) -> dict[str, Any]:
    if isinstance(source, Scenario):
        return source.model_dump(mode="json")
    if isinstance(source, Mapping):
        return _extended(tidy(source, Path()), Path(), ())
    return _read(find(source), ())


def _read(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in extended_by:
        raise InputError(f"{path}: extends leads back to this file")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is larger than 1 MiB, which no scenario is")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if path.suffix.lower() == ".json":  # JSON is YAML, except that it may be indented with tabs.
        content = content.replace(b"\t", b" ")
    keys = parse(content, str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} is {'empty' if keys is None else 'not a scenario'}; it needs keys such as rounds: 10")
    return _extended(tidy(keys, path.parent), path.parent, (*extended_by, path.resolve()))


def _extended(keys: dict[str, Any], folder: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    """The keys, laid over those of any scenario that they extend."""
    base = keys.pop("extends", None)
    if base is None:
        return keys
    inherited = _read(find(str(base), folder), extended_by) | {"description": ""}
    return merge(inherited, keys)
