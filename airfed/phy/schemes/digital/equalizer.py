"""From the server's grid to each sender's symbols, with the noise that is left on them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.phy.arrays import power_of
from airfed.phy.schemes.digital import qam
from airfed.phy.schemes.views import ServerView

LEAST_CHANNEL_ENERGY = 1e-30
"""Keeps the equalizer from dividing by zero."""
LEAST_DISTORTION = 1e-4
"""Beyond 40 dB a device's own distortion outweighs the noise, and the demapper must not be surer than that."""
ESTIMATION_ERROR = 2 / 3
"""Of a gain that is interpolated between two pilots, as a share of the noise on one."""
QAM_POWER_VARIANCE = 0.4
"""No constellation's symbols vary more in power."""
LEVEL_SIGMAS = 3
"""By how many standard errors a burst's power must fall short to be made up."""
DISTORTIONS = torch.logspace(-4, 0, 41, dtype=torch.float32)
"""Those that are tried, relative to the symbols' power."""
DISTORTION_SYMBOLS = 512
"""So many are enough to tell."""
SIGNIFICANCE = 4.0
"""By how many nats a distortion must be likelier than none."""


class Equalized(NamedTuple):
    """One sender's symbols at unit mean power. Both tensors have the same shape."""

    symbols: Tensor
    noise_powers: Tensor


def equalize(grid: Tensor, view: ServerView, elements: list[int], adapts: bool) -> list[Equalized | None]:
    """Maximum-ratio combining, ``hᴴ·y / hᴴ·h``, of each sender's first ``elements``; none if it has sent nothing.

    Args:
        grid: ``[antennas, senders, elements]``.
        view: With the channel, shaped like the grid.
        elements: How many each sender has sent.
        adapts: If not, the CSI is taken at face value, and an estimated one with twice the noise.
    """
    channel = view.channel * math.sqrt(view.setup.power)
    channel_powers = power_of(channel)
    channel_energies = channel_powers.sum(0).clamp(min=LEAST_CHANNEL_ENERGY)
    combined = (channel.conj() * grid).sum(0) / channel_energies
    gain_counts = len(grid) * torch.tensor(elements).clamp(min=1)
    mean_powers = channel_powers.sum((0, 2)) / gain_counts
    trusts, noise_powers = trust(mean_powers, gain_counts, view)
    if not adapts and view.setup.csi == "estimated":
        trusts = torch.ones_like(trusts)
        noise_powers = torch.full_like(noise_powers, 2 * view.noise_power)
    noise_powers = noise_powers.maximum(LEAST_DISTORTION * mean_powers)
    senders: list[Equalized | None] = []
    for place, count in enumerate(elements):
        if not count:
            senders.append(None)
            continue
        symbols = combined[place, :count] / trusts[place]
        energies = channel_energies[place, :count] * trusts[place] ** 2
        equalized = Equalized(symbols, noise_powers[place] / energies)
        senders.append(_levelled(equalized) if adapts and view.setup.csi == "oracle" else equalized)
    return senders


def estimation_error(view: ServerView) -> float:
    """The variance e of the error in the server's CSI, with the transmit power taken as part of the channel."""
    return ESTIMATION_ERROR * view.noise_power if view.setup.csi == "estimated" else 0.0


def trust(mean_powers: Tensor, gain_counts: Tensor, view: ServerView) -> tuple[Tensor, Tensor]:
    """The ρ for which ``ρ·ĥ`` is the best guess of a gain, and the noise ``σ² + ρ·e`` that this guess leaves.

    With Ω the power of the true gains, ``ρ = Ω / (Ω + e)``. The estimates have the ``mean_powers`` Ω + e, from which
    an Ω below their standard error cannot be told.
    """
    error = estimation_error(view)
    if not error:
        return torch.ones_like(mean_powers), torch.full_like(mean_powers, view.noise_power)
    true_powers = (mean_powers - error).maximum(error / gain_counts.sqrt())
    trusts = true_powers / (true_powers + error)
    return trusts, view.noise_power + trusts * error


def _levelled(equalized: Equalized) -> Equalized:
    """Scaled to unit power if the symbols clearly lack it. Unlike pilots, the oracle misses an amplifier's loss."""
    symbols, noise_powers = equalized
    noise = noise_powers.double()
    weights = 1 / (QAM_POWER_VARIANCE + 2 * noise + noise**2)  # The inverse variance of each symbol's power.
    power = ((power_of(symbols.to(torch.complex128)) - noise) * weights).sum().item() / weights.sum().item()
    standard_error = weights.sum().item() ** -0.5
    if not LEVEL_SIGMAS * standard_error < min(power, 1 - power):
        return equalized
    return Equalized(symbols / math.sqrt(power), noise_powers / power)


def distortion(equalized: Equalized, bits_per_symbol: int) -> float:
    """By maximum likelihood, the power by which the symbols scatter beyond their noise; 0 unless that is clear.

    It stands for all that the server has no model of, such as an amplifier, phase noise or a short prefix.
    """
    stride = math.ceil(equalized.symbols.numel() / DISTORTION_SYMBOLS)
    symbols = equalized.symbols.flatten()[::stride]
    noise_powers = equalized.noise_powers.flatten()[::stride]
    noticeable = DISTORTIONS[DISTORTIONS.gt(noise_powers.median() / 10)]
    candidates = torch.cat((torch.zeros(1), noticeable))
    likelihoods = qam.log_likelihood(symbols, noise_powers + candidates[:, None], bits_per_symbol)
    best = likelihoods.argmax()
    return candidates[best].item() if likelihoods[best] > likelihoods[0] + SIGNIFICANCE else 0.0
