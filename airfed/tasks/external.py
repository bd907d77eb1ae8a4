"""The task of a `Testbed`, whose caller computes the vectors."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from airfed.core.errors import InputError
from airfed.core.options import per_device
from airfed.phy.setup import Setup, State
from airfed.tasks.base import Task, Worker, Workload

LONGEST_KEPT = 100_000
"""The estimates of longer vectors would fill the disk, and the caller has had them."""
NEEDS_A_CALLER = (
    "task: external takes its updates from the caller of airfed.Testbed. To run them again without it, set "
    "save_updates: true there, and run the updates.yaml in its folder"
)


class External(Task):
    """Your own loop gives the vectors to `airfed.Testbed`."""

    kind: str = "external"

    length: int | None = Field(None, ge=1)
    """How many values of an update travel. By default the calls say."""
    weights: list[Annotated[float, Field(ge=0)]] | None = None
    """One per device, for calls that give none; 1 by default."""
    also_send: list[str] = []
    """Tensors that travel even while the models leave them unchanged: names, or patterns like `experts.*`."""

    @property
    def keeps_estimates(self) -> bool:  # type: ignore[override]
        return self.length is not None and self.length <= LONGEST_KEPT

    def survey(self, setup: Setup, rounds: int, signs: bool) -> Workload:
        if self.length is None:
            raise InputError(NEEDS_A_CALLER)
        return Workload(self.length, per_device(self.weights or 1.0, setup.devices, "task.weights"))

    def worker(self, setup: Setup, device: int) -> Worker:
        def refuse(round_: int, model: Tensor | None, state: State) -> Tensor:
            raise InputError(NEEDS_A_CALLER)

        return refuse
