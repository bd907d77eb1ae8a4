"""All devices' training samples, held once."""

import numpy as np
import torch
from torch import Tensor

from airfed.tasks.learning.trial import Fetch


class Shares:
    """They lie side by side in the order of `rank`, so that neighbours' samples can be used without a copy.

    Shares that overlap could fill any memory in this way. They point into the whole training set instead.
    """

    def __init__(self, indices: list[np.ndarray], samples: int, fetch: Fetch) -> None:
        """Take each device's indices into a training set of ``samples``."""
        self.sizes = [len(share) for share in indices]
        self.positions = dict(enumerate(indices))
        """Where each device's samples are held."""
        held = np.arange(samples)
        if sum(self.sizes) <= samples:
            order = sorted(range(len(indices)), key=self.rank)
            held = np.concatenate([indices[device] for device in order])
            ends = np.cumsum([self.sizes[device] for device in order])
            self.positions = dict(zip(order, np.split(np.arange(len(held)), ends[:-1]), strict=True))
        self.inputs, self.labels = fetch(held)

    def rank(self, device: int) -> tuple[int, int]:
        """A sort key that puts shares of one size together."""
        return self.sizes[device], device

    def of(self, device: int) -> tuple[Tensor, Tensor]:
        """The inputs, ``[samples, ...]``, and the targets, ``[samples, ...]``."""
        return self._take(self.positions[device])

    def of_group(self, devices: list[int]) -> tuple[Tensor, Tensor]:
        """Of shares of one size, the inputs and the targets, each ``[devices, samples, ...]``."""
        positions = np.stack([self.positions[device] for device in devices])
        inputs, labels = self._take(positions.ravel())
        return inputs.unflatten(0, positions.shape), labels.unflatten(0, positions.shape)

    def _take(self, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        """As views, if the positions follow one another."""
        if (np.diff(positions) == 1).all():
            stretch = slice(positions[0], positions[-1] + 1)
            return self.inputs[stretch], self.labels[stretch]
        index = torch.tensor(positions, dtype=torch.int64, device=self.labels.device)
        return self.inputs.index_select(0, index), self.labels.index_select(0, index)
