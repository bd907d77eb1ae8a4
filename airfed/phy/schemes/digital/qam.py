"""Gray-labelled QAM of unit mean power: its symbols, its soft bits, and how much it can carry."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from airfed.phy.sionna_import import sionna

BITS_PER_SYMBOL = {"qpsk": 2, "16qam": 4, "64qam": 6, "256qam": 8}
LEAST_LOG_LIKELIHOOD = -60
"""Relative to the nearest level's. It keeps every sum of likelihoods above zero."""
TABLE_SNRS_DB = np.arange(-50, 40, 0.25)
QUADRATURE_POINTS = 32


def modulate(bits: Tensor, bits_per_symbol: int) -> Tensor:
    """From ``[blocks, bits]`` to ``[blocks, symbols]``. As in 5G, a block's first bits get the safest places."""
    interleaved = bits.unflatten(1, (bits_per_symbol, -1)).transpose(1, 2)
    return _mapper(bits_per_symbol)(interleaved.flatten(1))


def demodulate(symbols: Tensor, noise_powers: Tensor, bits_per_symbol: int) -> Tensor:
    """From equalized ``[blocks, symbols]`` and the noise on each to ``log P(1)/P(0)``, ``[blocks, bits]``."""
    levels, labels = _labelled_levels(bits_per_symbol)
    logs = (torch.view_as_real(symbols)[..., None] - levels).square_().div_(-noise_powers[..., None, None])
    likelihoods = (logs - logs.amax(-1, keepdim=True)).clamp_(min=LEAST_LOG_LIKELIHOOD).exp_()
    llrs = ((likelihoods @ labels) / (likelihoods @ (1 - labels))).log_()  # [blocks, symbols, axes, bits of an axis]
    return llrs.permute(0, 3, 2, 1).flatten(1)


def log_likelihood(symbols: Tensor, noise_powers: Tensor, bits_per_symbol: int) -> Tensor:
    """Of equalized ``[symbols]`` that are not known, under each row of ``[rows, symbols]`` noise, up to a constant."""
    levels = torch.from_numpy(_levels(bits_per_symbol)).float()
    squared_distances = (torch.view_as_real(symbols)[..., None] - levels).square()
    on_each_axis = (-squared_distances / noise_powers[..., None, None]).logsumexp(-1)
    return (on_each_axis.sum(-1) - noise_powers.log()).sum(-1)


def information(snrs: np.ndarray) -> np.ndarray:
    """The mean bits that a symbol carries to the decoder, from ``[..., symbols]`` SNRs to ``[..., modulations]``."""
    snrs_db = 10 * np.log10(snrs.clip(min=1e-30))
    tables = map(_information_table, BITS_PER_SYMBOL.values())
    return np.stack([np.interp(snrs_db, TABLE_SNRS_DB, table).mean(-1) for table in tables], -1)


@cache
def _information_table(bits_per_symbol: int) -> np.ndarray:
    """The capacity of bit-interleaved coded modulation, ``Σ_bits 1 + E[log₂ P(bit | y)]``, at `TABLE_SNRS_DB`.

    The two axes carry the same, and the mean over the noise is by Gauss-Hermite quadrature.
    """
    levels = _levels(bits_per_symbol)
    places = np.arange(len(levels))
    gray_labels = places ^ (places >> 1)
    noise, weights = np.polynomial.hermite.hermgauss(QUADRATURE_POINTS)
    amplitudes = 10 ** (TABLE_SNRS_DB / 20)
    distances = amplitudes[:, None, None] * (levels[:, None] - levels)
    likelihoods = np.exp(-((distances[:, None] + noise[:, None, None]) ** 2))  # [SNRs, noise, sent, supposed]
    on_one_axis = np.zeros(len(TABLE_SNRS_DB))
    for place in range(bits_per_symbol // 2):
        bits = (gray_labels >> place) & 1
        posteriors = (likelihoods * (bits[:, None] == bits)).sum(-1) / likelihoods.sum(-1)
        on_one_axis += 1 + np.log2(posteriors).mean(-1) @ weights / weights.sum()
    return 2 * on_one_axis


def _levels(bits_per_symbol: int) -> np.ndarray:
    """Those of one axis, rising."""
    count = 2 ** (bits_per_symbol // 2)
    return np.arange(1 - count, count, 2) / math.sqrt(2 * (count**2 - 1) / 3)


@cache
def _mapper(bits_per_symbol: int) -> Any:
    return sionna().mapping.Mapper("qam", bits_per_symbol, device="cpu")


@cache
def _labelled_levels(bits_per_symbol: int) -> tuple[Tensor, Tensor]:
    """Those of one axis, and their ``[levels, bits]``. A symbol's bits go to its two axes in turn."""
    bits = bits_per_symbol // 2
    labels = ((torch.arange(2**bits)[:, None] >> torch.arange(bits)) & 1).float()
    return _mapper(bits_per_symbol)(labels.repeat_interleave(2, 1))[:, 0].real, labels
