"""The layout of a window in time: turns, slots and OFDM symbols."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.phy.pilots import PilotPattern
from airfed.phy.setup import Setup
from airfed.phy.stream import Signal
from airfed.phy.window import Window

CACHE_SAMPLES = 2**16
"""The most samples of one channel that are processed at a time."""


class Block(NamedTuple):
    """A run of OFDM symbols within one turn's burst."""

    turn: int
    first: int
    symbols: int

    def numbers(self) -> Tensor:
        """Of its symbols within the burst, ``[symbols]``."""
        return torch.arange(self.first, self.first + self.symbols)


class Frame:
    """A window is a row of turns, each turn has one burst, and a burst is a row of slots that start on a new symbol.

    Lengths are in samples.
    """

    def __init__(self, setup: Setup, window: Window) -> None:
        self.setup = setup
        self.window = window
        self.ofdm = setup.ofdm
        self.data_symbols = math.ceil(window.elements / self.ofdm.subcarriers)
        self.pilots = self._pilot_pattern()
        self.slot_symbols = self.data_symbols + (self.pilots.symbols if self.pilots else 0)
        self.burst_symbols = window.slots * self.slot_symbols
        self.burst_length = self.burst_symbols * self.ofdm.symbol_length
        self.turns = self._count_turns()
        self.length = self.turns * self.burst_length
        self.chunk_symbols = self.block_symbols(max(1, len(window.devices)), 2**22)
        """How many symbols a device sends at a time."""

    def _pilot_pattern(self) -> PilotPattern | None:
        if self.setup.csi != "estimated" or self.window.csi not in ("sum", "each"):
            return None
        group_size = len(self.window.devices) if self.window.csi == "each" else 1
        return PilotPattern(self.data_symbols, self.setup.pilots.spacing, group_size)

    def _count_turns(self) -> int:
        if not self.window.turns:
            return 1
        if self.window.purpose == "energy":
            return len(self.window.devices) + 1  # The last is silent, for the server to measure its noise.
        return len(self.window.devices)

    def block_symbols(self, channels: int, budget: int = 2**18) -> int:
        """Symbols to process at a time: few enough to stay in cache, and within ``budget`` samples in all."""
        samples = min(CACHE_SAMPLES, budget // channels)
        return max(1, samples // self.ofdm.symbol_length)

    def blocks(self, size: int) -> Iterator[Block]:
        """The blocks of all turns, of ``size`` symbols at most."""
        for turn in range(self.turns):
            yield from self.blocks_of_turn(turn, size)

    def blocks_of_turn(self, turn: int, size: int) -> Iterator[Block]:
        for first in range(0, self.burst_symbols, size):
            yield Block(turn, first, min(size, self.burst_symbols - first))

    def offset(self, block: Block) -> int:
        """A block's first sample, from the window's start."""
        return block.turn * self.burst_length + block.first * self.ofdm.symbol_length

    def senders(self, turn: int) -> tuple[int, ...]:
        return self.window.devices[turn : turn + 1] if self.window.turns else self.window.devices

    def of_senders(self, values: Tensor, turn: int) -> Tensor:
        """From a row for each of the window's devices, those of one turn's senders."""
        return values[turn : turn + 1] if self.window.turns else values

    def burst_start(self, device: int) -> int:
        """On the server's clock."""
        turn = self.window.devices.index(device) if self.window.turns else 0
        return self.window.start + turn * self.burst_length

    def demodulate(self, signal: Signal) -> Iterator[tuple[Block, Tensor]]:
        """The window's symbols, as blocks of ``[antennas, symbols, subcarriers]``."""
        for block in self.blocks(self.block_symbols(self.setup.antennas)):
            samples = signal(self.offset(block), block.symbols * self.ofdm.symbol_length)
            yield block, self.ofdm.demodulate(samples)
