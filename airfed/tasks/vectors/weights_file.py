"""Reading weights that change from round to round."""

from pathlib import Path

import numpy as np

from airfed.core import array_files
from airfed.core.errors import InputError


def read_weights(path: Path) -> np.ndarray:
    """``[rounds, devices]``, each finite and at least zero."""
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except array_files.READ_ERRORS as error:
        raise InputError(f"task.weights_file: {path} is not an .npy file of numbers: {error}") from error
    if stored.ndim != 2 or stored.dtype.kind not in "biuf":
        raise InputError(
            f"task.weights_file: {path} holds {stored.dtype} of {list(stored.shape)}; "
            "it must be real numbers, [rounds, devices]"
        )
    weights = np.asarray(stored, np.float64)
    unusable = np.argwhere(~np.isfinite(weights) | (weights < 0))
    if len(unusable):
        place = unusable[0]
        raise InputError(
            f"task.weights_file: {path}: {weights[tuple(place)]} at {place.tolist()} is no weight; "
            "give a positive number, or zero for a device that is absent"
        )
    return weights
