"""Power control for flat fading. All minimise Σ (√(p_k/η)·|h_k| − 1)² + σ²/η over the powers p_k and the factor η."""

from typing import NamedTuple

import torch
from torch import Tensor

from airfed.core.batching import Number, number
from airfed.phy.arrays import ascending


class Allocation(NamedTuple):
    """Powers and an η that may take any value."""

    powers: Tensor
    """``[devices]``."""
    eta: Number


class LevelChoice(NamedTuple):
    """Powers and an η out of given levels, by their indices."""

    levels: Tensor
    """Each device's power level, ``[devices]``."""
    eta_level: Number


def error(magnitudes: Tensor, powers: Tensor, eta: Tensor | float, noise_power: float) -> Tensor:
    """The mean squared error in normalised units, for ``[..., devices]`` magnitudes and powers and ``[...]`` η."""
    eta = torch.as_tensor(eta)
    devices = magnitudes.shape[-1]
    gains = (powers / eta[..., None]).sqrt() * magnitudes
    misalignment = (gains - 1).square().sum(-1)
    return (misalignment + noise_power / eta) / devices**2


def optimal(magnitudes: Tensor, max_power: float, noise_power: Number) -> Allocation:
    """The solution of Cao, Zhu, Xu and Huang: weak devices send at full power, and the rest invert their channel.

    With the amplitudes a_k that arrive at full power in rising order, η is the least of
    ``((σ² + Σ a_k²) / Σ a_k)²`` over how many of the weakest devices the sums take in.
    """
    amplitudes = ascending(magnitudes) * max_power**0.5
    candidates = ((noise_power + amplitudes.square().cumsum(0)) / amplitudes.cumsum(0)).square()
    eta = number(candidates.nan_to_num(torch.inf).min())
    powers = (eta / magnitudes.square()).clamp(max=max_power)
    return Allocation(powers, eta)


def exact(means: Tensor, squares: Tensor, powers: Tensor, etas: Tensor, noise_power: Number) -> LevelChoice:
    """The levels with the least expected error.

    For a fixed η a device's error is a parabola in √p that depends on no other device, so its best level is the one
    nearest to the vertex.

    Args:
        means: The mean of each device's |h|, ``[devices]``.
        squares: The mean of its |h|².
        powers: The power levels, in rising order.
        etas: The levels of η.
        noise_power: σ².
    """
    amplitudes = powers.sqrt()
    eta_roots = etas.sqrt()[:, None]
    vertices = eta_roots * (means / squares)  # [etas, devices]
    boundaries = (amplitudes[1:] + amplitudes[:-1]) / 2
    levels = torch.bucketize(vertices, boundaries)
    factors = amplitudes[levels] / eta_roots
    # The mean of (factor·|h| - 1)², less the 1 that no choice changes.
    misalignment = (factors * (factors * squares - 2 * means)).sum(1)
    best = (misalignment + noise_power / etas).argmin()
    return LevelChoice(levels[best[None]][0], number(best))
