"""How the training data is shared out among the devices."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field

from airfed.core.components import Component
from airfed.core.errors import InputError
from airfed.core.memory import require_memory

INDEX_BYTES = 8


class Partition(Component):
    """How the training data is shared out."""

    family: ClassVar[str] = "partition"
    default_kind: ClassVar[str] = "iid"

    @abstractmethod
    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        """Each device's sample indices."""


class Iid(Partition):
    """Equal random shares."""

    kind: str = "iid"

    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(random.permutation(len(labels)), devices)


class Dirichlet(Partition):
    """Each class is shared out in proportions drawn from a Dirichlet law. Every device gets at least one sample."""

    kind: str = "dirichlet"
    alpha: float = Field(0.3, gt=0)
    """The concentration; smaller is more uneven."""

    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        order = random.permutation(len(labels))
        owners = np.empty(len(labels), dtype=np.int64)
        for label in np.unique(labels):
            members = order[labels[order] == label]
            proportions = random.dirichlet(np.full(devices, self.alpha))
            edges = proportions.cumsum()[:-1] * len(members)
            # The samples lie side by side, and each goes to the device whose stretch holds its middle.
            middles = np.arange(len(members)) + 0.5
            owners[members] = np.searchsorted(edges, middles)
        one_for_each = order[:devices]
        owners[one_for_each] = np.arange(len(one_for_each))
        by_owner = np.argsort(owners, stable=True)
        sizes = np.bincount(owners, minlength=devices)
        return np.split(by_owner, sizes.cumsum()[:-1])


class Shards(Partition):
    """The data is sorted by label and cut into equal shards, of which each device draws a few."""

    kind: str = "shards"
    per_device: int = Field(2, ge=1)
    """Shards for each device."""

    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        if devices > len(labels):
            raise InputError(f"devices: {devices} are too many for the {len(labels)} training samples; lower it")
        if devices * self.per_device > len(labels):
            raise InputError(
                f"task.partition.per_device: {self.per_device} shards for each of {devices} devices are more than the "
                f"{len(labels)} training samples; lower it to {len(labels) // devices} or less"
            )
        by_label = np.argsort(labels, stable=True)
        shards = np.array_split(by_label, devices * self.per_device)
        drawn = random.permutation(len(shards)).reshape(devices, -1)
        return [np.concatenate([shards[index] for index in own]) for own in drawn]


class Sample(Partition):
    """Each device draws its own random sample, so devices may overlap."""

    kind: str = "sample"
    size: int = Field(1000, ge=1)
    """Samples for each device."""

    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        if self.size > len(labels):
            raise InputError(
                f"task.partition.size: {self.size} is more than the {len(labels)} training samples; lower it"
            )
        require_memory(
            INDEX_BYTES * devices * self.size,
            f"task.partition.size: {self.size} samples for each of {devices} devices",
            "lower it, or use fewer devices",
        )
        return [random.choice(len(labels), self.size, replace=False) for _ in range(devices)]
