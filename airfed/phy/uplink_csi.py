"""The uplink channels as the server knows them before it plans: from a sounding, or from the oracle."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from airfed.core.batching import Number
from airfed.phy.arrays import power_of
from airfed.phy.calibration import Symbols, mean_pilots, peak_delays
from airfed.phy.frame import Block, Frame
from airfed.phy.symbol_layout import SymbolLayout

ROUNDING = 1e-10
"""Gains that vary by less than this share of their power count as equal."""
FLAT_SIGMAS = 5
"""By how many standard errors a link's ripple must exceed the noise for its channel not to count as flat."""
DELAY_ANTENNAS = 8
"""So many are enough to find a link's delay."""


class Sounded(msgspec.Struct, array_like=True):
    """What the server measures in a sounding window, in which the devices send pilots in turn."""

    gains: Tensor
    """By least squares, and without the delays: ``[senders, antennas, subcarriers]``."""
    delays: list[float]
    """Samples by which each sender's strongest path came late. It takes them out of its payload too."""


class UplinkCsi(NamedTuple):
    """One gain for each link and block, which is a set of elements that share their gains."""

    gains: Tensor
    """``[senders, antennas, blocks]``."""
    blocks: Tensor
    """The block of each element, ``[slots or 1, elements or 1]``."""

    @classmethod
    def flat(cls, gains: Tensor) -> "UplinkCsi":
        """From ``[senders, antennas, 1]``."""
        return cls(gains, torch.zeros(1, 1, dtype=torch.int64))

    @classmethod
    def on_symbols(cls, gains: Tensor, layout: SymbolLayout) -> "UplinkCsi":
        """From ``[senders, antennas, slots or 1, symbols or 1, columns or 1]``."""
        window = layout.frame.window
        if gains.shape[2:] == (1, 1, 1):
            return cls.flat(gains[:, :, 0, 0])
        if gains.shape[2:4] == (1, 1):
            return cls(gains[:, :, 0, 0], layout.column_of_elements())
        on_elements = layout.on_elements(gains).expand(-1, -1, window.slots, window.elements)
        return cls(on_elements.flatten(2), torch.arange(window.slots * window.elements).view(window.slots, -1))

    @classmethod
    def at(cls, gains: Tensor, positions: Tensor) -> "UplinkCsi":
        """From gains for each subcarrier or each position, and the ``[slots, elements]`` positions that are used."""
        used, blocks = (positions % gains.shape[-1]).unique(return_inverse=True)
        return cls(gains[..., used], blocks)


def measure(frame: Frame, symbols: Symbols) -> Sounded:
    """``ĥ = y·x* / |x|²``, averaged over each turn's pilots."""
    ofdm = frame.ofdm
    gains = mean_pilots(frame, symbols) / math.sqrt(frame.setup.power)
    delays = peak_delays(gains[:, :DELAY_ANTENNAS], ofdm)
    return Sounded(gains * ofdm.delay(-delays)[:, None], delays.tolist())


def looks_flat(gains: Tensor, noise: float) -> bool:
    """Whether no link of ``[senders, antennas, subcarriers]`` varies across the band by more than noise explains."""
    _, antennas, subcarriers = gains.shape
    means = gains.mean(-1, keepdim=True)
    explained = noise * (1 + FLAT_SIGMAS / math.sqrt(antennas * subcarriers))
    return bool((_mean_power(gains - means) <= explained + ROUNDING * _mean_power(means)).all())


class Smoothed(NamedTuple):
    gains: Tensor
    """``[senders, antennas, subcarriers or 1]``."""
    errors: Tensor
    """The variance of a gain's error for each sender, ``[senders]``."""


def smoothed(gains: Tensor, noise: Number, flat: bool) -> Smoothed:
    """Take noise of a known variance out of ``[senders, antennas, subcarriers]``; ``flat`` ones keep one subcarrier.

    With m a link's mean across the band and v the variance about it, the Wiener estimate is ``m + s·(ĥ - m)`` with
    ``s = 1 - noise/v``. Its error is that of m, plus ``s·noise``.
    """
    senders, _, subcarriers = gains.shape
    means = gains.mean(-1, keepdim=True)
    if flat:
        return Smoothed(means, torch.ones(senders, dtype=torch.float64) * (noise / subcarriers))
    ripples = gains - means
    shares = (1 - noise / _mean_power(ripples)).nan_to_num(0).clamp(min=0)
    return Smoothed(means + shares.float() * ripples, noise * (shares.flatten() + 1 / subcarriers))


def _mean_power(gains: Tensor) -> Tensor:
    """Of each link, ``[senders, 1, 1]``."""
    return power_of(gains).double().mean((1, 2), keepdim=True)


def from_preview(preview: Iterable[tuple[Block, Tensor]], subcarriers: int) -> Tensor:
    """A medium's coming gains as ``[senders, antennas, n]``, where n is 1, the subcarriers or a burst's positions."""
    turns: dict[int, list[tuple[Block, Tensor]]] = {}
    for block, gains in preview:
        turns.setdefault(block.turn, []).append((block, gains))
    first_symbols = [blocks[0][1][:, :, :1] for blocks in turns.values()]
    pairs = zip(turns.values(), first_symbols, strict=True)
    if all(_are_equal(gains, first) for blocks, first in pairs for _, gains in blocks):
        still = torch.cat(first_symbols)[:, :, 0]
        return still[..., :1] if _are_equal(still, still[..., :1]) else still
    bursts = []
    for blocks in turns.values():
        bursts.append(torch.cat([gains.expand(-1, -1, block.symbols, subcarriers) for block, gains in blocks], 2))
    return torch.cat(bursts).flatten(2)


def _are_equal(gains: Tensor, reference: Tensor) -> bool:
    return bool((power_of(gains - reference) <= ROUNDING * power_of(reference)).all())
