"""Gray-labelled QAM of unit mean power: its symbols, its soft bits, and how much it can carry."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from airfed.phy.sionna_import import sionna

BITS_PER_SYMBOL = {"qpsk": 2, "16qam": 4, "64qam": 6, "256qam": 8}
SYMBOLS_AT_ONCE = 1024
"""The demapper holds thousands of numbers for each."""
TABLE_SNRS_DB = np.arange(-50, 40, 0.25)
QUADRATURE_POINTS = 32


def modulate(bits: Tensor, bits_per_symbol: int) -> Tensor:
    """From ``[blocks, bits]`` to ``[blocks, symbols]``. As in 5G, a block's first bits get the safest places."""
    interleaved = bits.unflatten(1, (bits_per_symbol, -1)).transpose(1, 2)
    return _mapper(bits_per_symbol)(interleaved.flatten(1))


def demodulate(symbols: Tensor, noise_powers: Tensor, bits_per_symbol: int) -> Tensor:
    """From equalized ``[blocks, symbols]`` and the noise on each to ``log P(1)/P(0)``, ``[blocks, bits]``."""
    demapper = _demapper(bits_per_symbol)
    pieces = zip(symbols.flatten().split(SYMBOLS_AT_ONCE), noise_powers.flatten().split(SYMBOLS_AT_ONCE), strict=True)
    llrs = torch.cat([demapper(piece, noise) for piece, noise in pieces])
    return llrs.view(len(symbols), -1, bits_per_symbol).transpose(1, 2).flatten(1)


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
def _demapper(bits_per_symbol: int) -> Any:
    method = "maxlog" if bits_per_symbol == 2 else "app"  # For QPSK the cheaper rule is exact.
    demapper = sionna().mapping.Demapper(method, "qam", bits_per_symbol, device="cpu")
    demapper(torch.zeros(1, dtype=torch.complex64), torch.ones(1))  # Sionna builds it now, before threads share it.
    return demapper
