"""Decoding a recording of the server again, offline."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from airfed.core.errors import InputError
from airfed.nodes.radios.recording import FIRST_FORMAT, Player
from airfed.nodes.receiver import Receiver
from airfed.nodes.server import Senders, view_of
from airfed.orchestrator import loading, running
from airfed.phy.frame import Window
from airfed.results import storage


def replay(folder: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> dict[int, np.ndarray]:
    """Each recorded round's estimate, decoded from the samples in a result folder.

    ``overrides`` may change how they are decoded, as ``{"scheme.combiner": "normalized"}`` does.
    """
    recordings = sorted(
        Path(folder).glob("recordings/server-rx*.sigmf-meta"), key=lambda path: (len(path.name), path.name)
    )
    if not recordings:
        raise InputError(f"{folder} holds no recording of the server; run with record: [server]")
    scenario, estimates = loading.load(Path(folder, "scenario.yaml"), overrides), {}
    tables, state = storage.load_state(Path(folder, "tables.safetensors")), dict[str, Any]()
    with running.computing():
        for path in recordings:
            try:
                player = Player(path, scenario)
                annotations = player.recording.get_annotations()
                for player.annotation in (entry for entry in annotations if "airfed:roster" in entry):
                    entry = player.annotation
                    window = msgspec.convert(entry["airfed:window"], Window)
                    if window.csi != scenario.scheme.csi:
                        raise ValueError(
                            f"it has the CSI {window.csi!r}, and this scheme needs {scenario.scheme.csi!r}"
                        )
                    view = view_of(
                        scenario, msgspec.convert(entry["airfed:roster"], Senders), entry["airfed:length"], tables
                    )
                    view.state = state
                    view.plan = {
                        name: float(v) if isinstance(v, str) else v for name, v in entry["airfed:plan"].items()
                    }
                    if player.version == FIRST_FORMAT:
                        scenario.scheme.migrate(view)
                    receiver = Receiver(scenario, player)
                    receiver.listen(window)
                    receiver.receive(window)
                    estimates[window.round] = scenario.task.result(
                        scenario, receiver.decode(scenario.scheme, view)
                    ).numpy()
            except (OSError, ValueError, LookupError, msgspec.ValidationError) as error:
                raise InputError(f"{path} cannot be replayed: {error}") from error
    return estimates
