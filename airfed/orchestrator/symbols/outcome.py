"""What a round on symbols comes to."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from airfed.core.batching import Number
from airfed.orchestrator.link.schedule import Schedule
from airfed.orchestrator.metrics import costs, errors
from airfed.orchestrator.scenario import Scenario
from airfed.orchestrator.symbols.deployment import TrialState
from airfed.phy.arrays import is_finite
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import DeviceFigures, Event, RoundRecord

COUNTS = ("participants", "energy", "channel_uses", "control_bits", "broadcast_bits", "segments", "exchanges")


class SenderFigures(NamedTuple):
    """Each is ``[senders]``."""

    devices: Tensor
    has_sent: Tensor
    energies: Tensor
    true_link_powers: Tensor
    calibrated_link_powers: Tensor

    def by_device(self) -> dict[int, DeviceFigures]:
        """Of those that have sent."""
        rows = zip(*(column.tolist() for column in self), strict=True)
        return {device: DeviceFigures(*figures) for device, has_sent, *figures in rows if has_sent}


@dataclass
class Outcome:
    """In a batch, a trial in which nobody was heard has NaN for its estimate and errors."""

    state: TrialState
    metrics: dict[str, Number]
    events: list[Event]
    mean: Tensor | None = None
    """The server's estimate of the weighted mean."""
    truth: Tensor | None = None
    """That of the honest participants."""
    figures: SenderFigures | None = None

    @classmethod
    def of_silence(cls, state: TrialState, schedule: Schedule, events: list[Event]) -> "Outcome":
        return cls(state, dict.fromkeys(COUNTS, 0) | costs.airtime(schedule), events)

    def record(self, scenario: Scenario, checkpoint: Checkpoint) -> RoundRecord:
        """As the result folder takes it."""
        metrics = {"round": checkpoint.round, **self.metrics, "nmse": errors.normalised(self.metrics)}
        known = self.figures.by_device() if self.figures else {}
        figures = [known.get(device) or DeviceFigures() for device in range(scenario.devices)]
        record = RoundRecord(metrics, self.events, figures, checkpoint, repeatable=True)
        if self.mean is not None and is_finite(self.mean):
            record.estimate = scenario.task.result(scenario, self.mean.detach())
            if self.truth is not None and is_finite(self.truth):
                record.truth = scenario.task.result(scenario, self.truth.detach())
        return record
