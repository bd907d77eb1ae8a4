"""Sionna's 5G LDPC code with a CRC, of whose codewords any part may be sent."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from airfed.phy.sionna_import import sionna

CRC_BITS = 24
DECODER_ITERATIONS = (3, 20)
"""Only the blocks that a few iterations miss get the full count."""
BLOCKS_AT_ONCE = 64
KEPT_CODES = 64
"""They are slow to build, and each device's link may call for another."""

_building = threading.Lock()
"""Sionna finishes building a block at its first call, which must not happen on two threads at once."""


class DecodedBlocks(NamedTuple):
    bits: Tensor
    """Without the CRC, ``[blocks, data bits]``."""
    passed: Tensor
    """Whether each one's CRC holds, ``[blocks]``."""


@dataclass(frozen=True)
class BlockCode:
    """A codeword starts with the data and goes on with parity, so a longer part of it is a code of a lower rate."""

    information_bits: int
    """Of a block, its CRC included."""
    base_graph: str

    @classmethod
    def for_rate(cls, information_bits: int, code_rate: float) -> Self:
        """With the base graph that 5G takes for a first attempt at this rate (TS 38.212, 6.2.2)."""
        is_short_or_robust = information_bits <= 292 or (information_bits <= 3824 and code_rate <= 0.67)
        return cls(information_bits, "bg2" if is_short_or_robust else "bg1")

    @property
    def codeword_bits(self) -> int:
        """At the lowest rate, which is 1/3 or 1/5."""
        return self.information_bits * {"bg1": 3, "bg2": 5}[self.base_graph]

    def encode(self, bits: Tensor) -> Tensor:
        """From ``[blocks, data bits]`` to ``[blocks, codeword bits]``."""
        crc = _crc(self.information_bits)
        encoder = _encoder(self, self.codeword_bits)
        return encoder(crc(bits.float()))

    def decode(self, llrs: Tensor) -> DecodedBlocks:
        """From the log-likelihood ratios of the codewords' first bits, ``[blocks, bits]``; 0 for one not heard."""
        with _building:
            crc = _crc(self.information_bits)
            decoder = _decoder(self, llrs.shape[1])
        bits = torch.zeros(len(llrs), self.information_bits - CRC_BITS)
        passed = torch.zeros(len(llrs), dtype=torch.bool)
        for iterations in DECODER_ITERATIONS:
            if passed.all():
                break
            failed = (~passed).nonzero()[:, 0]
            for rows in failed.split(BLOCKS_AT_ONCE):
                decoded = decoder(llrs[rows], num_iter=iterations)
                bits[rows] = decoded[:, :-CRC_BITS]
                crc_holds = (crc(bits[rows]) == decoded).all(1)
                # A decoder that has heard nothing gives all zeros, whose CRC holds; whitened data is never all zeros.
                passed[rows] = crc_holds & decoded.any(1)
        return DecodedBlocks(bits, passed)


@lru_cache(KEPT_CODES)
def _crc(information_bits: int) -> Any:
    crc = sionna().fec.crc.CRCEncoder("CRC24A", device="cpu")
    crc(torch.zeros(1, information_bits - CRC_BITS))
    return crc


@lru_cache(KEPT_CODES)
def _encoder(code: BlockCode, coded_bits: int) -> Any:
    return sionna().fec.ldpc.LDPC5GEncoder(code.information_bits, coded_bits, bg=code.base_graph, device="cpu")


@lru_cache(KEPT_CODES)
def _decoder(code: BlockCode, coded_bits: int) -> Any:
    """It leaves out the checks of the parity beyond ``coded_bits``, and so is faster at a higher rate."""
    decoder = sionna().fec.ldpc.LDPC5GDecoder(_encoder(code, coded_bits), device="cpu")
    decoder(torch.zeros(1, coded_bits), num_iter=1)
    return decoder
