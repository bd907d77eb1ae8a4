"""How the orchestrator reaches its nodes, and the way that needs no sockets."""

import os
import traceback
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, Self

from airfed.nodes import roles
from airfed.nodes.transport.deadline import DeadlineTimer
from airfed.nodes.transport.ports import MemoryPort
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.experiment import Experiment


class Event(NamedTuple):
    node: str
    event: str
    detail: str = ""


def late(node: str, deadline: float) -> Event:
    return Event(node, "late", f"no update within {deadline:g} s")


class Cluster(ABC):
    """The nodes of a run. Leaving its ``with`` block ends them."""

    events: list[Event]
    """Losses and returns, until the round loop takes them."""

    @abstractmethod
    def call(
        self, calls: list[Call], *, deadline: float | None = None, together: bool = False, heavy: bool = False
    ) -> dict[str, Any]:
        """Make calls, in order within each process, and give each node's last result.

        A device that is lost, or whose call takes longer than the ``deadline``, has no result. If the calls only work
        ``together``, a loss ends the wait for all of them. ``heavy`` calls keep a core busy for long, and are started
        in order.
        """

    def ask(self, node: str, method: str, *arguments: Any) -> Any:
        return self.call([Call(node, method, arguments)])[node]

    @abstractmethod
    def newcomers(self) -> list[str]:
        """Between rounds: the nodes that are new or have been away, and so need their state."""

    @abstractmethod
    def present(self, node: str) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class InProcess(Cluster):
    """All nodes as objects of this process."""

    def __init__(self, experiment: Experiment, folder: Path) -> None:
        scenario = experiment.scenario
        self.logs = folder / "logs"
        self.events = []
        self.timer = DeadlineTimer()
        self.nodes: dict[str, Any] = {}
        up, down = dict[str, Any](), dict[str, Any]()
        for names, port in ((["emulator"], MemoryPort(down, up)), (scenario.stations, MemoryPort(up, down))):
            roles.start_logs(self.logs, names, f"pid {os.getpid()}")
            try:
                self.nodes |= roles.create(names, experiment.briefing(names[0]), port, folder / "recordings")
            except Exception as error:
                self.timer.close()
                raise self._failure(names[0], error) from error
        self.new = list(self.nodes)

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
        return roles.failure(node, error)

    def newcomers(self) -> list[str]:
        new, self.new = self.new, []
        return new

    def present(self, node: str) -> bool:
        return True

    def close(self) -> None:
        self.timer.close()
        for node in self.nodes.values():
            node.close()
