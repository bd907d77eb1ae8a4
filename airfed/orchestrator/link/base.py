"""What the round loop asks of a fidelity."""

from abc import ABC, abstractmethod

from torch import Tensor

from airfed.orchestrator.given import Given
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import RoundRecord


class Link(ABC):
    """The devices, the server and the air between them. A round calls `begin`, `compute`, `send` and `aggregate`."""

    model: Tensor | None
    """What the server broadcasts next."""

    @abstractmethod
    def begin(self, round_: int, weights: list[float] | None) -> None:
        """Without ``weights``, the devices keep those that they have."""

    @abstractmethod
    def candidates(self) -> list[int]:
        """The devices that have a weight, in the order of their numbers."""

    def is_present(self, device: int) -> bool:
        return True

    @abstractmethod
    def note(self, device: int, event: str, detail: str = "") -> None:
        """For ``events.csv``."""

    @abstractmethod
    def compute(self, devices: list[int], given: Given | None) -> dict[int, bool]:
        """Get the devices their vectors. Gives, for each that was in time, whether its vector is finite."""

    @abstractmethod
    def send(self) -> None:
        """Get the finite vectors to the server."""

    @abstractmethod
    def aggregate(self, last: bool) -> RoundRecord:
        """Have the server apply its estimate, and score the round."""

    @abstractmethod
    def end_at(self, checkpoint: Checkpoint) -> dict[str, float]:
        """Take the server back to an earlier round. Gives the task's metrics for that as the run's last."""
