"""Quantizing a channel's magnitude."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from airfed.phy.schemes.views import Tables

DECIMALS = 5
"""Magnitudes that agree to this many decimals count as the same."""


@dataclass(frozen=True)
class Codebook:
    """Cells of a channel's magnitude relative to its link's RMS, with the moments of each."""

    means: Tensor
    """The mean of |h| in each cell, in rising order, ``[cells]``."""
    squares: Tensor
    """The mean of |h|² in each."""

    @classmethod
    def fit(cls, magnitudes: Tensor, cells: int) -> Self:
        """From ``[draws]``. A channel with fewer distinct magnitudes than cells fills only those."""
        magnitudes = magnitudes.double()
        distinct, labels = magnitudes.round(decimals=DECIMALS).unique(return_inverse=True)
        if len(distinct) > cells:
            labels = _k_means_labels(magnitudes, cells)
        clusters = [magnitudes[labels == label] for label in labels.unique()]
        clusters.sort(key=lambda cluster: cluster.mean().item())
        means = torch.stack([cluster.mean() for cluster in clusters])
        squares = torch.stack([cluster.square().mean() for cluster in clusters])
        return cls(means, squares)

    @classmethod
    def from_tables(cls, tables: Tables) -> Self:
        return cls(tables["means"], tables["squares"])

    def tables(self) -> Tables:
        return {"means": self.means, "squares": self.squares}

    def cells(self, magnitudes: Tensor) -> Tensor:
        """The index of the nearest mean for each."""
        boundaries = (self.means[1:] + self.means[:-1]) / 2
        return torch.bucketize(magnitudes.double(), boundaries, right=True)


def magnitudes_of(gains: Tensor) -> Tensor:
    """The one magnitude that stands for a nearly flat channel: its mean over the last axis."""
    return gains.abs().mean(-1)


def _k_means_labels(magnitudes: Tensor, cells: int) -> Tensor:
    """Each magnitude's cluster. K-means starts from cells with equal shares, and so needs no randomness."""
    from sklearn.cluster import KMeans  # It is slow to import, and most runs do not need it.

    quantiles = (torch.arange(cells, dtype=torch.float64) + 0.5) / cells
    centres = magnitudes.quantile(quantiles).round(decimals=DECIMALS).unique()
    k_means = KMeans(len(centres), init=centres[:, None].numpy(), n_init=1, max_iter=1000, tol=1e-7)
    k_means.fit(magnitudes[:, None].numpy())
    return torch.from_numpy(k_means.labels_)
