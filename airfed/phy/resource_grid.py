"""From a scheme's resource elements to a frame's symbols and subcarriers, and back."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.frame import Block, Frame
from airfed.phy.interleaver import Interleaver, shuffled_rows
from airfed.phy.pilots import PilotPattern, known_symbol
from airfed.phy.scrambler import Scrambler
from airfed.phy.setup import Setup
from airfed.phy.window import Window


@dataclass
class Placement:
    """What lies on the positions of a block."""

    block: Block
    index: Tensor
    """Of each position's element in the flattened grid. A position without one has the index just past the grid."""
    phase: Tensor
    """The scrambler's factor on each position, and zero where there is no element."""


class ResourceMapper:
    """Interleaves and scrambles a frame's elements: anew in each round, but alike for every device and slot."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.ofdm = frame.ofdm
        self.grid_size = frame.window.slots * frame.window.elements
        # The nodes that share a process all ask for the same block in turn, so the latest is kept.
        self._on_subcarriers: Placement | None = None
        self._on_bins: Placement | None = None

    @cached_property
    def _randomizers(self) -> tuple[Interleaver, Scrambler]:
        frame = self.frame
        subcarriers = self.ofdm.subcarriers
        random = rng.generator(frame.setup.seed, "frame", frame.window.round)
        order = torch.randperm(subcarriers, generator=random)
        sequence = rng.phasors(2 * subcarriers, random)
        rows = shuffled_rows(frame.data_symbols, random)
        order_shifts, sequence_shifts = torch.randint(subcarriers, (2, frame.slot_symbols), generator=random)
        if frame.pilots:
            past_the_elements = torch.full((frame.slot_symbols,), frame.window.elements)
            rows = past_the_elements.masked_scatter(frame.pilots.is_data, rows)
        return Interleaver(order, rows, order_shifts, frame.data_symbols), Scrambler(sequence, sequence_shifts)

    def placement(self, block: Block) -> Placement:
        """With ``[symbols, subcarriers]`` positions."""
        if self._on_subcarriers and self._on_subcarriers.block == block:
            return self._on_subcarriers
        interleaver, scrambler = self._randomizers
        window = self.frame.window
        symbols = block.numbers()
        within_slot = symbols % self.frame.slot_symbols
        index = interleaver.elements(within_slot)
        empty = index >= window.elements
        if window.slots > 1:
            slots = symbols // self.frame.slot_symbols
            index.add_((slots * window.elements)[:, None])
        index.masked_fill_(empty, self.grid_size)
        phase = scrambler.phases(within_slot).masked_fill_(empty, 0)
        self._on_subcarriers = Placement(block, index, phase)
        return self._on_subcarriers

    def _placement_on_bins(self, block: Block) -> Placement:
        """With ``[symbols, fft_size]`` positions, whose indices are flattened and all within the grid."""
        if not (self._on_bins and self._on_bins.block == block):
            placement = self.placement(block)
            index = self.ofdm.spread(placement.index.clamp(max=self.grid_size - 1))
            self._on_bins = Placement(block, index.flatten(), self.ofdm.spread(placement.phase))
        return self._on_bins

    def modulate(self, grid: Tensor, device: int, precoder: Tensor | None = None) -> Iterator[Tensor]:
        """A device's burst for its ``[slots, elements]`` grid, in chunks of ``[samples]``.

        A ``precoder`` of ``[subcarriers or 1]`` multiplies payload and pilots alike.
        """
        elements = grid.reshape(-1)
        for block in self.frame.blocks_of_turn(0, self.frame.chunk_symbols):
            placement = self._placement_on_bins(block)
            bins = elements.index_select(0, placement.index).view(block.symbols, -1).mul_(placement.phase)
            if self.frame.pilots:
                self._insert_pilots(bins, block, self.frame.pilots, device)
            if precoder is not None:
                bins.mul_(self.ofdm.spread(precoder.expand(self.ofdm.subcarriers)))
            yield self.ofdm.synthesize(bins)

    def _insert_pilots(self, bins: Tensor, block: Block, pattern: PilotPattern, device: int) -> None:
        window = self.frame.window
        place_in_group = window.devices.index(device) if window.csi == "each" else 0
        is_own = torch.isin(block.numbers() % self.frame.slot_symbols, pattern.positions[:, place_in_group])
        pilot = known_symbol(self.ofdm.subcarriers) * self.frame.setup.power**0.5
        bins[is_own] = self.ofdm.spread(pilot)

    def positions(self) -> Tensor:
        """Where in a burst each element lies, as ``symbol · subcarriers + subcarrier``: ``[slots, elements]``."""
        positions = torch.empty(self.grid_size + 1, dtype=torch.int64)
        for block in self.frame.blocks_of_turn(0, self.frame.chunk_symbols):
            index = self.placement(block).index.flatten()
            positions[index] = torch.arange(len(index)) + block.first * self.ofdm.subcarriers
        return positions[:-1].view(self.frame.window.slots, -1)

    def arrange(self, blocks: Iterable[tuple[Block, Tensor]], *leading: int) -> Tensor:
        """Put channel gains that are given by position into the order of the elements. See `ResourceGrid`."""
        grid = ResourceGrid(self, *leading)
        for block, gains in blocks:
            grid.put_gains(block, gains)
        return grid.elements()


class ResourceGrid:
    """Gathers blocks back into ``[*leading, turns · slots, elements]``."""

    def __init__(self, mapper: ResourceMapper, *leading: int) -> None:
        self.mapper = mapper
        self.leading = leading
        rows = mapper.grid_size + 1  # The last takes what lies on the positions without an element.
        # Antennas come last in memory, so that moving an element is one contiguous copy.
        self.store = torch.empty(mapper.frame.turns, rows, math.prod(leading), dtype=torch.complex64)

    def put_symbols(self, block: Block, symbols: Tensor) -> None:
        """Descramble and store received ``[*leading, symbols, subcarriers]``."""
        placement = self.mapper.placement(block)
        self._put(placement, symbols * placement.phase.conj_physical())

    def put_gains(self, block: Block, gains: Tensor) -> None:
        """Store a channel's gains, which broadcast to ``[*leading, symbols, subcarriers]``."""
        placement = self.mapper.placement(block)
        self._put(placement, gains.expand(*self.leading, *placement.index.shape))

    def _put(self, placement: Placement, values: Tensor) -> None:
        index = placement.index.flatten()
        self.store[placement.block.turn].index_copy_(0, index, values.reshape(-1, len(index)).T)

    def elements(self) -> Tensor:
        return self.store[:, :-1].permute(2, 0, 1).reshape(*self.leading, -1, self.mapper.frame.window.elements)


class MapperCache:
    """Keeps the latest window's mapper. The nodes of one process share a cache, and so build its tables once."""

    def __init__(self) -> None:
        self.latest: ResourceMapper | None = None

    def of(self, setup: Setup, window: Window) -> ResourceMapper:
        if self.latest is None or self.latest.frame.window is not window:
            self.latest = ResourceMapper(Frame(setup, window))
        return self.latest
