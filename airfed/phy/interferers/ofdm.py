"""A neighbouring cell."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.interferers.base import Interferer, Source
from airfed.phy.setup import Setup

PAGE_SYMBOLS = 16
"""So many are drawn at a time, so that a symbol is the same wherever a chunk cuts it."""


class OfdmCell(Interferer):
    """Another cell with the same numerology, which sends QPSK on all subcarriers and keeps its own timing."""

    kind: str = "ofdm"
    is_even: ClassVar[bool] = True

    def source(self, setup: Setup, seed: int) -> Source:
        ofdm = setup.ofdm
        page_length = PAGE_SYMBOLS * ofdm.symbol_length
        head_start = rng.key(seed, "timing") % page_length

        def page(number: int) -> Tensor:
            shape = (PAGE_SYMBOLS, ofdm.subcarriers, 2)
            bits = torch.randint(2, shape, generator=rng.generator(seed, "page", number))
            return ofdm.modulate(torch.view_as_complex((2 * bits - 1) / math.sqrt(2)))

        def samples(first: int, count: int) -> Tensor:
            first_page, skipped = divmod(first + head_start, page_length)
            pages = range(first_page, first_page + math.ceil((skipped + count) / page_length))
            return torch.cat([page(number) for number in pages])[skipped : skipped + count]

        return samples
