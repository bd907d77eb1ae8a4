"""All nodes as objects of the orchestrator's own process."""

import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from airfed.core.access import UNRESTRICTED
from airfed.nodes import roles
from airfed.nodes.remote import failure
from airfed.nodes.transport.deadline import DeadlineTimer
from airfed.nodes.transport.ports import Chunk, MemoryPort
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster.base import Cluster, late
from airfed.orchestrator.experiment import Experiment
from airfed.phy.resource_grid import MapperCache


class InProcessCluster(Cluster):
    def __init__(self, experiment: Experiment, folder: Path) -> None:
        super().__init__()
        self.logs = folder / "logs"
        self.nodes: dict[str, roles.Node] = {}
        mappers = MapperCache()

        def create(names: list[str], port: MemoryPort) -> None:
            roles.start_logs(self.logs, names, f"pid {os.getpid()}")
            config = experiment.config_of(names[-1])  # A device's has all that the server's has.
            try:
                self.nodes |= roles.create(names, config, port, folder / "recordings", mappers, UNRESTRICTED)
            except Exception as error:
                raise self._failure(names[0], error) from error

        to_emulator: dict[str, Iterable[Chunk]] = {}
        to_stations: dict[str, Iterable[Chunk]] = {}
        create(["emulator"], MemoryPort(outbox=to_stations, inbox=to_emulator))
        create(experiment.scenario.stations, MemoryPort(outbox=to_emulator, inbox=to_stations))
        self.new = list(self.nodes)
        self.timer = DeadlineTimer()

    def call(
        self, calls: list[Call], *, deadline: float | None = None, together: bool = False, heavy: bool = False
    ) -> dict[str, Any]:
        results = {}
        for call in calls:
            if deadline is None:
                results[call.node] = self._make(call)
                continue
            with self.timer.limit(deadline) as timing:
                result = self._make(call)
            if timing.late:
                self.events.append(late(call.node, deadline))
            else:
                results[call.node] = result
        return results

    def _make(self, call: Call) -> Any:
        try:
            return getattr(self.nodes[call.node], call.method)(*call.arguments)
        except Exception as error:
            raise self._failure(call.node, error) from error

    def _failure(self, node: str, error: Exception) -> Exception:
        with (self.logs / f"{node}.log").open("a") as log:
            traceback.print_exception(error, file=log)
        return failure(node, error)

    def newcomers(self) -> list[str]:
        new = self.new
        self.new = []
        return new

    def present(self, node: str) -> bool:
        return True

    def close(self) -> None:
        self.timer.close()
        for node in self.nodes.values():
            node.close()
