"""The server's receiver: from a window's samples to measurements, or to the grid that a scheme decodes."""

from collections.abc import Iterator

from torch import Tensor

from airfed.nodes.radios.base import Radio
from airfed.phy.calibration import Symbols
from airfed.phy.estimation import ChannelEstimator
from airfed.phy.frame import Block, Frame
from airfed.phy.payloads import Payload, for_all_senders
from airfed.phy.resource_grid import ResourceGrid, ResourceMapper
from airfed.phy.schemes.views import ServerView
from airfed.phy.stream import reader

SNAPSHOT_SAMPLES = 8192
"""How many of a round's are kept for the report."""


class Receiver:
    def __init__(self, radio: Radio) -> None:
        self.radio = radio
        self.snapshot: Tensor | None = None
        """The start of the last payload at the first antenna."""
        self.payloads: list[Payload] = []
        """Those of one exchange. It has several if its senders take turns of different lengths."""

    def symbols(self, frame: Frame) -> Symbols:
        """Take in a window of pilots."""
        chunks = self.radio.receive()
        yield from frame.demodulate(reader(chunks, channels=(frame.setup.antennas,)))
        for _ in chunks:  # Within one process, only this lets the emulator finish the window.
            pass

    def receive_payload(self, mapper: ResourceMapper) -> None:
        """Keep for `take_grid` the payload's grid, and the CSI that the scheme asks for, from pilots or the oracle."""
        frame = mapper.frame
        antennas = frame.setup.antennas
        chunks = self._with_snapshot(self.radio.receive())
        grid = ResourceGrid(mapper, antennas)
        csi = _CsiGrid(mapper)
        estimator = ChannelEstimator(frame, frame.pilots) if frame.pilots else None
        for block, symbols in frame.demodulate(reader(chunks, channels=(antennas,))):
            grid.put_symbols(block, symbols)
            csi.take_oracle(self.radio)
            if estimator:
                estimator.observe(block, symbols)
        for _ in chunks:  # The oracle's CSI may follow the last sample.
            csi.take_oracle(self.radio)
        if estimator:
            for block, gains in estimator.gains():
                csi.put_gains(block, gains)
        self.payloads.append(Payload(frame.window, grid.elements(), csi.channel()))

    def take_grid(self, view: ServerView) -> Tensor:
        """The exchange's grid. Any CSI that came with it goes into the view."""
        payloads = self.payloads
        self.payloads = []
        grid, channel = for_all_senders(payloads, view.devices)
        if channel is not None:
            view.channel = channel
        return grid

    def _with_snapshot(self, chunks: Iterator[Tensor]) -> Iterator[Tensor]:
        self.snapshot = None
        for chunk in chunks:
            if self.snapshot is None:
                self.snapshot = chunk[0, :SNAPSHOT_SAMPLES]
            yield chunk


class _CsiGrid(ResourceGrid):
    """The server's CSI for a payload: none, one sum, or each sender's channel."""

    def __init__(self, mapper: ResourceMapper) -> None:
        self.frame = mapper.frame
        window = self.frame.window
        channels = {"sum": 1, "each": len(window.devices)}.get(window.csi, 0)
        super().__init__(mapper, channels, self.frame.setup.antennas)
        self.symbols_known = 0

    def take_oracle(self, radio: Radio) -> None:
        """Store what has come with the samples so far."""
        while radio.oracle:
            # A recording has the gains of all turns in one piece.
            for gains in radio.oracle.popleft().split(self.frame.burst_symbols, 2):
                turn, first = divmod(self.symbols_known, self.frame.burst_symbols)
                block = Block(turn, first, gains.shape[2])
                self.put_gains(block, gains)
                self.symbols_known += block.symbols

    def channel(self) -> Tensor | None:
        match self.frame.window.csi:
            case "sum":
                return self.elements()[0]
            case "each":
                return self.elements()
        return None
