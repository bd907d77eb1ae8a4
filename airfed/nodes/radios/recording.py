"""Recording a radio's samples as SigMF."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from airfed.nodes.radios.base import Inspection, Radio, Status
from airfed.phy.setup import Setup
from airfed.phy.window import Window

FORMAT = "2.0.0"
"""The version of the ``airfed`` extension to SigMF."""
FIRST_FORMAT = "1.0.0"
"""It has a vector's length in place of a segment, and a scheme may have to restate its rounds."""
ARRAY = "$array"
"""In an annotation, it gives the offset of an array that is stored beside the recording."""
CLOSING = b"]}"
"""Ends the list of annotations, and with it the metadata."""


class Track:
    """One recording. Its metadata is valid after every window, so a run that is killed leaves a usable file."""

    def __init__(self, folder: Path, name: str, channels: int, setup: Setup) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.stem = _unused_stem(folder, name)
        self.data = self.stem.with_suffix(".sigmf-data").open("wb")
        self.meta = self.stem.with_suffix(".sigmf-meta").open("wb")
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
        self.samples = 0
        self.annotation: dict[str, Any] = {}
        """The last one, which is written again whenever it gains a fact."""
        self.annotation_offset = 0
        self.separator = b""

    def record(self, window: Window, start: int, samples: Tensor) -> None:
        """Append a window's ``[channels, samples]``."""
        self.data.write(samples.T.contiguous().numpy().data)
        self.data.flush()
        self.separator = b"," if self.annotation else b""
        self.annotation_offset = self.meta.tell() - len(CLOSING)
        self.annotation = {"core:sample_start": self.samples, "core:sample_count": samples.shape[1]}
        self.samples += samples.shape[1]
        label = f"round {window.round} {window.purpose}"
        self.annotate({"core:label": label, "airfed:window": window, "airfed:time": start})

    def annotate(self, facts: dict[str, Any]) -> None:
        """Add to the last annotation."""
        self.annotation |= self._plain(facts)
        self.meta.seek(self.annotation_offset)
        self.meta.write(self.separator + b"\n" + json.dumps(self.annotation).encode() + CLOSING)
        self.meta.flush()

    def _plain(self, facts: dict[str, Any]) -> dict[str, Any]:
        """JSON has no infinity, so such a number is written as text."""
        return json.loads(json.dumps(msgspec.to_builtins(facts, enc_hook=self._store)), parse_constant=str)

    def _store(self, value: Tensor | complex) -> dict[str, int]:
        """Tensors and complex numbers go one after another into a file beside it, each as NumPy saves an array."""
        with self.stem.with_suffix(".arrays").open("ab") as file:
            offset = file.tell()
            np.save(file, value.numpy(force=True) if isinstance(value, Tensor) else value)
        return {ARRAY: offset}

    def close(self) -> None:
        self.data.close()
        self.meta.close()


def _unused_stem(folder: Path, name: str) -> Path:
    """A run that is resumed starts a numbered recording."""
    stem = folder / name
    take = 1
    while stem.with_suffix(".sigmf-meta").exists():
        take += 1
        stem = folder / f"{name}-{take}"
    return stem


class Recorder(Radio):
    """Wraps a radio. What it sends and receives are two recordings, and oracle CSI goes in a file beside them."""

    def __init__(self, radio: Radio, folder: Path, name: str, setup: Setup) -> None:
        self.radio = radio
        self.oracle = radio.oracle
        self.folder = folder
        self.name = name
        self.setup = setup
        self.tracks: dict[str, Track] = {}

    def _track(self, direction: str, channels: int) -> Track:
        if direction not in self.tracks:
            self.tracks[direction] = Track(self.folder, f"{self.name}-{direction}", channels, self.setup)
        return self.tracks[direction]

    def now(self) -> int:
        return self.radio.now()

    def transmit(self, window: Window, start: int, count: int, chunks: Iterable[Tensor]) -> None:
        chunks = list(chunks)
        self._track("tx", 1).record(window, start, torch.cat(chunks)[None])
        self.radio.transmit(window, start, count, chunks)

    def listen(self, window: Window, start: int, count: int) -> None:
        self.window = window
        self.start = start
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

    def inspect(self) -> Inspection:
        return self.radio.inspect()

    def note(self, facts: dict[str, Any]) -> None:
        self.tracks["rx"].annotate({f"airfed:{name}": fact for name, fact in facts.items()})

    def close(self) -> None:
        for track in self.tracks.values():
            track.close()
        self.radio.close()
