"""Playing a recording back as if it were a radio."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from airfed.nodes.radios.base import Radio, Status
from airfed.nodes.radios.recording import ARRAY, FIRST_FORMAT, FORMAT
from airfed.phy.setup import Setup
from airfed.phy.window import Window


class Player(Radio):
    """Receives one annotated window of a recording, in whatever sample type that declares.

    Raises `ValueError` for a recording that is not one of this scenario's server.
    """

    def __init__(self, meta: Path, setup: Setup) -> None:
        import sigmf

        super().__init__()
        self.meta = meta
        self.antennas = setup.antennas
        self.annotation: dict[str, Any] = {}
        """That of the window to play."""
        try:
            self.recording = sigmf.fromfile(meta)
        except sigmf.error.SigMFError as error:
            raise ValueError(error) from error
        described = self.recording.get_global_info()
        extensions = {entry["name"]: entry["version"] for entry in described.get("core:extensions", ())}
        self.version = extensions.get("airfed")
        if self.version not in (FIRST_FORMAT, FORMAT):
            raise ValueError(f"its airfed extension has the version {self.version}, and this airfed reads {FORMAT}")
        if not described["core:datatype"].startswith("c"):
            raise ValueError(f"its core:datatype, {described['core:datatype']}, is not complex")
        for key, wanted in (("core:num_channels", setup.antennas), ("core:sample_rate", setup.ofdm.sample_rate)):
            if described.get(key, wanted) != wanted:
                raise ValueError(f"its {key} is {described[key]}, and the scenario has {wanted}")

    def restored(self, fact: Any) -> Any:
        """A part of an annotation as it was noted, with its arrays and infinities."""
        if isinstance(fact, str):
            return float(fact)
        if isinstance(fact, list):
            return [self.restored(item) for item in fact]
        if not isinstance(fact, dict):
            return fact
        if ARRAY not in fact:
            return {name: self.restored(item) for name, item in fact.items()}
        with self.meta.with_suffix(".arrays").open("rb") as file:
            file.seek(fact[ARRAY])
            array = np.lib.format.read_array(file)
        return torch.from_numpy(array) if array.ndim else array.item()

    def now(self) -> int:
        return self.annotation["airfed:time"]

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        raise RuntimeError("a recording cannot transmit")

    def listen(self, window: Window, start: int, count: int) -> None:
        if "airfed:csi_shape" in self.annotation:
            shape = self.annotation["airfed:csi_shape"]
            offset = self.annotation["airfed:csi_offset"]
            gains = np.fromfile(self.meta.with_suffix(".csi"), np.complex64, math.prod(shape), offset=offset)
            self.oracle.append(torch.from_numpy(gains.reshape(shape)))

    def receive(self) -> Iterator[Tensor]:
        first = self.annotation["core:sample_start"]
        count = self.annotation["core:sample_count"]
        samples = self.recording.read_samples(first, count)
        yield torch.from_numpy(samples.reshape(count, self.antennas)).T

    def flush(self) -> Status:
        return Status()
