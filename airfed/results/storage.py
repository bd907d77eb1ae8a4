"""Files that a crash or a full disk cannot leave half written."""

import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
from torch import Tensor

from airfed.core.errors import InputError, RunError
from airfed.phy.setup import State

CHECKPOINT_FORMAT = "1"


def replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save_state(path: Path, state: State) -> None:
    """Tensors go in as they are, and all else as JSON that refers to them."""
    tensors: dict[str, Tensor] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value.detach().clone().contiguous()
            return {"$tensor": name}
        if isinstance(value, dict):
            inner = {key: describe(item) for key, item in value.items()}
            return inner if all(isinstance(key, str) for key in inner) else {"$items": list(inner.items())}
        if isinstance(value, list | tuple):
            return [describe(item) for item in value]
        if not isinstance(value, str | int | float | None):
            raise RunError(
                f"a scheme's state holds a {type(value).__name__}; keep only tensors, numbers, lists and dicts"
            )
        return value

    described = json.dumps(describe(state))
    replace(path, safetensors.torch.save(tensors, {"format": CHECKPOINT_FORMAT, "state": described}))


def load_state(path: Path) -> State:
    """What `save_state` wrote, or nothing if there is no such file."""
    if not path.exists():
        return {}
    try:
        with safetensors.safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
            if metadata.get("format") != CHECKPOINT_FORMAT:
                raise InputError(
                    f"{path} has format {metadata.get('format')}, and this airfed reads {CHECKPOINT_FORMAT}"
                )

            def revive(value: dict[str, Any]) -> Any:
                return (
                    stored.get_tensor(value["$tensor"]).clone()
                    if "$tensor" in value
                    else dict(value.get("$items", value))
                )

            return json.loads(metadata["state"], object_hook=revive)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error


class GrowingArray:
    """An ``.npy`` file that gains a row in each round, and can be loaded at any moment."""

    def __init__(self, path: Path, shape: tuple[int, ...], rows: int) -> None:
        path.touch()
        self.file, self.shape, self.row_bytes = path.open("r+b"), shape, 4 * int(np.prod(shape))
        # NumPy pads the header so that the first axis can grow in place.
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (0, *shape)})
        self.before, _, self.after = header.getvalue().partition(b"(0,")
        self.start = header.tell()
        if rows and path.stat().st_size < self.start + rows * self.row_bytes:
            raise InputError(f"{path} holds fewer than the {rows} rounds of its run; it has been changed")
        self.cut(rows)

    def cut(self, rows: int) -> None:
        self._count(rows)
        self.file.truncate(self.start + rows * self.row_bytes)

    def append(self, row: Any) -> None:
        self.file.seek(self.start + self.rows * self.row_bytes)
        self.file.write(np.ascontiguousarray(row, "<f4").data)
        self.file.flush()
        self._count(self.rows + 1)

    def _count(self, rows: int) -> None:
        self.rows, header = rows, b"%b(%d,%b" % (self.before, rows, self.after)
        os.pwrite(self.file.fileno(), header[: self.start - 1] + b"\n", 0)
