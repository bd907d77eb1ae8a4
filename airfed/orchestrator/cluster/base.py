"""How the orchestrator reaches its nodes."""

from abc import ABC, abstractmethod
from typing import Any, Self

from airfed.nodes.transport.wire import Call
from airfed.results.records import Event


def late(node: str, deadline: float) -> Event:
    return Event(node, "late", f"no update within {deadline:g} s")


class Cluster(ABC):
    """The nodes of a run. Leaving its ``with`` block ends them."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        """What has happened to the nodes, until the round loop takes it."""

    def record(self, node: str, event: str, detail: str = "") -> None:
        self.events.append(Event(node, event, detail))

    def take_events(self) -> list[Event]:
        events = list(self.events)
        self.events.clear()
        return events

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
