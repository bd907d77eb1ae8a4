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
    """Its clock stands at the end of its last window."""

    def __init__(self, name: str, port: Port, antennas: int) -> None:
        super().__init__()
        self.name = name
        """`server`, or a device's such as `device-3`."""
        self.port = port
        self.antennas = antennas
        """How many it receives on."""
        self.time = 0
        self.spoiled = ""

    def now(self) -> int:
        return self.time

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        self.time = start + count
        self.port.send(self.name, stream(self.name, window.tag, start, count, chunks))

    def listen(self, window: Window, start: int, count: int) -> None:
        self.time = start + count
        self.tag = window.tag
        self.count = count
        self.oracle.clear()
        if self.name != "server":  # The server's clock is the schedule's, so the emulator knows its times already.
            request = Chunk(self.name, self.tag, number=0, last=True, start=start, count=count)
            self.port.send(self.name, [request])
            self.port.flush()

    def receive(self) -> Iterator[Tensor]:
        missing = self.count
        try:
            for chunk in self.port.receive(self.name, self.tag):
                samples = chunk.samples
                if samples is None or samples.shape[:-1] != (self.antennas,) or samples.shape[1] > missing:
                    raise BrokenStreamError("a frame does not have the announced shape")
                if chunk.csi is not None:
                    self.oracle.append(chunk.csi)
                missing -= samples.shape[1]
                yield samples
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
        counts = {"rejected frames": self.port.rejected} if self.port.rejected else {}
        status = Status(self.spoiled, counts)
        self.spoiled = ""
        self.port.rejected = 0
        return status
