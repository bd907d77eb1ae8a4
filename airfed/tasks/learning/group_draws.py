"""Gives each device its own random draws while an algorithm runs once for a whole group."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class CannotBatchError(Exception):
    """Training devices together would not give what each gets alone."""


class GroupGenerator(torch.Generator):
    """Stands for the generators of a group. It has no seed or state to show, since each device's is another."""

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("__"):
            raise CannotBatchError(f"the algorithm uses its generator's {name}")
        return super().__getattribute__(name)


class GroupDraws(TorchFunctionMode):
    """Within it, a call such as ``torch.randperm(n, generator=draws.generator)`` is made once for each device."""

    def __init__(self, make_generators: Callable[[], list[torch.Generator]], member: Tensor) -> None:
        """``member`` is the device's place in the group, as `torch.func.vmap` hands it out."""
        super().__init__()
        self.make_generators = make_generators
        self.member = member
        self.generator = GroupGenerator()

    @cached_property
    def generators(self) -> list[torch.Generator]:
        """Made at the first draw, since many algorithms never draw."""
        return self.make_generators()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("generator") is not self.generator:
            return func(*args, **kwargs)
        if any(isinstance(argument, Tensor) for argument in (*args, *kwargs.values())):
            raise CannotBatchError("the algorithm draws into a tensor, or by one, which may differ between devices")
        draws = [func(*args, **kwargs | {"generator": generator}) for generator in self.generators]
        return torch.stack(draws)[self.member]
