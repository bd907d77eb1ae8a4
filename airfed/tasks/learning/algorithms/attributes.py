"""Refusing an algorithm that keeps something in itself.

All devices of a process share one algorithm, and it is not checkpointed. What it remembered would make the results
depend on where the devices run, and on resuming.
"""

import logging
import random
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from airfed.core.components import Component
from airfed.core.errors import RunError
from airfed.tasks.learning.algorithms.base import Algorithm
from airfed.tasks.learning.algorithms.in_place import edits_of

CONTAINERS = (dict, list, set, deque, Tensor, np.ndarray)


@contextmanager
def unchanged(algorithm: Algorithm) -> Iterator[None]:
    """Raise if the block changes an attribute of the algorithm, or of its optimiser."""
    parts = [algorithm, *(value for value in vars(algorithm).values() if isinstance(value, Component))]
    snapshots = [_Snapshot(part) for part in parts if not type(part).__module__.startswith("airfed.")]
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] != "frozen_instance":
            raise
        raise _refusal(error.title, str(first["loc"][0])) from None
    for snapshot in snapshots:
        snapshot.check()


def _refusal(owner: str, attribute: str) -> RunError:
    return RunError(
        f"{owner} changes its attribute {attribute}, which the devices of a process share and no checkpoint holds; "
        "keep what changes in view.state, draw from view.random, and make a constant a functools.cached_property"
    )


class _Snapshot:
    def __init__(self, owner: Component) -> None:
        self.owner = owner
        self.seen: dict[int, object] = {}
        """What has been visited. Holding it keeps its identity from going to another object."""
        on_class = {name for name, value in vars(type(owner)).items() if isinstance(value, CONTAINERS)}
        names = {name for name in on_class if not name.startswith(("__", "model_"))} | owner.__class_vars__
        attributes = {name: getattr(owner, name, None) for name in names - Algorithm.__class_vars__}
        attributes |= (owner.__pydantic_private__ or {}) | vars(owner)
        self.contents = {name: self._contents(value) for name, value in attributes.items() if name != "_access"}

    def check(self) -> None:
        kind = type(self.owner)
        for name, contents in _Snapshot(self.owner).contents.items():
            is_new_constant = name not in self.contents and isinstance(getattr(kind, name, None), cached_property)
            if not is_new_constant and contents != self.contents.get(name):
                raise _refusal(kind.__name__, name)

    def _contents(self, value: Any) -> object:
        """Plain data that is equal for as long as the value stays as it is."""
        if isinstance(value, str | int | float | None):
            return repr(value)
        if id(value) in self.seen:
            return id(value)
        self.seen[id(value)] = value
        match value:
            case Tensor():
                return id(value), edits_of(value)
            case np.ndarray():
                return value.tobytes()
            case torch.Generator():
                return value.get_state().numpy().tobytes()
            case np.random.Generator():
                return repr(value.bit_generator.state)
            case np.random.RandomState():
                return repr(value.get_state())
            case random.Random():
                return value.getstate()
            case Mapping():
                return [(self._contents(key), self._contents(item)) for key, item in value.items()]
            case list() | tuple() | set() | deque():
                return [self._contents(item) for item in value]
            case type() | ModuleType() | logging.Logger() | Component():
                return id(value)
        return self._contents(vars(value)) if hasattr(value, "__dict__") else repr(value)
