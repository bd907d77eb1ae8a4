"""Decoding a recording of the server again, offline."""

import copy
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from airfed.core import process
from airfed.core.errors import InputError
from airfed.nodes.radios.player import Player
from airfed.nodes.radios.recording import FIRST_FORMAT
from airfed.nodes.receiver import Receiver
from airfed.nodes.server import Senders
from airfed.nodes.transport.wire import convert
from airfed.orchestrator import loading
from airfed.orchestrator.scenario import Scenario
from airfed.phy.frame import Frame
from airfed.phy.resource_grid import ResourceMapper
from airfed.phy.schemes import checks
from airfed.phy.schemes.messages import NextExchange
from airfed.phy.schemes.views import ServerView, Tables
from airfed.phy.segments import Segment
from airfed.phy.setup import State
from airfed.phy.window import Window
from airfed.results import storage
from airfed.results.result import Result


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
    decoder = _Decoder(scenario, tables)
    estimates = {}
    for path in recordings:
        try:
            for round_, estimate in decoder.rounds(Player(path, scenario)):
                estimates[round_] = scenario.task.result(scenario, estimate).numpy()
        except (OSError, ValueError, LookupError, msgspec.ValidationError) as error:
            raise InputError(f"{path} cannot be replayed: {error}") from error
    if scenario.budget:  # The round that overspent was on the air, but is not one of the run's.
        estimates.pop(int(Result(folder).summary["rounds"]) + 1, None)
    return estimates


class _Decoder:
    """Stands in for the server, with the reports and plans that were recorded."""

    def __init__(self, scenario: Scenario, tables: Tables) -> None:
        self.scenario = scenario
        self.tables = tables
        self.state: State = {}
        """The scheme's, after the last segment that was finished."""
        self.unfinished: ServerView | None = None
        """That of the exchange before, with the broadcast that followed it, if the scheme asked for another."""

    def rounds(self, player: Player) -> Iterator[tuple[int, Tensor]]:
        """The number and estimate of each round whose last segment was recorded."""
        estimate = None
        annotations = player.recording.get_annotations()
        for number, annotation in enumerate(annotations, start=1):
            if "airfed:roster" not in annotation:
                continue  # It holds pilots, a payload that was discarded, or one that is not its exchange's last.
            csi = msgspec.convert(annotation["airfed:window"], Window).csi
            if csi != self.scenario.scheme.csi:
                raise ValueError(f"it has the CSI {csi!r}, and this scheme needs {self.scenario.scheme.csi!r}")
            segment = _segment(annotation, player.version)
            senders = convert(player.restored(annotation["airfed:roster"]), Senders)
            view = senders.view(self.scenario, segment, self.tables)
            if view.exchange and not self.unfinished:
                continue  # With other keys, the scheme has finished earlier than it did in the run.
            self._carry_over(view)
            self._plan(view, annotation, player)
            windows = annotations[number - annotation.get("airfed:windows", 1) : number]
            decoded = self._decode(self._receive(player, windows, view), view)
            if decoded is None:
                continue
            estimate = segment.put(decoded, estimate)
            if segment.is_last:
                yield view.round, estimate

    def _carry_over(self, view: ServerView) -> None:
        if view.exchange and self.unfinished:
            view.state = self.unfinished.state
            view.scratch = self.unfinished.scratch
            view.broadcast = self.unfinished.broadcast
        else:
            view.state = copy.deepcopy(self.state)

    def _plan(self, view: ServerView, annotation: dict[str, Any], player: Player) -> None:
        """The devices followed the recorded plan. The scheme plans again for what that leaves in its state."""
        if player.version != FIRST_FORMAT:  # Its built-in schemes had other reports.
            checks.planned(self.scenario.scheme, view)
        view._selected = None
        view.plan = player.restored(annotation["airfed:plan"])
        if "airfed:selected" in annotation:
            view._selected = torch.tensor(annotation["airfed:selected"])
        if player.version == FIRST_FORMAT:
            self.scenario.scheme.migrate(view)

    def _receive(self, player: Player, annotations: list[dict[str, Any]], view: ServerView) -> Tensor:
        scenario = self.scenario
        receiver = Receiver(player)
        for annotation in annotations:
            window = msgspec.convert(annotation["airfed:window"], Window)
            frame = Frame(scenario, window)
            player.annotation = annotation
            player.listen(window, window.start, frame.length)
            receiver.receive_payload(ResourceMapper(frame))
        return receiver.take_grid(view)

    def _decode(self, grid: Tensor, view: ServerView) -> Tensor | None:
        """The segment's estimate, unless the scheme asks for another exchange."""
        outcome = checks.decoded(self.scenario.scheme, grid, view)
        if isinstance(outcome, NextExchange):
            view.broadcast = outcome.broadcast
            self.unfinished = view
            return None
        self.unfinished = None
        self.state = view.state
        return outcome


def _segment(annotation: dict[str, Any], version: str | None) -> Segment:
    if version == FIRST_FORMAT:
        return Segment.whole(annotation["airfed:length"])
    return msgspec.convert(annotation["airfed:segment"], Segment)
