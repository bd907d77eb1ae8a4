"""The task of a repeat, which is given its vectors and so loads no data or model."""

from typing import Any

from airfed.phy.setup import Prior
from airfed.tasks import External, Task


class StandIn(External):
    stated_prior: tuple[float, float] | None = None
    """That of the run's task, since a scheme may read it."""

    @classmethod
    def keys_for(cls, task: Task, length: int) -> dict[str, Any]:
        return {"kind": f"{__name__}:{cls.__name__}", "length": length, "stated_prior": task.prior()}

    def prior(self) -> Prior | None:
        return Prior(*self.stated_prior) if self.stated_prior else None
