"""Hybrid ARQ: each attempt sends another stretch of the codewords, and the server decodes them all together."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.phy.schemes.digital import equalizer, qam
from airfed.phy.schemes.digital.block_code import BlockCode, DecodedBlocks
from airfed.phy.schemes.digital.equalizer import Equalized
from airfed.phy.schemes.digital.link_adaptation import Format, Information

FUTILE_SHARE = 0.5
"""With less information than this share of a block's bits, the decoder is spared the attempt."""
MEASURED_SYMBOLS = 4096
"""So many of a burst are enough to tell what its link carries."""


class Attempt(NamedTuple):
    """What one sender sends in one exchange."""

    format: Format
    blocks: Tensor
    """The numbers of those that it sends."""
    scrambling: Tensor
    """Which bits are flipped, ``[blocks, coded bits]``."""


@dataclass
class Transmission:
    """What a device has to send, and how far it has come."""

    code: BlockCode
    data: Tensor
    """``[blocks, data bits]``."""
    sent_bits: int = 0
    """Of each block that it still sends."""

    def send(self, attempt: Attempt) -> Tensor:
        """The next burst, ``[elements]``, at unit mean power."""
        codewords = self.code.encode(self.data[attempt.blocks])
        bits = codewords[:, _places(self.code, self.sent_bits, attempt.format)]
        self.sent_bits += attempt.format.coded_bits
        return qam.modulate(bits.logical_xor(attempt.scrambling).float(), attempt.format.bits_per_symbol).flatten()


class Burst(NamedTuple):
    """An attempt as it has arrived."""

    attempt: Attempt
    places: Tensor
    """Of its bits in a codeword, ``[coded bits]``."""
    heard: Equalized
    """``[blocks, symbols]``."""


@dataclass
class Reception:
    """What the server has of one sender's blocks. Those that still fail have been in every burst."""

    code: BlockCode
    decoded: DecodedBlocks
    adapts: bool
    """If not, there is only one burst, whose format is the same for all senders and whose distortion is not needed."""
    bursts: list[Burst] = field(default_factory=list)
    distortion: float = 0.0
    """The most that a burst has shown. A dense constellation hides much of it, so it holds for earlier ones too."""

    @property
    def failed(self) -> Tensor:
        """The numbers of the blocks that have not passed."""
        return (~self.decoded.passed).nonzero()[:, 0]

    @property
    def sent_bits(self) -> int:
        """Of a block that still fails."""
        return sum(burst.attempt.format.coded_bits for burst in self.bursts)

    @property
    def sent_symbols(self) -> int:
        return sum(burst.attempt.format.symbols for burst in self.bursts)

    def receive(self, attempt: Attempt, heard: Equalized) -> None:
        """Take a burst of ``[elements]``, and decode its blocks with all that has come of them."""
        if self.adapts:
            self.distortion = max(self.distortion, equalizer.distortion(heard, attempt.format.bits_per_symbol))
        by_block = Equalized(*(tensor.view(len(attempt.blocks), -1) for tensor in heard))
        self.bursts.append(Burst(attempt, _places(self.code, self.sent_bits, attempt.format), by_block))
        if self.adapts and self.gathered() < FUTILE_SHARE * self.code.information_bits:
            return
        latest = self.code.decode(self._combined_llrs(attempt.blocks))
        self.decoded = DecodedBlocks(
            self.decoded.bits.index_copy(0, attempt.blocks, latest.bits),
            self.decoded.passed.index_copy(0, attempt.blocks, latest.passed),
        )

    def link(self, burst: Burst) -> Information:
        """What a symbol of each modulation would have carried in a burst."""
        noise_powers = burst.heard.noise_powers.flatten()
        stride = math.ceil(len(noise_powers) / MEASURED_SYMBOLS)
        snrs = 1 / (noise_powers[::stride].double() + self.distortion)
        return dict(zip(qam.BITS_PER_SYMBOL.values(), qam.information(snrs.numpy()).tolist(), strict=True))

    def gathered(self) -> float:
        """The information that all bursts have brought about a block that still fails."""
        total = 0.0
        for burst in self.bursts:
            format_ = burst.attempt.format
            total += format_.symbols * self.link(burst)[format_.bits_per_symbol]
        return total

    def _combined_llrs(self, blocks: Tensor) -> Tensor:
        """The sum over the bursts, for as much of these blocks' codewords as has been sent, ``[blocks, bits]``."""
        total = torch.zeros(len(blocks), min(self.sent_bits, self.code.codeword_bits))
        for attempt, places, heard in self.bursts:
            rows = torch.isin(attempt.blocks, blocks)
            noise_powers = heard.noise_powers[rows] + self.distortion
            llrs = qam.demodulate(heard.symbols[rows], noise_powers, attempt.format.bits_per_symbol)
            total.index_add_(1, places, torch.where(attempt.scrambling[rows], -llrs, llrs))
        return total


def _places(code: BlockCode, sent_bits: int, format_: Format) -> Tensor:
    """An attempt goes on where the one before has stopped, and after a codeword's end from its start."""
    return (sent_bits + torch.arange(format_.coded_bits)) % code.codeword_bits
