"""Power control for flat fading. All minimise Σ (√(p_k/η)·|h_k| − 1)² + σ²/η over the powers p_k and the factor η."""

import bisect
import itertools
from dataclasses import dataclass

import torch
from torch import Tensor


def error(magnitudes: Tensor, powers: Tensor, eta: Tensor | float, noise: float) -> Tensor:
    """The mean squared error in normalised units, for ``[..., devices]`` magnitudes and powers and ``[...]`` η."""
    eta = torch.as_tensor(eta)
    misalignment = ((powers / eta[..., None]).sqrt() * magnitudes - 1).square().sum(-1)
    return (misalignment + noise / eta) / magnitudes.shape[-1] ** 2


def optimal(magnitudes: Tensor, budget: float, noise: float) -> tuple[Tensor, float]:
    """The solution of Cao, Zhu, Xu and Huang: weak devices send at full power, and the rest invert their channel."""
    reach = magnitudes.sort().values * budget**0.5
    eta = ((noise + reach.square().cumsum(0)) / reach.cumsum(0)).square().nan_to_num(torch.inf).min().item()
    return (eta / magnitudes.square()).clamp(max=budget), eta


def exact(means: Tensor, squares: Tensor, powers: Tensor, etas: Tensor, noise: float) -> tuple[Tensor, int]:
    """The levels with the least expected error, given the mean of each device's |h| and of its |h|².

    For a fixed η a device's error is a parabola in √p that depends on no other device, so its best level is the one
    nearest to the vertex.

    Returns:
        Each device's index into the rising ``powers``, and the index of η.
    """
    roots, eta_roots = powers.sqrt(), etas.sqrt()[:, None]
    levels = torch.bucketize(eta_roots * (means / squares), (roots[1:] + roots[:-1]) / 2)
    gains = roots.take(levels) / eta_roots
    best = int(((gains * (gains * squares - 2 * means)).sum(1) + noise / etas).argmin())
    return levels[best], best


@dataclass(frozen=True)
class Codebook:
    """Cells of a channel's magnitude relative to its link's RMS, with the moments of each."""

    means: Tensor
    squares: Tensor

    @classmethod
    def fit(cls, magnitudes: Tensor, cells: int) -> "Codebook":
        """K-means, started from equal shares. A channel with fewer distinct magnitudes than cells fills only those."""
        magnitudes = magnitudes.double()
        distinct, labels = magnitudes.round(decimals=5).unique(return_inverse=True)
        if len(distinct) > cells:
            from sklearn.cluster import KMeans

            start = magnitudes.quantile((torch.arange(cells, dtype=torch.float64) + 0.5) / cells)
            start = start.round(decimals=5).unique()[:, None].numpy()
            found = KMeans(len(start), init=start, n_init=1, max_iter=1000, tol=1e-7).fit(magnitudes[:, None].numpy())
            labels = torch.from_numpy(found.labels_)
        members = sorted(
            (magnitudes[labels == label] for label in labels.unique()), key=lambda cell: cell.mean().item()
        )
        means = torch.stack([cell.mean() for cell in members])
        squares = torch.stack([cell.square().mean() for cell in members])
        return cls(means, squares)

    def cell(self, magnitude: float) -> int:
        """The index of the nearest mean."""
        return bisect.bisect([(low + high) / 2 for low, high in itertools.pairwise(self.means.tolist())], magnitude)


def magnitudes_of(gains: Tensor) -> Tensor:
    """The one magnitude that stands for a nearly flat channel: its mean over the last axis."""
    return gains.abs().mean(-1)
