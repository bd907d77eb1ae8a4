"""Drawing a grid channel's gains, apart from applying them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.channels.base import correlate
from airfed.phy.frame import Block, Frame
from airfed.phy.setup import Setup, State
from airfed.phy.sionna_import import seeded, sionna

if TYPE_CHECKING:
    from airfed.phy.channels.grid import GridChannel


class FadingProcess:
    """Each device has endless numbered rows of Sionna's Rayleigh draws, and windows take them in order.

    Payloads take theirs from one row, correlated in time. Calibration takes independent ones from another, as it would
    by spreading its pilots over time, and so leaves the payloads' fading as it is.
    """

    def __init__(self, channel: "GridChannel", setup: Setup) -> None:
        self.channel, self.setup, self.everyone = channel, setup, tuple(range(setup.devices))
        self.width = 1 if channel.frequency_correlation == 1 else setup.ofdm.subcarriers
        self.page = max(1, min(1024, 2**13 // (setup.antennas * self.width)))
        self.held: tuple[object, Tensor] = None, torch.empty(0)

    def of_window(self, frame: Frame, state: State) -> Iterator[tuple[Block, Tensor]]:
        """Unit-power gains of each block's senders, ``[senders, antennas, symbols or 1, subcarriers or 1]``.

        ``state`` holds each row's position, and the correlated row's draws before and after the last window. It is
        brought up to date once the last block has been taken.
        """
        window, coherence = frame.window, self.channel.coherence
        main = window.purpose == "payload" or (coherence == "round" and window.purpose != "energy")
        row, correlation = ("fading", self.channel.time_correlation) if main else ("sounding", 0.0)
        whole_round = main and coherence == "round"
        hold = frame.burst_symbols if whole_round else 1 if coherence == "symbol" else frame.slot_symbols
        # A later window of the same round steps back to the draw that the round began with.
        again = whole_round and state.get("round") == window.round
        start, before = state.get(row, 0) - again, state.get("before" if again else "after")
        after = self.take(row, self.everyone, start, 1)[:, :, 0] if correlation and before is None else before
        size = self._block_symbols(frame)
        for turn in range(frame.turns):
            senders = frame.senders(turn)
            drawn = senders if window.turns else self.everyone
            draws = None if before is None else self.select(before, drawn)[:, :, None]
            for block in frame.blocks(size, turn):
                low, high = block.first // hold, (block.first + block.symbols - 1) // hold
                draws = self._next(
                    row, drawn, range(start + low, start + high + 1), draws, block.first % hold > 0, correlation
                )
                fades = draws if window.turns else self.select(draws, senders)
                if hold > 1 and high > low:
                    fades = fades.index_select(2, torch.arange(block.first, block.first + block.symbols) // hold - low)
                yield block, self.channel.shape(fades, senders, self.setup)
            if correlation and after is not None and draws is not None:
                after = after.index_copy(0, torch.tensor(drawn), draws[:, :, -1])
        state[row] = start + frame.burst_symbols // hold
        if main:
            state.update(round=window.round, before=before, after=after)

    def select(self, values: Tensor, devices: tuple[int, ...]) -> Tensor:
        return values if devices == self.everyone else values[list(devices)]

    def _block_symbols(self, frame: Frame) -> int:
        links = self.setup.antennas * (1 if frame.window.turns or self.width == 1 else self.setup.devices)
        return min(frame.chunk_symbols, frame.block_symbols(self.setup.antennas), frame.block_symbols(links, 2**22))

    def _next(
        self,
        row: str,
        devices: tuple[int, ...],
        numbers: range,
        last: Tensor | None,
        holds_on: bool,
        correlation: float,
    ) -> Tensor:
        """The draws with these numbers, after the ``last`` ones. If the last of those ``holds_on``, it is the first."""
        kept = [last[:, :, -1:]] if last is not None and holds_on else []
        if len(numbers) == len(kept):
            return kept[0]
        fresh = self.take(row, devices, numbers[len(kept)], len(numbers) - len(kept))
        if correlation:
            fresh = correlate(fresh, 2, correlation, None if last is None else last[:, :, -1])
        return torch.cat([*kept, fresh], 2) if kept else fresh

    def take(self, row: str, devices: tuple[int, ...], first: int, count: int) -> Tensor:
        """Draws that are independent in time: ``[devices, antennas, count, subcarriers or 1]``."""
        pieces = [
            self._page(row, devices, page)[:, :, max(first - page * self.page, 0) : first + count - page * self.page]
            for page in range(first // self.page, (first + count - 1) // self.page + 1)
        ]
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, 2)

    def _page(self, row: str, devices: tuple[int, ...], page: int) -> Tensor:
        """Draws come a page at a time, because a call to Sionna costs more than a small round."""
        if self.held[0] != (row, devices, page):
            model = sionna().channel.RayleighBlockFading(1, 1, 1, 1, device="cpu")
            draws = torch.empty(len(devices), self.setup.antennas, self.page, self.width, dtype=torch.complex64)
            for own, device in zip(draws, devices, strict=True):
                with seeded(rng.key(self.setup.seed, row, device, page)):
                    own.copy_(model(own.numel(), 1)[0].view_as(own))
                if 0 < self.channel.frequency_correlation < 1:
                    own.copy_(correlate(own, 2, self.channel.frequency_correlation))
                if self.channel.antenna_correlation:
                    own.copy_(correlate(own, 0, self.channel.antenna_correlation))
            self.held = (row, devices, page), draws
        return self.held[1]
