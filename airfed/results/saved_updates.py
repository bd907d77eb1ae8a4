"""Every round's true updates and weights, and the scenario that sends them again."""

from pathlib import Path
from typing import Any

import yaml

from airfed.core.paths import write_atomically
from airfed.results.growing_array import FLOAT64, GrowingArray
from airfed.results.records import Updates

NOT_REPLAYED = ("description", "rounds", "budget", "participation", "expect", "save_updates", "downlink")
"""The saved weights say how many rounds there were, and who took part in each. A replay has no model to send."""


class SavedUpdates:
    def __init__(self, folder: Path, keys: dict[str, Any], length: int, rounds: int) -> None:
        """Start the files of the scenario with these ``keys``, or go on after their first ``rounds``."""
        devices = keys["devices"]
        self.weights = GrowingArray(folder / "weights.npy", (devices,), rounds, FLOAT64)
        self.vectors = GrowingArray(folder / "updates.npy", (devices, length), rounds)
        replay = {key: value for key, value in keys.items() if key not in NOT_REPLAYED}
        replay["task"] = {"kind": "vectors", "file": "updates.npy", "weights_file": "weights.npy"}
        write_atomically(folder / "updates.yaml", yaml.safe_dump(replay, sort_keys=False, allow_unicode=True).encode())

    def append(self, updates: Updates) -> None:
        """A device without a vector gets zeros, and the weight zero."""
        weights = [weight if device in updates.vectors else 0 for device, weight in enumerate(updates.weights)]
        self.weights.append(weights)
        self.vectors.append_parts({device: vector.numpy(force=True) for device, vector in updates.vectors.items()})
