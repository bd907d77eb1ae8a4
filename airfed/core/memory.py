"""Refusing a job that would not fit in memory, before it starts."""

import psutil

from airfed.core.errors import InputError


def free_bytes() -> int:
    return psutil.virtual_memory().available


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse something that takes more bytes than are free."""
    free = free_bytes()
    if needed > free:
        raise InputError(
            f"{what} would take about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is free; {remedy}"
        )
