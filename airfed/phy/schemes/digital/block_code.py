"""Blocks in Sionna's 5G LDPC code with a CRC, of whose codewords any part may be sent."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor

from airfed.phy.sionna_import import sionna

if TYPE_CHECKING:
    from airfed.phy.schemes.digital.ldpc import Ldpc

CRC_BITS = 24
KEPT_CODES = 64
"""They are slow to build."""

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
        checked = _crc(self.information_bits)(bits.float())
        return torch.from_numpy(_ldpc(self).encode(checked.numpy())[:, : self.codeword_bits])

    def decode(self, llrs: Tensor) -> DecodedBlocks:
        """From the log-likelihood ratios of the codewords' first bits, ``[blocks, bits]``; 0 for one not heard."""
        with _building:
            crc = _crc(self.information_bits)
            ldpc = _ldpc(self)
        decoded = torch.from_numpy(ldpc.decode(llrs.numpy())).float()
        bits = decoded[:, :-CRC_BITS]
        crc_holds = (crc(bits) == decoded).all(1)
        # A decoder that has heard nothing gives all zeros, whose CRC holds; whitened data is never all zeros.
        return DecodedBlocks(bits, crc_holds & decoded.any(1))


@lru_cache(KEPT_CODES)
def _crc(information_bits: int) -> Any:
    crc = sionna().fec.crc.CRCEncoder("CRC24A", device="cpu")
    crc(torch.zeros(1, information_bits - CRC_BITS))
    return crc


@lru_cache(KEPT_CODES)
def _ldpc(code: BlockCode) -> "Ldpc":
    from airfed.phy.schemes.digital.ldpc import Ldpc  # It loads Numba.

    encoder = sionna().fec.ldpc.LDPC5GEncoder
    sionnas = encoder(code.information_bits, code.codeword_bits, bg=code.base_graph, device="cpu")
    return Ldpc(sionnas.pcm, sionnas.z, code.information_bits)
