"""A trained DQN on disk, with what it was trained for."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors
import safetensors.torch

from airfed.phy.errors import InputError
from airfed.phy.schemes.base import Tables

FORMAT = "1"


def load_or_train(
    file: Path | None, purpose: dict[str, Any], recipe: dict[str, Any], train: Callable[[], Tables]
) -> Tables:
    """The policy for ``purpose``: the user's file if it fits, or one from the cache that also had the same recipe."""
    described = json.dumps(purpose, sort_keys=True)
    name = hashlib.sha256(f"{FORMAT}{described}{sorted(recipe.items())}".encode()).hexdigest()[:16]
    path = file or platformdirs.user_cache_path("airfed") / "policies" / f"{name}.safetensors"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        metadata = {"format": FORMAT, "purpose": described, "recipe": json.dumps(recipe)}
        draft.write_bytes(safetensors.torch.save(train(), metadata))
        draft.replace(path)
    try:
        with safetensors.safe_open(path, "pt") as stored:
            metadata, names = stored.metadata() or {}, stored.keys()
            tables = {name: stored.get_tensor(name) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"scheme.dqn.file: {path} is not a saved policy ({error})") from error
    if metadata.get("format") != FORMAT or "purpose" not in metadata:
        raise InputError(f"scheme.dqn.file: {path} is not a policy of format {FORMAT}")
    trained = json.loads(metadata["purpose"])
    for key, value in purpose.items():
        # A codebook comes from random draws, which another version of a library may make differently.
        tolerance = 0.1 if key == "codebook" else 1e-3
        if np.shape(trained[key]) != np.shape(value) or not np.allclose(trained[key], value, tolerance, 0):
            raise InputError(
                f"scheme.dqn.file: {path} was trained for {key} = {trained[key]}, and this scenario has {value}; "
                "name another file to train a new policy"
            )
    return tables
