"""Reading the files that `storage.save_state` writes. It needs no PyTorch, so that the live page starts quickly."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import safetensors

from airfed.core.errors import InputError

FORMAT = "2"
FIRST_FORMAT = "1"
"""Its records lack some last fields, which then take their defaults."""


def read_state(path: Path, framework: Literal["pt", "np"], revive: Callable[[Any, dict[str, Any]], Any]) -> Any:
    """The JSON in a file, or nothing if there is none. Each object goes through ``revive``, with the open file."""
    if not path.exists():
        return {}
    try:
        with safetensors.safe_open(path, framework) as stored:
            metadata = stored.metadata() or {}
            if metadata.get("format") not in (FIRST_FORMAT, FORMAT):
                raise InputError(f"{path} has format {metadata.get('format')}, and this airfed reads {FORMAT}")
            return json.loads(metadata["state"], object_hook=partial(revive, stored))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error
