"""The server's receiver: from a window's samples to measurements or an estimate."""

from collections.abc import Iterator

from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.radios.base import Radio
from airfed.phy import estimation
from airfed.phy.estimation import Sounding
from airfed.phy.frame import Block, Frame, Grid, Window, frame_of
from airfed.phy.schemes.base import Scheme, ServerView
from airfed.phy.setup import Setup
from airfed.phy.stream import reader

SNAPSHOT_SAMPLES = 8192
"""Samples of a round that are kept for the report."""


class Receiver:
    def __init__(self, setup: Setup, radio: Radio) -> None:
        self.setup, self.radio = setup, radio
        self.glimpse: Tensor | None = None
        """The start of the last window at the first antenna."""
        self.channel: Tensor | None = None

    def listen(self, window: Window) -> None:
        self.radio.listen(window, window.start, frame_of(self.setup, window).length)

    def receive(self, window: Window) -> Sounding | None:
        """Take in a window. Pilots give a measurement; a payload is kept for `decode`."""
        frame, chunks = frame_of(self.setup, window), self._glimpsed(self.radio.receive())
        symbols = frame.demodulate(reader(chunks, channels=(self.setup.antennas,)))
        if window.purpose != "payload":
            return (estimation.measure_energy if window.purpose == "energy" else estimation.measure_reciprocity)(
                frame, symbols
            )
        self._gather(frame, symbols, chunks)
        return None

    def decode(self, scheme: Scheme, view: ServerView) -> Tensor:
        if self.channel is not None:
            view.channel = self.channel
        return decoded(scheme, self.grid, view)

    def _glimpsed(self, chunks: Iterator[Tensor]) -> Iterator[Tensor]:
        self.glimpse = None
        for chunk in chunks:
            self.glimpse = chunk[0, :SNAPSHOT_SAMPLES] if self.glimpse is None else self.glimpse
            yield chunk

    def _gather(self, frame: Frame, symbols: Iterator[tuple[Block, Tensor]], rest: Iterator[Tensor]) -> None:
        """Collect the payload's grid, and the CSI that the scheme asks for, from pilots or from the oracle."""
        antennas, csi = self.setup.antennas, frame.window.csi
        grid, estimator = Grid(frame, antennas), estimation.ChannelEstimator(frame)
        channels = Grid(frame, {"sum": 1, "each": len(frame.window.devices)}.get(csi, 0), antennas)
        known = 0

        def take_oracle() -> None:
            nonlocal known
            while self.radio.oracle:
                gains = self.radio.oracle.popleft()
                channels.put(Block(*divmod(known, frame.burst_symbols), gains.shape[2]), gains)
                known += gains.shape[2]

        for block, received in symbols:
            grid.put(block, received, descramble=True)
            take_oracle()
            if frame.pilot_group:
                estimator.observe(block, received)
        for _ in rest:
            take_oracle()
        if frame.pilot_group:
            for block, gains in estimator.gains():
                channels.put(block, gains)
        self.grid = grid.elements()
        self.channel = channels.elements()[0] if csi == "sum" else channels.elements() if csi == "each" else None


def decoded(scheme: Scheme, grid: Tensor, view: ServerView) -> Tensor:
    estimate = scheme.decode(grid, view)
    if estimate.shape != (view.length,) or estimate.is_complex():
        raise RunError(f"decode gave {estimate.dtype} of shape {list(estimate.shape)}, not {view.length} real values")
    return estimate.float()
