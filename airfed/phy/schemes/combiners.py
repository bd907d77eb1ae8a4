"""Combining the server's antennas. All work on pieces of the grid, so that many antennas stay in cache."""

import torch
from torch import Tensor

from airfed.core.batching import Number
from airfed.phy.arrays import power_of

MATCHED_PIECE_GAINS = 2**16
LMMSE_PIECE_GAINS = 2**18
RELATIVE_LOADING = 1e-12
LEAST_LOADING = 1e-300
"""With `RELATIVE_LOADING`, it keeps a Gram matrix solvable also without noise."""


def matched_filter(channel: Tensor, grid: Tensor) -> Tensor:
    """``hᴴ·y`` on each element, from ``[antennas, 1, elements]`` each to ``[elements]``."""
    pieces = zip(_pieces(channel), _pieces(grid), strict=True)
    return torch.cat([gains.conj().clone().mul_(received).sum((0, 1)) for gains, received in pieces])


def channel_energy(channel: Tensor) -> Tensor:
    """``hᴴ·h`` on each element, from ``[antennas, 1, elements]`` to ``[elements]``."""
    return torch.cat([power_of(gains).sum((0, 1)) for gains in _pieces(channel)])


def lmmse_mean(received: Tensor, channels: Tensor, sent_rms: Tensor, wanted_rms: Tensor, noise_power: Number) -> Tensor:
    """The mean over the senders of their LMMSE estimates.

    On each element ``y = H·diag(sent_rms)·u + noise``, where u holds a symbol of unit power for each sender.

    Args:
        received: y, ``[antennas, elements]``.
        channels: H, ``[senders, antennas, elements]``.
        sent_rms: The RMS of what each sender put on the air, ``[senders]``.
        wanted_rms: What each one's u is multiplied by before the mean is taken, ``[senders]``.
        noise_power: Per element and antenna.

    Returns:
        ``[elements]``.
    """
    senders, antennas, _ = channels.shape
    piece_size = max(1, LMMSE_PIECE_GAINS // (senders * antennas))
    matrices = channels.permute(2, 1, 0).split(piece_size)
    columns = received.T[..., None].split(piece_size)
    means = []
    for matrix, column in zip(matrices, columns, strict=True):
        symbols = _lmmse(matrix.to(torch.complex128) * sent_rms, column.to(torch.complex128), noise_power)
        means.append((symbols[..., 0] * wanted_rms).mean(1))
    return torch.cat(means).to(torch.complex64)


def _lmmse(channel: Tensor, received: Tensor, noise_power: Number) -> Tensor:
    """``(Hᴴ·H + σ²·I)⁻¹·Hᴴ·y``, or the equal ``Hᴴ·(H·Hᴴ + σ²·I)⁻¹·y`` if that inverts the smaller matrix.

    H is ``[elements, antennas, senders]``, y is ``[elements, antennas, 1]`` and the result ``[elements, senders, 1]``.
    """
    _, antennas, senders = channel.shape
    if antennas >= senders:
        gram = _add_noise(channel.mH @ channel, noise_power)
        return torch.linalg.solve(gram, channel.mH @ received)
    gram = _add_noise(channel @ channel.mH, noise_power)
    return channel.mH @ torch.linalg.solve(gram, received)


def _add_noise(gram: Tensor, noise_power: Number) -> Tensor:
    """Add σ²·I to each matrix, in place."""
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += diagonal * RELATIVE_LOADING + (noise_power + LEAST_LOADING)
    return gram


def _pieces(grid: Tensor) -> tuple[Tensor, ...]:
    antennas = len(grid)
    return grid.split(max(1, MATCHED_PIECE_GAINS // antennas), -1)
