"""How many symbols of which modulation a block needs, by the mutual information that they carry."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

HIGHEST_CODE_RATE = 0.9
CODE_RATES, LONG_BLOCK_EXCESS, SHORT_BLOCK_EXCESS = np.transpose(
    [
        (0.00, 0.355, 7.5),
        (0.20, 0.165, 4.65),
        (0.35, 0.170, 2.95),
        (0.50, 0.115, 2.1),
        (0.66, 0.075, 1.65),
        (0.75, 0.065, 1.2),
        (0.82, 0.040, 0.95),
        (0.90, 0.028, 0.7),
    ]
)
"""The a and b of `needed_information`. They are fitted to the decoder's thresholds for blocks of 40, 152 and 1,024
bits, which are much the same for all modulations, with fading and without. Below 1/5 the codeword is repeated."""

Information = dict[int, float]
"""The bits of mutual information in one symbol on some link, by the bits per symbol of each modulation."""


class Format(NamedTuple):
    """How each block is sent in one attempt."""

    bits_per_symbol: int
    symbols: int

    @classmethod
    def at_rate(cls, information_bits: int, bits_per_symbol: int, code_rate: float) -> "Format":
        return cls(bits_per_symbol, math.ceil(information_bits / code_rate / bits_per_symbol))

    @property
    def coded_bits(self) -> int:
        return self.bits_per_symbol * self.symbols


def needed_information(information_bits: int, coded_bits: float) -> float:
    """The mutual information with which about 97% of the blocks of k bits pass: ``k·(1 + a + b/√k)``."""
    code_rate = information_bits / coded_bits
    long_block_excess = np.interp(code_rate, CODE_RATES, LONG_BLOCK_EXCESS)
    short_block_excess = np.interp(code_rate, CODE_RATES, SHORT_BLOCK_EXCESS) / math.sqrt(information_bits)
    return float(information_bits * (1 + long_block_excess + short_block_excess))


class Demand(NamedTuple):
    """What an attempt must bring for one block."""

    information_bits: int
    margin: float
    """A factor on `needed_information`."""
    sent_bits: int = 0
    """The coded bits of the attempts before."""
    gathered: float = 0.0
    """The information that they have brought."""
    least: float = 0.0
    """The information that it must add, even if that gathered should have been enough."""

    def is_met(self, format_: Format, link: Information) -> bool:
        coded_bits = self.sent_bits + format_.coded_bits
        if self.information_bits > HIGHEST_CODE_RATE * coded_bits:
            return False
        missing = self.margin * needed_information(self.information_bits, coded_bits) - self.gathered
        return format_.symbols * link[format_.bits_per_symbol] >= max(missing, self.least)


def shortest(demand: Demand, link: Information, modulations: Sequence[int], most_symbols: int) -> Format | None:
    """The format with the fewest symbols that meets the demand; none if it would take more than ``most_symbols``."""
    best = None
    for bits_per_symbol in modulations:
        too_few = 0
        enough = most_symbols if best is None else best.symbols - 1
        if enough < 1 or not demand.is_met(Format(bits_per_symbol, enough), link):
            continue
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if demand.is_met(Format(bits_per_symbol, middle), link):
                enough = middle
            else:
                too_few = middle
        best = Format(bits_per_symbol, enough)
    return best


def densest(demand: Demand, link: Information, modulations: Sequence[int], code_rate: float) -> Format:
    """The highest of the rising ``modulations`` that meets the demand at this rate; the lowest if none does."""
    formats = [Format.at_rate(demand.information_bits, bits_per_symbol, code_rate) for bits_per_symbol in modulations]
    sufficient = [format_ for format_ in formats if demand.is_met(format_, link)]
    return sufficient[-1] if sufficient else formats[0]
