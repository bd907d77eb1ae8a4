"""The server's channel estimate, from the pilots in a payload."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from airfed.phy.frame import Block, Frame
from airfed.phy.pilots import PilotPattern, known_symbol


class ChannelEstimator:
    """Least squares at the pilots, ``ĥ = y·x* / |x|²``, and linear interpolation in time between them."""

    def __init__(self, frame: Frame, pattern: PilotPattern) -> None:
        self.frame = frame
        self.pattern = pattern
        self.received_pilots: list[Tensor] = []

    def observe(self, block: Block, symbols: Tensor) -> None:
        """Take a block's ``[antennas, symbols, subcarriers]``. Blocks must come in order."""
        is_pilot = torch.isin(block.numbers() % self.frame.slot_symbols, self.pattern.positions)
        self.received_pilots.append(symbols[:, is_pilot])

    def gains(self) -> Iterator[tuple[Block, Tensor]]:
        """Blocks of ``[group_size, antennas, symbols, subcarriers]``: one sum, or one channel for each device."""
        frame = self.frame
        pattern = self.pattern
        estimates = self._least_squares()
        members = torch.arange(pattern.group_size)[:, None]
        for block in frame.blocks(frame.block_symbols(pattern.group_size * frame.setup.antennas)):
            symbols = block.numbers()
            slots = symbols // frame.slot_symbols
            group, share = pattern.between(symbols % frame.slot_symbols)
            group_in_burst = slots * pattern.groups + group
            before = estimates[block.turn][members, group_in_burst]
            after = estimates[block.turn][members, group_in_burst + 1]
            yield block, (before + (after - before) * share[..., None, None]).transpose(1, 2)

    def _least_squares(self) -> Tensor:
        """``[turns, group_size, slots · groups, antennas, subcarriers]``."""
        setup = self.frame.setup
        subcarriers = setup.ofdm.subcarriers
        inverse_pilot = known_symbol(subcarriers).conj() / math.sqrt(setup.power)
        estimates = torch.cat(self.received_pilots, 1) * inverse_pilot
        estimates = estimates.view(len(estimates), self.frame.turns, -1, self.pattern.group_size, subcarriers)
        return estimates.permute(1, 3, 2, 0, 4)
