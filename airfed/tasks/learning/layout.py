"""Which of a model's values travel, and where each lies in the vector."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

SMALLEST_VARIANCE = 1e-30
"""A variance is raised to this, so that its logarithm is finite."""
SPOT_CHECKS = 256
"""About so many entries stand for a tensor of a backbone."""


@dataclass(eq=False)
class Weight(ABC):
    """A floating-point tensor of a model, whichever framework holds it."""

    name: str
    """As in the saved model."""
    trainable: bool
    """Whether gradient descent may move it."""
    is_variance: bool
    """Whether it travels as its logarithm."""

    @abstractmethod
    def read(self) -> Tensor:
        """Its present value, which may share the model's memory."""

    @abstractmethod
    def write(self, value: Tensor) -> None: ...

    def logarithm(self) -> Tensor:
        return self.read().clamp(min=SMALLEST_VARIANCE).log()

    def edits(self) -> int:
        """How often it has been changed in place, as far as its framework counts."""
        return 0

    def spot_check(self) -> Tensor:
        """A copy of a few entries. The stride is odd, so that they lie in many columns."""
        entries = self.read().flatten()
        stride = 2 * (len(entries) // (2 * SPOT_CHECKS)) + 1
        return entries[::stride].clone()


@dataclass(frozen=True, eq=False)
class Segment:
    """A tensor's stretch of the vector. Entries that start as ±inf or NaN have no place in it."""

    name: str
    shape: torch.Size
    trainable: bool
    start: Tensor | None = None
    """The tensor's first value, if it has such entries."""

    @classmethod
    def of(cls, weight: Weight) -> "Segment":
        """With a place for each entry that is finite now."""
        value = weight.read()
        start = None if finite_entries(value).all() else value.to("cpu", copy=True)
        return cls(weight.name, value.shape, weight.trainable, start)

    @classmethod
    def whole(cls, weight: Weight) -> "Segment":
        """With a place for every entry."""
        return cls(weight.name, weight.read().shape, weight.trainable)

    @cached_property
    def finite(self) -> Tensor:
        assert self.start is not None
        return finite_entries(self.start)

    @cached_property
    def size(self) -> int:
        if self.start is None:
            return self.shape.numel()
        return int(self.finite.sum())

    def pick(self, tensor: Tensor) -> Tensor:
        """The entries that travel, ``[size]``."""
        if self.start is None:
            return tensor.flatten()
        return tensor.flatten()[self.finite.flatten()]

    def place(self, values: Tensor) -> Tensor:
        """The whole tensor, given the entries that travel."""
        if self.start is None:
            return values.view(self.shape)
        return self.start.masked_scatter(self.finite, values.to(self.start.dtype))

    def has_outgrown(self, tensor: Tensor) -> bool:
        """Whether an entry that has no place in the vector has become a finite number."""
        if self.start is None:
            return False
        return bool(finite_entries(tensor).cpu()[~self.finite].any())


@dataclass(frozen=True, eq=False)
class Layout:
    """The vector holds the trained parameters, then what else training changes, such as batch norm's statistics."""

    segments: tuple[Segment, ...] = ()
    constants: dict[str, Tensor] = field(default_factory=dict)
    """The value of each tensor that does not travel, but for those of the backbone."""
    backbone: dict[str, Tensor] = field(default_factory=dict)
    """The `Weight.spot_check` of each frozen tensor of a large model."""

    @classmethod
    def of(cls, weights: Iterable[Weight], travelling: Collection[str], backbone: Collection[str] = ()) -> "Layout":
        trainable_first = sorted(weights, key=lambda weight: not weight.trainable)
        segments = tuple(Segment.of(weight) for weight in trainable_first if weight.name in travelling)
        staying = [weight for weight in trainable_first if weight.name not in travelling]
        constants = {weight.name: weight.read().clone() for weight in staying if weight.name not in backbone}
        spot_checks = {weight.name: weight.spot_check() for weight in staying if weight.name in backbone}
        return cls(segments, constants, spot_checks)

    @cached_property
    def names(self) -> list[str]:
        return [segment.name for segment in self.segments]

    @cached_property
    def sizes(self) -> list[int]:
        return [segment.size for segment in self.segments]

    @cached_property
    def length(self) -> int:
        return sum(self.sizes)

    @cached_property
    def trained(self) -> "Layout":
        """The vector's first part, which is also the layout of a gradient."""
        return Layout(tuple(segment for segment in self.segments if segment.trainable))

    def matches(self, other: "Layout") -> bool:
        return self.names == other.names and self.sizes == other.sizes

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Each segment's values by name, as views of the vector."""
        return dict(zip(self.names, vector.split(self.sizes), strict=True))


def finite_entries(tensor: Tensor) -> Tensor:
    """In the vector's precision, so the most negative double counts as -inf."""
    return tensor.float().isfinite()


def changed_entries(before: Tensor, after: Tensor) -> Tensor:
    """A NaN that stays NaN has not changed."""
    return (before != after) & ~(before.isnan() & after.isnan())


def differs(before: Tensor, after: Tensor) -> bool:
    if before.shape != after.shape:
        return True
    return not _equal(before, after) and bool(changed_entries(before, after).any())


def _equal(first: Tensor, second: Tensor) -> bool:
    """NumPy compares several times faster, and constants are compared in every round."""
    if first.is_cpu and first.dtype == second.dtype == torch.float32:
        return np.array_equal(first.numpy(), second.numpy())
    return torch.equal(first, second)
