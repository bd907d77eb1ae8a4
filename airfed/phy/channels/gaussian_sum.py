"""Under independent Rayleigh fading the sum of the senders is Gaussian, so it is drawn whole.

This is exact in distribution, and takes one or two draws for each element and antenna, however many devices send.
Below, x_k is what sender k puts on an element, Ω_k is its link's power and σ² is that of the noise.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import is_batched, number
from airfed.phy.arrays import added, power_of, weighted_sum


class SenderGroup(NamedTuple):
    """What some of a block's senders have sent."""

    rows: slice
    """Their places among the senders."""
    symbols: Tensor
    """``[senders in the group, symbols, subcarriers]``."""


def draw_received(
    groups: Iterable[SenderGroup], powers: Tensor, noise_power: float, shape: tuple[int, ...], random: torch.Generator
) -> Tensor:
    """The received symbols if nobody needs the channel: zero-mean, with the variance ``Σ Ω_k·|x_k|² + σ²``.

    Args:
        groups: The x_k.
        powers: The Ω_k, ``[senders]``.
        noise_power: σ².
        shape: That of the result, ``[antennas, symbols, subcarriers]``.
        random: The window's generator.
    """
    variances = None  # Of the real and of the imaginary parts.
    received = rng.complex_normal(shape, random)
    for rows, sent in groups:
        parts = torch.view_as_real(sent)
        variances = added(variances, weighted_sum(parts * parts, powers[rows]))
    if variances is None:  # A turn in which nobody sends.
        variances = torch.zeros(*shape[1:], 2, device=powers.device)
    deviation = torch.add(*variances.unbind(-1)).add_(noise_power).sqrt_()
    return received.mul_(deviation)


def draw_received_and_channel(
    groups: Iterable[SenderGroup], powers: Tensor, noise_power: float, shape: tuple[int, ...], random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The received symbols and the senders' summed channel H. The arguments are those of `draw_received`.

    H has the power ``Σ Ω_k``. Given H, the symbols are x̄·H plus noise of the power ``Σ Ω_k·|x_k - x̄|² + σ²``, where x̄
    is the mean of the x_k weighted by the Ω_k.
    """
    total_power = number(powers.sum())
    variance = None
    mean_offset = None
    received = rng.complex_normal(shape, random)
    for rows, sent in groups:
        if variance is None:
            # Measuring from the first sender's symbols keeps the variance exact when all send the same.
            origin = sent[0]
        offsets = sent - origin
        weights = powers[rows, None, None]
        variance = added(variance, (power_of(offsets) * weights).sum(0))
        mean_offset = added(mean_offset, (offsets * weights).sum(0) / total_power)
    assert variance is not None and mean_offset is not None
    deviation = ((variance - power_of(mean_offset) * total_power).clamp(min=0) + noise_power).sqrt()
    summed_channel = rng.complex_normal(shape, random, total_power)
    received.mul_(deviation.to(torch.complex64))
    if is_batched(received):  # A batch has no such operation in place.
        return torch.addcmul(received, summed_channel, mean_offset + origin), summed_channel
    return received.addcmul_(summed_channel, mean_offset + origin), summed_channel
