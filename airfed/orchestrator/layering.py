"""Laying one set of a scenario's keys over another: a file over its base, or ``--set`` over a file."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airfed.core import paths
from airfed.core.components import Component
from airfed.core.errors import InputError
from airfed.core.yaml_text import whole_characters

PATH_KEYS = ("file", "weights_file", "folder", "baseline")
DISPLACED = {
    "budget": ("rounds",),
    "link_budget": ("power", "channel.snr_db", "channel.noise_power"),
    "placement": ("channel.path_loss.distances",),
}
"""Top-level keys, with those that they take the place of."""
MOST_ITEMS = 200_000
MOST_DEPTH = 16


def tidy(keys: Any, folder: Path) -> Any:
    """Lower the keys' case and make paths absolute, so that layers from several places can be merged."""
    visited = itertools.count()

    def visit(item: Any, key: str, depth: int) -> Any:
        if depth > MOST_DEPTH or next(visited) >= MOST_ITEMS:
            raise InputError("the scenario is too deep or too large; does a YAML alias refer to itself?")
        if isinstance(item, Mapping):
            return {str(name).lower(): visit(inner, str(name).lower(), depth + 1) for name, inner in item.items()}
        if isinstance(item, list | tuple):
            return [visit(inner, "", depth + 1) for inner in item]
        if isinstance(item, str | os.PathLike):
            return _anchored(key, whole_characters(os.fspath(item)), folder)
        return item.tolist() if hasattr(item, "tolist") else item

    return visit(keys, "", 0)


def _anchored(key: str, text: str, folder: Path) -> str:
    if key == "description":
        return text
    if key in PATH_KEYS or (key == "dataset" and text.lower().endswith(".npz")):
        return str(paths.absolute(text, folder))
    return paths.anchor(text, folder)


def nested(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Sections of keys from values by key path. None of them replaces another, so a conflict is refused later."""
    sections: dict[str, Any] = {}
    for path, value in overrides.items():
        for name in reversed(path.split(".")):
            value = {name: value}
        sections = merge(sections, tidy(value, Path()), replacing=False)
    return sections


def merge(base: Any, top: Any, section: str = "", replacing: bool = True) -> Any:
    """Lay ``top`` over ``base``. If it is ``replacing``, the keys of ``base`` that no longer apply are dropped."""
    family = Component.families.get(section)
    if family:
        base = _as_section(base)
        top = _as_section(top)
    if isinstance(base, list) and isinstance(top, dict) and top and all(map(str.isdecimal, top)):
        return _with_items(base, top, section, replacing)
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    if section == "expect" and not top:
        return top
    if family and replacing:
        base = _still_applying(family, base, top)
    if replacing and not section:
        introduced = [key for key in DISPLACED if top.get(key) is not None and base.get(key) is None]
        for path in (path for key in introduced for path in DISPLACED[key]):
            base = _without(base, path)
    return base | {key: merge(base.get(key), value, key, replacing) for key, value in top.items()}


def _with_items(base: list[Any], top: dict[str, Any], section: str, replacing: bool) -> list[Any]:
    """A list with changes to some of its items, as in ``interferers.0.power_db``."""
    items = list(base)
    for number, value in top.items():
        if int(number) >= len(items):
            raise InputError(f"{section}.{number}: the list has {len(items)} items, and the first is number 0")
        items[int(number)] = merge(items[int(number)], value, section.removesuffix("s"), replacing)
    return items


def _without(keys: dict[str, Any], path: str) -> dict[str, Any]:
    name, _, rest = path.partition(".")
    if not rest:
        return {key: value for key, value in keys.items() if key != name}
    return keys | {name: _without(keys[name], rest)} if isinstance(keys.get(name), dict) else keys


def _as_section(layer: Any) -> Any:
    return {"kind": layer} if isinstance(layer, str) else layer


def _still_applying(family: type[Component], base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that a new kind lacks, and those whose rival is given."""
    old_kind = str(base.get("kind", family.default_kind))
    new_kind = str(top.get("kind", old_kind))
    try:
        member = family.find(new_kind)
    except InputError:
        return base  # Validation says what is wrong, and where.
    if new_kind.lower() != old_kind.lower():
        base = member.inherited(base)
    if any(top.get(key) is not None for key in member.rival_keys):
        base = {key: value for key, value in base.items() if key not in member.rival_keys}
    return base
