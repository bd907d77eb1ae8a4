"""How the training data is shared out among the devices."""

from abc import abstractmethod
from typing import Any, ClassVar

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
    by_device: ClassVar[bool] = False
    """Whether `split` gets the data's own device labels in place of the classes."""

    @abstractmethod
    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        """Each device's sample indices. Shares may overlap or leave samples out, but none may be empty.

        ``labels`` has each training sample's class, numbered from 0. Other targets, such as real values, are sorted
        and cut into ten classes of equal size. Draw only from ``random``, so that every node finds the same shares.
        """


class Iid(Partition):
    """Equal random shares."""

    kind: str = "iid"

    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(random.permutation(len(labels)), devices)


class Dirichlet(Partition):
    """Each class, or tenth of the real targets, is shared out in Dirichlet proportions. No device is left empty."""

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
        return _shares_of(owners, devices)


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


class ByDevice(Partition):
    """Each device gets the samples that the data set's `device_train` gives it, in the labels' sorted order."""

    kind: str = "by-device"
    by_device: ClassVar[bool] = True
    merge: bool = False
    """With fewer `devices` than the data has, let each take all samples of several, drawn at random."""

    def split(self, labels: np.ndarray, devices: int, random: np.random.Generator) -> list[np.ndarray]:
        labelled = int(labels.max()) + 1
        if devices == labelled:
            return _shares_of(labels, devices)
        if devices < labelled and self.merge:
            owners = random.permutation(labelled) % devices
            return _shares_of(owners[labels], devices)
        other_remedy = ", or set task.partition.merge: true" if devices < labelled else ""
        raise InputError(f"devices: {devices}, but the data comes from {labelled}; set it to that{other_remedy}")


def _shares_of(owners: np.ndarray, devices: int) -> list[np.ndarray]:
    """Each device's sample indices, given each sample's device."""
    by_owner = np.argsort(owners, stable=True)
    sizes = np.bincount(owners, minlength=devices)
    return np.split(by_owner, sizes.cumsum()[:-1])


def checked(partition: Partition, shares: Any, samples: int, devices: int) -> list[np.ndarray]:
    """What a partition gave, as arrays, unless it is not one list of sample indices for each device."""
    arrays = [np.asarray(share) for share in shares]
    if len(arrays) != devices:
        raise InputError(f"task.partition: {partition.kind} gives {len(arrays)} shares; give one to each of {devices}")
    for device, share in enumerate(arrays):
        if not share.size and devices > samples:
            raise InputError(f"devices: {devices} are too many for the {samples} training samples; lower it")
        holds_indices = share.ndim == 1 and share.size > 0 and share.dtype.kind in "iu"
        if not holds_indices or share.min() < 0 or share.max() >= samples:
            shown = np.array2string(share, threshold=6)
            raise InputError(
                f"task.partition: {partition.kind} gives device {device} the share {shown}; "
                f"give it one index or more, each from 0 to {samples - 1}"
            )
    return arrays
