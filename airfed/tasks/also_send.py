"""The key ``task.also_send``, which the learning task and a `Testbed` both have."""

import fnmatch
from collections.abc import Collection, Iterable

from airfed.core.errors import InputError, suggest


def matching(patterns: Iterable[str], names: Collection[str]) -> set[str]:
    """Those of the floating-point tensors' names that it asks for."""
    found: set[str] = set()
    for pattern in patterns:
        matches = [name for name in names if fnmatch.fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(
                f"task.also_send: the model has no floating-point tensor {pattern!r}; {suggest(pattern, names)}"
            )
        found.update(matches)
    return found
