"""A trained DQN on disk, with what it was trained for."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs
import safetensors
import safetensors.torch

from airfed.core.errors import InputError
from airfed.core.paths import write_atomically
from airfed.core.progress import Progress
from airfed.phy.schemes.base import Tables

FORMAT = "1"

Purpose = dict[str, Any]
"""The devices, links, noise, cells and levels that a policy is for."""

Training = Callable[[Progress], Tables]


def load_or_train(
    file: Path | None, purpose: Purpose, recipe: dict[str, Any], train: Training, progress: Progress
) -> Tables:
    """The policy for ``purpose``: the user's file if it fits, or one from the cache that also had the same recipe."""
    described = json.dumps(purpose, sort_keys=True)
    name = hashlib.sha256(f"{FORMAT}{described}{sorted(recipe.items())}".encode()).hexdigest()[:16]
    path = file or platformdirs.user_cache_path("airfed") / "policies" / f"{name}.safetensors"
    metadata = {"format": FORMAT, "purpose": described, "recipe": json.dumps(recipe)}
    try:
        if not path.exists():
            _train_into(path, metadata, lambda: train(progress))
    except OSError as error:
        if file:
            raise InputError(f"scheme.dqn.file: cannot write {path}: {error.strerror}; name another") from error
        # The cache only saves time, and the run keeps its own copy of the policy.
        note = f" (it cannot be kept in {path.parent}; set scheme.dqn.file)"
        return train(lambda label, done, total: progress(label + note, done, total))
    trained_for, tables = _read(path)
    _check_fit(path, trained_for, purpose)
    return tables


def least_power(file: Path) -> float | None:
    """The lowest power level of a policy that has been trained already."""
    return _read(file)[0]["power_levels"][0] if file.is_file() else None


def _train_into(path: Path, metadata: dict[str, str], train: Callable[[], Tables]) -> None:
    """The lock shows that the folder can be written before training starts, and lets only one run of a sweep train."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            write_atomically(path, safetensors.torch.save(train(), metadata))


def _read(path: Path) -> tuple[Purpose, Tables]:
    try:
        with safetensors.safe_open(path, "pt") as stored:
            metadata, names = stored.metadata() or {}, stored.keys()
            tables = {name: stored.get_tensor(name) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"scheme.dqn.file: {path} is not a saved policy ({error})") from error
    if metadata.get("format") != FORMAT or "purpose" not in metadata:
        raise InputError(f"scheme.dqn.file: {path} is not a policy of format {FORMAT}")
    return json.loads(metadata["purpose"]), tables


def _check_fit(path: Path, trained_for: Purpose, purpose: Purpose) -> None:
    for key, value in purpose.items():
        # A codebook comes from random draws, which another version of a library may make differently.
        tolerance = 0.1 if key == "codebook" else 1e-3
        trained = trained_for[key]
        if np.shape(trained) != np.shape(value) or not np.allclose(trained, value, tolerance, 0):
            raise InputError(
                f"scheme.dqn.file: {path} was trained for {key} = {trained}, and this scenario has {value}; "
                "name another file to train a new policy"
            )
