"""Sionna's 5G link for blocks of bits: a CRC, the LDPC code and QAM."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.phy.sionna_import import sionna

CRC_BITS = 24
DECODER_ITERATIONS = (3, 20)
"""Only the blocks that a few iterations miss get the full count."""
BLOCKS_AT_ONCE = 64


class DecodedBlocks(NamedTuple):
    bits: Tensor
    """Without the CRC, ``[blocks, data bits]``."""
    passed: Tensor
    """Whether each one's CRC holds, ``[blocks]``."""


class BlockCode:
    """For blocks of ``information_bits``, their CRC included, which coding turns into ``coded_bits``."""

    def __init__(self, information_bits: int, coded_bits: int, bits_per_symbol: int) -> None:
        fec = sionna().fec
        mapping = sionna().mapping
        self.data_bits = information_bits - CRC_BITS
        self.crc = fec.crc.CRCEncoder("CRC24A", device="cpu")
        self.encoder = fec.ldpc.LDPC5GEncoder(information_bits, coded_bits, bits_per_symbol, device="cpu")
        self.decoders = [
            fec.ldpc.LDPC5GDecoder(self.encoder, num_iter=iterations, device="cpu") for iterations in DECODER_ITERATIONS
        ]
        self.mapper = mapping.Mapper("qam", bits_per_symbol, device="cpu")
        method = "maxlog" if bits_per_symbol == 2 else "app"  # For QPSK the cheaper rule is exact.
        self.demapper = mapping.Demapper(method, "qam", bits_per_symbol, device="cpu")
        # Sionna builds a block at its first call, which must not happen on two threads at once.
        silence = torch.zeros(1, coded_bits // bits_per_symbol, dtype=torch.complex64)
        self.decode(silence, torch.ones(1, 1))

    def encode(self, bits: Tensor) -> Tensor:
        """From ``[blocks, data bits]`` to QAM symbols of unit mean power, ``[blocks, symbols]``."""
        return self.mapper(self.encoder(self.crc(bits.float())))

    def decode(self, symbols: Tensor, noise_powers: Tensor) -> DecodedBlocks:
        """From equalized ``[blocks, symbols]`` and the noise on each. A block of all zeros never passes."""
        llrs = self.demapper(symbols, noise_powers)
        bits = torch.zeros(len(llrs), self.data_bits)
        passed = torch.zeros(len(llrs), dtype=torch.bool)
        for decoder in self.decoders:
            if passed.all():
                break
            failed = (~passed).nonzero()[:, 0]
            for rows in failed.split(BLOCKS_AT_ONCE):
                decoded = decoder(llrs[rows])
                bits[rows] = decoded[:, :-CRC_BITS]
                crc_holds = (self.crc(bits[rows]) == decoded).all(1)
                # A decoder that has heard nothing gives all zeros, whose CRC holds; whitened data is never all zeros.
                passed[rows] = crc_holds & decoded.any(1)
        return DecodedBlocks(bits, passed)


@lru_cache(maxsize=2)
def block_code(information_bits: int, coded_bits: int, bits_per_symbol: int) -> BlockCode:
    """The `BlockCode` of these sizes, which is slow to build and therefore kept."""
    return BlockCode(information_bits, coded_bits, bits_per_symbol)
