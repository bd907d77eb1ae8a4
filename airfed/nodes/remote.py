"""Which of a node's methods the orchestrator may call, and how their errors reach it."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_type_hints

from airfed.core.errors import InputError, RunError

F = TypeVar("F", bound=Callable[..., Any])


def remote(method: F) -> F:
    """Let the orchestrator call a method. Its arguments are checked against their annotations."""
    method.remote = True  # type: ignore[attr-defined]
    return method


class Signature(NamedTuple):
    """The types of a remote method."""

    arguments: list[Any]
    result: Any


@cache
def signature(kind: type, method: str) -> Signature:
    function = getattr(kind, method, None)
    if not getattr(function, "remote", False):
        raise RunError(f"{kind.__name__} has no call {method!r}")
    *arguments, result = get_type_hints(function).values()
    return Signature(arguments, result)


def failure(node: str, error: Exception) -> InputError | RunError:
    """A node's own error, with its name."""
    if isinstance(error, InputError):
        return InputError(f"{node}: {error}")
    if isinstance(error, RunError):
        return RunError(f"{node} failed: {error}")
    return RunError(f"{node} failed: {type(error).__name__}: {error}")
