"""The emulator's front end."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from airfed.nodes.radios.base import FrontEnd, Radio, Status
from airfed.nodes.transport.ports import BrokenStreamError, Chunk, Port, stream
from airfed.phy.setup import Setup
from airfed.phy.window import Window


class Emulated(FrontEnd):
    """Samples go to the channel emulator."""

    kind: str = "emulator"

    @property
    def lead_time(self) -> None:
        return None

    def open(self, name: str, setup: Setup, port: Port) -> Radio:
        return EmulatedRadio(name, port, setup.antennas if name == "server" else 1)


class EmulatedRadio(Radio):
    def __init__(self, name: str, port: Port, antennas: int) -> None:
        super().__init__()
        self.name, self.port, self.antennas = name, port, antennas
        self.time, self.spoiled = 0, ""

    def now(self) -> int:
        return self.time

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        self.time = start + count
        self.port.send(self.name, stream(self.name, (window.round, window.index), start, count, chunks))

    def listen(self, window: Window, start: int, count: int) -> None:
        self.tag, self.count, self.time = (window.round, window.index), count, start + count
        self.oracle.clear()
        if self.name != "server":  # The server's clock is the schedule's, so the emulator knows its times already.
            self.port.send(self.name, [Chunk(self.name, self.tag, 0, True, start, count)])
            self.port.flush()

    def receive(self) -> Iterator[Tensor]:
        missing = self.count
        try:
            for chunk in self.port.receive(self.name, self.tag):
                if (
                    chunk.samples is None
                    or chunk.samples.shape[:-1] != (self.antennas,)
                    or chunk.samples.shape[1] > missing
                ):
                    raise BrokenStreamError("a frame does not have the announced shape")
                if chunk.csi is not None:
                    self.oracle.append(chunk.csi)
                missing -= chunk.samples.shape[1]
                yield chunk.samples
        except BrokenStreamError as error:
            self.spoiled = str(error)
        if missing:
            self.spoiled = self.spoiled or "samples are missing"
            yield torch.zeros(self.antennas, missing, dtype=torch.complex64)

    def flush(self) -> Status:
        try:
            self.port.flush()
        except BrokenStreamError as error:
            self.spoiled = str(error)
        status = Status(self.spoiled, {"rejected frames": self.port.rejected} if self.port.rejected else {})
        self.spoiled, self.port.rejected = "", 0
        return status
