"""Nested state in a safetensors file: tensors go in as they are, and all else as JSON that refers to them."""

import json
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.core.paths import write_atomically
from airfed.phy.setup import State
from airfed.results.state_file import FORMAT, read_state


def save_state(path: Path, state: State) -> None:
    tensors: dict[str, Tensor] = {}
    described = json.dumps(_describe(state, tensors))
    write_atomically(path, safetensors.torch.save(tensors, {"format": FORMAT, "state": described}))


def _describe(value: Any, tensors: dict[str, Tensor]) -> Any:
    """A value in JSON's types. Its tensors are added to ``tensors``."""
    match value:
        case str() | int() | float() | None:
            return value
        case complex():
            return {"$complex": [value.real, value.imag]}
        case Tensor() if value.dtype == torch.complex128:  # The file has no such type.
            return {"$complex": [_describe(value.real, tensors), _describe(value.imag, tensors)]}
        case Tensor():
            name = str(len(tensors))
            tensors[name] = value.detach().clone().contiguous()
            return {"$tensor": name}
        case list() | tuple():
            return [_describe(item, tensors) for item in value]
        case dict():
            items = {key: _describe(item, tensors) for key, item in value.items()}
            has_text_keys = all(isinstance(key, str) for key in items)
            return items if has_text_keys else {"$items": list(items.items())}
        case msgspec.Struct() if value.__struct_config__.array_like:
            return _describe(msgspec.structs.astuple(value), tensors)
        case msgspec.Struct():
            fields = msgspec.structs.asdict(value)
            return _describe({name: field for name, field in fields.items() if field is not None}, tensors)
    raise RunError(f"a scheme's state holds a {type(value).__name__}; keep only tensors, numbers, lists and dicts")


def load_state(path: Path) -> State:
    """What `save_state` wrote, with records as lists and dicts; or nothing if there is no such file."""
    return read_state(path, "pt", _revive)


def _revive(stored: Any, described: dict[str, Any]) -> Any:
    if "$tensor" in described:
        return stored.get_tensor(described["$tensor"]).clone()
    if "$complex" in described:
        real, imaginary = described["$complex"]
        return torch.complex(real, imaginary) if isinstance(real, Tensor) else complex(real, imaginary)
    if "$items" in described:
        return dict(described["$items"])
    return described
