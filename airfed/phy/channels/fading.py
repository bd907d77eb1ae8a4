"""Drawing a grid channel's Rayleigh fading, apart from applying it."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.channels.correlation import correlate
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup

Coherence = Literal["symbol", "slot", "round"]


@dataclass(frozen=True)
class Correlation:
    """The amplitude correlation r of neighbouring draws on each axis. Draws further apart have ``r^|lag|``."""

    time: float
    frequency: float
    antenna: float


@dataclass(frozen=True)
class FadingModel:
    """The small-scale fading of a `GridChannel`. Each field stands for the members of that name there."""

    coherence: Coherence
    correlation: Correlation
    shape: Callable[[Tensor, tuple[int, ...], Setup], Tensor]
    mean_powers: Tensor
    independent: bool


class FadingState(msgspec.Struct):
    """How far the sequences of draws have been used."""

    fading: int = 0
    """The number of the next draw for payloads."""
    sounding: int = 0
    """The same for calibration."""
    round: int | None = None
    """Of the last window that took a payload's draws."""
    before: Tensor | None = None
    """With a time correlation: the draw before that window, ``[devices, antennas, subcarriers or 1]``."""
    after: Tensor | None = None
    """And the last one in it."""


class _Page(NamedTuple):
    sequence: str
    devices: tuple[int, ...]
    number: int


class RayleighDraws:
    """Each device's endless, numbered sequences of unit Rayleigh draws. They are independent in time.

    They are bit for bit those of Sionna's ``RayleighBlockFading``, whose import would take seconds.
    """

    def __init__(self, correlation: Correlation, setup: Setup) -> None:
        self.correlation = correlation
        self.setup = setup
        self.subcarriers = 1 if correlation.frequency == 1 else setup.ofdm.subcarriers
        # Draws come a page at a time, because seeding a generator for each device costs more than a small round.
        self.page_size = max(1, min(1024, 2**13 // (setup.antennas * self.subcarriers)))
        self.latest_pages: dict[_Page, Tensor] = {}
        """They all have one number. Windows in which devices take turns read each one's page apart."""

    def take(self, sequence: str, devices: tuple[int, ...], first: int, count: int) -> Tensor:
        """``[devices, antennas, count, subcarriers or 1]``."""
        pieces = []
        for number in range(first // self.page_size, (first + count - 1) // self.page_size + 1):
            page = _Page(sequence, devices, number)
            if page not in self.latest_pages:
                if any(kept.number != number for kept in itertools.islice(self.latest_pages, 1)):
                    self.latest_pages.clear()
                self.latest_pages[page] = self._draw(page)
            offset = first - number * self.page_size
            pieces.append(self.latest_pages[page][:, :, max(offset, 0) : offset + count])
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, 2)

    def _draw(self, page: _Page) -> Tensor:
        shape = (len(page.devices), self.setup.antennas, self.page_size, self.subcarriers)
        draws = torch.empty(shape, dtype=torch.complex64)
        for own, device in zip(draws, page.devices, strict=True):
            random = rng.generator(self.setup.seed, page.sequence, device, page.number)
            for branch in torch.view_as_real(own).unbind(-1):
                torch.mul(torch.randn(own.shape, generator=random), math.sqrt(0.5), out=branch)
            if 0 < self.correlation.frequency < 1:
                own.copy_(correlate(own, 2, self.correlation.frequency))
            if self.correlation.antenna:
                own.copy_(correlate(own, 0, self.correlation.antenna))
        return draws


@dataclass
class _Reading:
    """How one window reads a sequence. Each of its turns reads the same numbers, from its own senders' sequences."""

    sequence: Literal["fading", "sounding"]
    first: int
    """The number of its first draw."""
    hold: int
    """Symbols for which a draw holds."""
    correlation: float
    previous: Tensor | None
    """The draw from which a time correlation goes on, ``[devices, antennas, subcarriers or 1]``."""


class FadingProcess:
    """Gives each window the next draws.

    Payloads take theirs from one sequence, correlated in time. Calibration takes independent ones from another, as it
    would by spreading its pilots over time, and so leaves the payloads' fading as it is.
    """

    def __init__(self, coherence: Coherence, correlation: Correlation, setup: Setup) -> None:
        self.coherence = coherence
        self.correlation = correlation
        self.setup = setup
        self.everyone = tuple(range(setup.devices))
        self.draws = RayleighDraws(correlation, setup)

    def of_window(self, frame: Frame, state: FadingState) -> Iterator[tuple[Block, Tensor]]:
        """Unit-power gains of each block's senders, ``[senders, antennas, symbols or 1, subcarriers or 1]``.

        ``state`` is brought up to date once the last block has been taken.
        """
        reading = self._reading(frame, state)
        latest = reading.previous
        if reading.correlation and latest is None:  # So that a device that does not send has a draw to go on from.
            latest = self.draws.take(reading.sequence, self.everyone, reading.first, 1)[:, :, 0]
        for turn in range(frame.turns):
            senders = frame.senders(turn)
            drawn = senders if frame.window.turns else self.everyone
            for block, draws in self._draws_of_turn(frame, turn, drawn, reading):
                gains = draws if frame.window.turns else self.select(draws, senders)
                yield block, _held(gains, block, reading.hold)
            if reading.correlation and latest is not None:
                latest = latest.index_copy(0, torch.tensor(drawn), draws[:, :, -1])
        following = reading.first + frame.burst_symbols // reading.hold
        if reading.sequence == "sounding":
            state.sounding = following
            return
        state.fading = following
        state.round = frame.window.round
        state.before = reading.previous
        state.after = latest

    def select(self, values: Tensor, devices: tuple[int, ...]) -> Tensor:
        """From a row for every device, those of some."""
        return values if devices == self.everyone else values[list(devices)]

    def _reading(self, frame: Frame, state: FadingState) -> _Reading:
        window = frame.window
        if self.coherence == "round" and window.purpose != "energy":
            hold = frame.burst_symbols
            if state.round == window.round:  # A later window steps back to the draw that the round began with.
                return _Reading("fading", state.fading - 1, hold, self.correlation.time, state.before)
            return _Reading("fading", state.fading, hold, self.correlation.time, state.after)
        hold = 1 if self.coherence == "symbol" else frame.slot_symbols
        if window.purpose == "payload":
            return _Reading("fading", state.fading, hold, self.correlation.time, state.after)
        return _Reading("sounding", state.sounding, hold, correlation=0.0, previous=None)

    def _draws_of_turn(
        self, frame: Frame, turn: int, devices: tuple[int, ...], reading: _Reading
    ) -> Iterator[tuple[Block, Tensor]]:
        """The draws that each block touches, ``[devices, antennas, draws, subcarriers or 1]``."""
        previous = None if reading.previous is None else self.select(reading.previous, devices)
        taken = 0
        for block in frame.blocks_of_turn(turn, self._block_symbols(frame)):
            pieces = []
            if previous is not None and block.first % reading.hold:
                pieces.append(previous[:, :, None])  # It holds on from the block before.
            needed = (block.first + block.symbols - 1) // reading.hold + 1
            if needed > taken:
                fresh = self.draws.take(reading.sequence, devices, reading.first + taken, needed - taken)
                if reading.correlation:
                    fresh = correlate(fresh, 2, reading.correlation, previous)
                pieces.append(fresh)
                taken = needed
            draws = pieces[0] if len(pieces) == 1 else torch.cat(pieces, 2)
            previous = draws[:, :, -1]
            yield block, draws

    def _block_symbols(self, frame: Frame) -> int:
        antennas = self.setup.antennas
        links = antennas * self.setup.devices
        if frame.window.turns or self.draws.subcarriers == 1:
            links = antennas
        return min(frame.chunk_symbols, frame.block_symbols(antennas), frame.block_symbols(links, 2**22))


def _held(draws: Tensor, block: Block, hold: int) -> Tensor:
    """Repeat each of a block's draws for the symbols that it holds, unless there is only one."""
    if hold == 1 or draws.shape[2] == 1:
        return draws
    return draws.index_select(2, block.numbers() // hold - block.first // hold)
