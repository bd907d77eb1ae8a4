"""Recording a radio's samples as SigMF, and playing them back."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from airfed.nodes.radios.base import Radio, Status
from airfed.phy.setup import Setup
from airfed.phy.window import Window

FORMAT = "2.0.0"
"""The version of the ``airfed`` extension to SigMF."""
FIRST_FORMAT = "1.0.0"
"""It has the same fields, but a scheme may have to restate its rounds."""


class Track:
    """One recording. Its metadata is valid after every window, so a run that is killed leaves a usable file."""

    def __init__(self, folder: Path, name: str, channels: int, setup: Setup) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        stems = (folder / (f"{name}-{take}" if take > 1 else name) for take in itertools.count(1))
        self.stem = next(stem for stem in stems if not stem.with_suffix(".sigmf-meta").exists())
        self.data, self.meta = (self.stem.with_suffix(f".sigmf-{part}").open("wb") for part in ("data", "meta"))
        described = {
            "core:datatype": "cf32_le",
            "core:version": "1.2.0",
            "core:sample_rate": setup.ofdm.sample_rate,
            "core:num_channels": channels,
            "core:recorder": "airfed",
            "core:description": f"The windows of {name}, without the gaps between them",
            "core:extensions": [{"name": "airfed", "version": FORMAT, "optional": True}],
        }
        head = {"global": described, "captures": [{"core:sample_start": 0, "core:frequency": setup.ofdm.carrier}]}
        self.meta.write(json.dumps(head | {"annotations": []}).encode())
        self.meta.flush()
        self.samples, self.entry, self.entry_at, self.separator = 0, dict[str, Any](), 0, b""

    def record(self, window: Window, start: int, samples: Tensor) -> None:
        """Append a window's ``[channels, samples]``."""
        self.data.write(samples.T.contiguous().numpy().data)
        self.data.flush()
        self.separator, self.entry_at = b"," if self.entry else b"", self.meta.tell() - 2
        self.entry = {"core:sample_start": self.samples, "core:sample_count": samples.shape[1]}
        self.samples += samples.shape[1]
        self.annotate(
            {"core:label": f"round {window.round} {window.purpose}", "airfed:window": window, "airfed:time": start}
        )

    def annotate(self, facts: dict[str, Any]) -> None:
        """Add to the last annotation."""
        self.entry |= facts
        self.meta.seek(self.entry_at)
        self.meta.write(self.separator + b"\n" + json.dumps(_plain(self.entry)).encode() + b"]}")
        self.meta.flush()


def _plain(value: Any) -> Any:
    """JSON has no infinity, so such a number is written as text."""
    return json.loads(json.dumps(msgspec.to_builtins(value)), parse_constant=str)


class Recorder(Radio):
    """Wraps a radio. What it sends and receives are two recordings, and oracle CSI goes in a file beside them."""

    def __init__(self, radio: Radio, folder: Path, name: str, setup: Setup) -> None:
        self.radio, self.oracle = radio, radio.oracle
        self.new_track = lambda way, channels: Track(folder, f"{name}-{way}", channels, setup)
        self.tracks: dict[str, Track] = {}

    def _track(self, way: str, channels: int) -> Track:
        if way not in self.tracks:
            self.tracks[way] = self.new_track(way, channels)
        return self.tracks[way]

    def now(self) -> int:
        return self.radio.now()

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        chunks = list(chunks)
        self._track("tx", 1).record(window, start, torch.cat(chunks)[None])
        self.radio.transmit(window, start, count, chunks)

    def listen(self, window: Window, start: int, count: int) -> None:
        self.window, self.start = window, start
        self.radio.listen(window, start, count)

    def receive(self) -> Iterator[Tensor]:
        samples = torch.cat(list(self.radio.receive()), 1)
        track = self._track("rx", len(samples))
        track.record(self.window, self.start, samples)
        if self.oracle:
            csi = torch.cat(list(self.oracle), 2)
            with track.stem.with_suffix(".csi").open("ab") as file:
                track.annotate({"airfed:csi_offset": file.tell(), "airfed:csi_shape": list(csi.shape)})
                file.write(csi.numpy().data)
        yield samples

    def flush(self) -> Status:
        return self.radio.flush()

    def describe(self) -> dict[str, str]:
        return self.radio.describe()

    def note(self, facts: dict[str, Any]) -> None:
        self.tracks["rx"].annotate({f"airfed:{name}": fact for name, fact in facts.items()})

    def close(self) -> None:
        for track in self.tracks.values():
            track.data.close()
            track.meta.close()
        self.radio.close()


class Player(Radio):
    """Receives one annotated window of a recording, in whatever sample type that declares.

    Raises `ValueError` for a recording that is not one of this scenario's server.
    """

    def __init__(self, meta: Path, setup: Setup) -> None:
        import sigmf

        super().__init__()
        self.meta, self.antennas, self.annotation = meta, setup.antennas, dict[str, Any]()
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

    def now(self) -> int:
        return self.annotation["airfed:time"]

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        raise RuntimeError("a recording cannot transmit")

    def listen(self, window: Window, start: int, count: int) -> None:
        if "airfed:csi_shape" in self.annotation:
            shape, offset = self.annotation["airfed:csi_shape"], self.annotation["airfed:csi_offset"]
            gains = np.fromfile(self.meta.with_suffix(".csi"), np.complex64, math.prod(shape), offset=offset)
            self.oracle.append(torch.from_numpy(gains.reshape(shape)))

    def receive(self) -> Iterator[Tensor]:
        first, count = self.annotation["core:sample_start"], self.annotation["core:sample_count"]
        samples = self.recording.read_samples(first, count)
        yield torch.from_numpy(samples.reshape(count, self.antennas)).T

    def flush(self) -> Status:
        return Status()
