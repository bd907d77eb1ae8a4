"""Decoding a recording of the server again, offline."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from torch import Tensor

from airfed.core import process
from airfed.core.errors import InputError
from airfed.nodes.radios.player import Player
from airfed.nodes.radios.recording import FIRST_FORMAT
from airfed.nodes.receiver import Receiver
from airfed.nodes.server import Senders
from airfed.orchestrator import loading
from airfed.orchestrator.scenario import Scenario
from airfed.phy.frame import Frame
from airfed.phy.resource_grid import ResourceMapper
from airfed.phy.schemes.views import ServerView, Tables
from airfed.phy.segments import Segment
from airfed.phy.setup import State
from airfed.phy.window import Window
from airfed.results import storage


@process.borrowed()
def replay(folder: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> dict[int, np.ndarray]:
    """Each recorded round's estimate, by its number, decoded again from the server's samples.

    Args:
        folder: The result folder of a run with ``record: [server]``.
        overrides: Values by key path that change the decoding: ``{"scheme.combiner": "normalized"}``.

    Raises:
        InputError: There is no recording, or it does not fit the scenario.
    """
    recordings = list(Path(folder).glob("recordings/server-rx*.sigmf-meta"))
    if not recordings:
        raise InputError(f"{folder} holds no recording of the server; run with record: [server]")
    recordings.sort(key=lambda path: (len(path.name), path.name))  # Each resumption starts a numbered one.
    scenario = loading.load(Path(folder, "scenario.yaml"), overrides)
    tables = storage.load_state(Path(folder, "tables.safetensors"))
    scheme_state: State = {}
    estimates = {}
    for path in recordings:
        try:
            for round_, estimate in _rounds(Player(path, scenario), scenario, tables, scheme_state):
                estimates[round_] = scenario.task.result(scenario, estimate).numpy()
        except (OSError, ValueError, LookupError, msgspec.ValidationError) as error:
            raise InputError(f"{path} cannot be replayed: {error}") from error
    return estimates


def _rounds(player: Player, scenario: Scenario, tables: Tables, scheme_state: State) -> Iterator[tuple[int, Tensor]]:
    """The number and estimate of each round whose last segment was recorded."""
    estimate = None
    for annotation in player.recording.get_annotations():
        if "airfed:roster" not in annotation:
            continue  # It holds pilots, or a payload that was discarded.
        if player.version == FIRST_FORMAT:
            segment = Segment.whole(annotation["airfed:length"])
        else:
            segment = msgspec.convert(annotation["airfed:segment"], Segment)
        view = _view(annotation, scenario, segment, tables)
        view.state = scheme_state
        if player.version == FIRST_FORMAT:
            scenario.scheme.migrate(view)
        player.annotation = annotation
        estimate = segment.put(_decode(player, scenario, view), estimate)
        if segment.is_last:
            yield view.round, estimate


def _decode(player: Player, scenario: Scenario, view: ServerView) -> Tensor:
    window = msgspec.convert(player.annotation["airfed:window"], Window)
    if window.csi != scenario.scheme.csi:
        raise ValueError(f"it has the CSI {window.csi!r}, and this scheme needs {scenario.scheme.csi!r}")
    frame = Frame(scenario, window)
    player.listen(window, window.start, frame.length)
    receiver = Receiver(player)
    receiver.receive_payload(ResourceMapper(frame))
    return receiver.decode(scenario.scheme, view)


def _view(annotation: dict[str, Any], scenario: Scenario, segment: Segment, tables: Tables) -> ServerView:
    view = msgspec.convert(annotation["airfed:roster"], Senders).view(scenario, segment, tables)
    for name, entry in annotation["airfed:plan"].items():
        view.plan[name] = float(entry) if isinstance(entry, str) else entry  # JSON has infinity only as text.
    return view
