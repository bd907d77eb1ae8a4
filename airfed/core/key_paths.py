"""Sections of keys, seen as values by key path."""

from collections.abc import Mapping
from typing import Any


def by_path(keys: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """``{"channel.snr_db": 10}`` for ``{"channel": {"snr_db": 10}}``."""
    found: dict[str, Any] = {}
    for name, value in keys.items():
        found |= by_path(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return found
