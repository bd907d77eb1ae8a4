"""A trained DQN on disk, with what it was trained for."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import platformdirs
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.core.paths import write_atomically
from airfed.core.progress import Progress
from airfed.phy.schemes.power_control.dqn.keys import Dqn
from airfed.phy.schemes.power_control.dqn.problem import Problem
from airfed.phy.schemes.views import Tables

FORMAT = "1"

TOLERANCE = 1e-3
"""How far, relatively, a scenario may be from what its policy was trained for."""
CODEBOOK_TOLERANCE = 0.1
"""A codebook comes from random draws, which another version of a library may make differently."""

Purpose = dict[str, Any]
"""The devices, links, noise, cells and levels that a policy is for, as its file holds them in JSON."""

Training = Callable[[Progress], Tables]


class _SavedPolicy(NamedTuple):
    purpose: Purpose
    tables: Tables


def purpose_of(problem: Problem, link_powers: Tensor, csi_bits: int) -> Purpose:
    """Its numbers are rounded, so that their last digits do not change a policy's name in the cache."""
    return {
        "devices": len(link_powers),
        "csi_bits": csi_bits,
        "noise_power": _rounded(problem.noise_power),
        "power_levels": _rounded(problem.powers),
        "eta_levels": _rounded(problem.etas),
        "link_powers": _rounded(link_powers),
        "codebook": _rounded(problem.codebook.means, digits=2),
    }


def load_or_train(options: Dqn, purpose: Purpose, train: Training, progress: Progress) -> Tables:
    """The policy for ``purpose``: the user's file if it fits, or one from the cache that was also trained alike."""
    recipe = options.model_dump(exclude={"file"})
    purpose_json = json.dumps(purpose, sort_keys=True)
    path = options.file or _cache_path(purpose_json, recipe)
    metadata = {"format": FORMAT, "purpose": purpose_json, "recipe": json.dumps(recipe)}
    try:
        if not path.exists():
            _train_into(path, metadata, lambda: train(progress))
    except OSError as error:
        if options.file:
            raise InputError(f"scheme.dqn.file: cannot write {path}: {error.strerror}; name another") from error
        # The cache only saves time, and the run keeps its own copy of the policy.
        note = f" (it cannot be kept in {path.parent}; set scheme.dqn.file)"
        return train(lambda label, done, total: progress(label + note, done, total))
    saved = _read(path)
    _check_fit(path, saved.purpose, purpose)
    return saved.tables


def least_power(file: Path) -> float | None:
    """The lowest power level of a policy that has been trained already."""
    if not file.is_file():
        return None
    return _read(file).purpose["power_levels"][0]


def _cache_path(purpose_json: str, recipe: dict[str, Any]) -> Path:
    identity = f"{FORMAT}{purpose_json}{sorted(recipe.items())}"
    name = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return platformdirs.user_cache_path("airfed") / "policies" / f"{name}.safetensors"


def _train_into(path: Path, metadata: dict[str, str], train: Callable[[], Tables]) -> None:
    """The lock shows that the folder can be written before training starts, and lets only one run of a sweep train."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            write_atomically(path, safetensors.torch.save(train(), metadata))


def _read(path: Path) -> _SavedPolicy:
    try:
        with safetensors.safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
            names = stored.keys()
            tables = {name: stored.get_tensor(name) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"scheme.dqn.file: {path} is not a saved policy ({error})") from error
    if metadata.get("format") != FORMAT or "purpose" not in metadata:
        raise InputError(f"scheme.dqn.file: {path} is not a policy of format {FORMAT}")
    return _SavedPolicy(json.loads(metadata["purpose"]), tables)


def _check_fit(path: Path, trained_for: Purpose, purpose: Purpose) -> None:
    for key, value in purpose.items():
        tolerance = CODEBOOK_TOLERANCE if key == "codebook" else TOLERANCE
        trained = trained_for[key]
        if np.shape(trained) != np.shape(value) or not np.allclose(trained, value, rtol=tolerance, atol=0):
            raise InputError(
                f"scheme.dqn.file: {path} was trained for {key} = {trained}, and this scenario has {value}; "
                "name another file to train a new policy"
            )


def _rounded(values: Tensor | float, digits: int = 4) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in torch.as_tensor(values).flatten().tolist()]
