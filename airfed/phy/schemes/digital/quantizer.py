"""From a device's values to blocks of bits, and back."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.schemes.digital.block_code import CRC_BITS

LEAST_DATA_BITS = 16
"""A shorter block is padded."""


class Quantizer(NamedTuple):
    """Rounds on a uniform scale up to the largest magnitude, and cuts the vector into blocks of equal size."""

    blocks: int
    values_per_block: int
    bits_per_value: int

    @classmethod
    def for_length(cls, length: int, bits_per_value: int, most_block_bits: int) -> Self:
        most_values = (most_block_bits - CRC_BITS) // bits_per_value
        least_values = math.ceil(LEAST_DATA_BITS / bits_per_value)
        blocks = math.ceil(length / most_values)
        return cls(blocks, max(math.ceil(length / blocks), least_values), bits_per_value)

    @property
    def data_bits(self) -> int:
        """Of one block."""
        return self.values_per_block * self.bits_per_value

    @property
    def information_bits(self) -> int:
        """Of one block with its CRC."""
        return self.data_bits + CRC_BITS

    @property
    def peak_steps(self) -> int:
        """The steps from zero to a device's largest magnitude."""
        return 2 ** (self.bits_per_value - 1) - 1

    def to_bits(self, values: Tensor) -> Tensor:
        """From ``[length]`` values to ``[blocks, data bits]``: offset binary, with the least significant bit first."""
        peak = values.abs().max().item() or 1
        steps = (values / peak * self.peak_steps).round().long()
        padding = self.blocks * self.values_per_block - len(values)
        levels = torch.nn.functional.pad(steps + self.peak_steps, (0, padding))
        bits = (levels[:, None] >> torch.arange(self.bits_per_value)) & 1
        return bits.view(self.blocks, -1) ^ self._whitening()

    def to_steps(self, bits: Tensor) -> Tensor:
        """From the bits of `to_bits` to each value's steps from zero, ``[blocks, values per block]``."""
        bits = (bits.long() ^ self._whitening()).view(self.blocks, self.values_per_block, -1)
        levels = (bits << torch.arange(self.bits_per_value)).sum(-1)
        return levels - self.peak_steps

    def _whitening(self) -> Tensor:
        """Bits that are added to the data to make ones and zeros equally common, ``[blocks, data bits]``."""
        return torch.randint(2, (self.blocks, self.data_bits), generator=rng.generator(0, "whitening"))
