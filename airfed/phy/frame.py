"""Where a scheme's resource elements, and the pilots between them, sit in time and frequency."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import msgspec
import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.setup import Setup
from airfed.phy.stream import Signal

Csi = Literal["none", "sum", "each", "transmit"]
"""The fast fading that a scheme must know: the server the senders' summed channel or each one's, or each device
its own."""

Purpose = Literal["beacon", "energy", "reciprocity", "payload"]


class Window(msgspec.Struct, frozen=True, array_like=True, cache_hash=True):
    """One use of the air, as the orchestrator announces it. Only a beacon travels from server to devices."""

    round: int
    index: int
    """Counts the windows of a round."""
    purpose: Purpose
    start: int
    """In samples of the server's clock."""
    devices: tuple[int, ...]
    slots: int
    elements: int
    """In each slot."""
    turns: bool = False
    """Whether the devices send one after another, or all at once."""
    csi: Csi = "none"


class Block(NamedTuple):
    """A run of OFDM symbols within one turn's burst."""

    turn: int
    first: int
    symbols: int


@lru_cache(maxsize=4)
def known_symbol(subcarriers: int, which: int = 0) -> Tensor:
    """Unit-power symbols that all nodes know. The first is the uplink pilot."""
    return rng.phasors(subcarriers, rng.generator(0, "known symbol", which))


class Frame:
    """The layout of one window.

    A burst is a row of slots, and each slot starts on a new symbol. Elements are spread over the slot and their
    phases scrambled, anew in each round but alike for every device and slot.
    """

    def __init__(self, setup: Setup, window: Window) -> None:
        self.setup, self.window, self.ofdm = setup, window, setup.ofdm
        self.data_symbols = -(-window.elements // self.ofdm.subcarriers)
        measured = setup.csi == "estimated" and window.csi in ("sum", "each")
        self.pilot_group = 0 if not measured else len(window.devices) if window.csi == "each" else 1
        self.pilot_groups = -(-self.data_symbols // setup.pilots.spacing) + 1 if measured else 0
        self.slot_symbols = self.data_symbols + self.pilot_groups * self.pilot_group
        self.burst_symbols = window.slots * self.slot_symbols
        self.burst_length = self.burst_symbols * self.ofdm.symbol_length
        # An energy window ends with a silent turn, in which the server measures its noise.
        self.turns = len(window.devices) + (window.purpose == "energy") if window.turns else 1
        self.length = self.turns * self.burst_length
        self.chunk_symbols = self.block_symbols(len(window.devices), 2**22)
        self._placed: dict[Block, tuple[Tensor, Tensor]] = {}
        self._binned: dict[Block, tuple[Tensor, Tensor]] = {}
        """Each keeps only its last block, for which the nodes that share a process all ask in turn."""

    def block_symbols(self, channels: int, budget: int = 2**18) -> int:
        """Symbols to process at a time: few enough to stay in cache, and within ``budget`` samples in all."""
        return max(1, min(2**16, budget // channels) // self.ofdm.symbol_length)

    def blocks(self, size: int, only: int | None = None) -> Iterator[Block]:
        """The blocks of all turns, or of ``only`` one."""
        for turn in range(self.turns) if only is None else (only,):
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
        return self.window.start + (self.window.devices.index(device) * self.burst_length if self.window.turns else 0)

    @cached_property
    def pilot_positions(self) -> Tensor:
        """The symbols of a slot that are pilots, ``[groups, group]``. Groups open and close the slot."""
        group = torch.arange(self.pilot_groups)
        data_before = (group * self.setup.pilots.spacing).clamp(max=self.data_symbols)
        return (data_before + group * self.pilot_group)[:, None] + torch.arange(self.pilot_group)

    @cached_property
    def _scrambler(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Tables from which any symbol's elements and phases follow, so that a long frame stores little.

        A symbol carries every ``data_symbols``-th element, which evens out the symbols' energies, in a random order
        that each symbol rotates by its own shift.
        """
        width, symbols = self.ofdm.subcarriers, self.data_symbols
        random = rng.generator(self.setup.seed, "frame", self.window.round)
        orders = (torch.randperm(width, generator=random) * symbols).repeat(2).unfold(0, width, 1)
        phases = rng.phasors(2 * width, random).unfold(0, width, 1)
        # Symbols are shuffled only among neighbours, whose elements fit in the cache together.
        rows = torch.cat(
            [at + torch.randperm(min(256, symbols - at), generator=random) for at in range(0, symbols, 256)]
        )
        shifts = torch.randint(width, (2, self.slot_symbols), generator=random)
        if self.pilot_group:
            is_data = torch.ones(self.slot_symbols, dtype=torch.bool).index_fill(0, self.pilot_positions.flatten(), 0)
            rows = torch.full((self.slot_symbols,), self.window.elements).masked_scatter(is_data, rows)
        return orders, phases, rows, shifts

    def placement(self, block: Block) -> tuple[Tensor, Tensor]:
        """Each position's index in the flattened grid, and its phase: ``[symbols, subcarriers]`` both.

        A position without an element has the index just past the grid.
        """
        if block in self._placed:
            return self._placed[block]
        orders, phases, rows, shifts = self._scrambler
        slots, elements = self.window.slots, self.window.elements
        symbol = torch.arange(block.first, block.first + block.symbols)
        within = symbol % self.slot_symbols
        order_shift, phase_shift = shifts.index_select(1, within)
        index = orders.index_select(0, order_shift).add_(rows.index_select(0, within)[:, None])
        empty = index >= elements
        if slots > 1:
            index.add_((symbol // self.slot_symbols * elements)[:, None])
        phase = phases.index_select(0, phase_shift).masked_fill_(empty, 0)
        self._placed = {block: (index.masked_fill_(empty, slots * elements), phase)}
        return index, phase

    def _bins(self, block: Block) -> tuple[Tensor, Tensor]:
        """The placement on the FFT's bins."""
        if block not in self._binned:
            index, phase = self.placement(block)
            index = index.clamp(max=self.window.slots * self.window.elements - 1)
            self._binned = {block: (self.ofdm.spread(index).flatten(), self.ofdm.spread(phase))}
        return self._binned[block]

    def modulate(self, grid: Tensor, device: int, precoder: Tensor | None = None) -> Iterator[Tensor]:
        """A device's burst for its ``[slots, elements]`` grid, in chunks.

        A ``precoder`` of ``[subcarriers or 1]`` multiplies payload and pilots alike.
        """
        flat = grid.reshape(-1)
        for block in self.blocks(self.chunk_symbols, only=0):
            index, phase = self._bins(block)
            bins = flat.index_select(0, index).view(block.symbols, -1).mul_(phase)
            if self.pilot_group:
                mine = self.pilot_positions[:, self.window.devices.index(device) if self.window.csi == "each" else 0]
                within = torch.arange(block.first, block.first + block.symbols) % self.slot_symbols
                pilot = known_symbol(self.ofdm.subcarriers) * self.setup.power**0.5
                bins[torch.isin(within, mine)] = self.ofdm.spread(pilot)
            if precoder is not None:
                bins.mul_(self.ofdm.spread(precoder.expand(self.ofdm.subcarriers)))
            yield self.ofdm.synthesize(bins)

    def demodulate(self, signal: Signal) -> Iterator[tuple[Block, Tensor]]:
        """The window's symbols, as blocks of ``[antennas, symbols, subcarriers]``."""
        for block in self.blocks(self.block_symbols(self.setup.antennas)):
            yield block, self.ofdm.demodulate(signal(self.offset(block), block.symbols * self.ofdm.symbol_length))

    def arrange(self, blocks: Iterable[tuple[Block, Tensor]], *leading: int) -> Tensor:
        """Put channel gains that are given by position into the order of the scheme's elements."""
        grid = Grid(self, *leading)
        for block, gains in blocks:
            grid.put(block, gains)
        return grid.elements()


class Grid:
    """Gathers blocks of symbols back into ``[*leading, turns * slots, elements]``."""

    def __init__(self, frame: Frame, *leading: int) -> None:
        self.frame, self.leading = frame, leading
        # Antennas come last in memory, so that moving an element is one contiguous copy.
        rows = frame.window.slots * frame.window.elements + 1
        self.store = torch.empty(frame.turns, rows, torch.Size(leading).numel(), dtype=torch.complex64)

    def put(self, block: Block, symbols: Tensor, *, descramble: bool = False) -> None:
        """Store values that broadcast to ``[*leading, symbols, subcarriers]``."""
        index, phase = self.frame.placement(block)
        symbols = symbols * phase.conj_physical() if descramble else symbols.expand(*self.leading, *index.shape)
        self.store[block.turn].index_copy_(0, index.flatten(), symbols.reshape(-1, index.numel()).T)

    def elements(self) -> Tensor:
        return self.store[:, :-1].permute(2, 0, 1).reshape(*self.leading, -1, self.frame.window.elements)


_latest: list[Frame] = []


def frame_of(setup: Setup, window: Window) -> Frame:
    """The frame of a window. Nodes in one process share it, and so build its tables once."""
    for frame in _latest:
        if frame.window is window:
            return frame
    _latest[:] = [frame := Frame(setup, window)]
    return frame
