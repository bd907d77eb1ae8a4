"""A round on symbols, as the result folder takes it."""

from airfed.orchestrator.metrics import errors
from airfed.orchestrator.scenario import Scenario
from airfed.orchestrator.symbols.trial import Outcome
from airfed.phy.arrays import is_finite
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import DeviceFigures, RoundRecord


def record_of(scenario: Scenario, outcome: Outcome, checkpoint: Checkpoint) -> RoundRecord:
    metrics = {"round": checkpoint.round, **outcome.metrics, "nmse": errors.normalised(outcome.metrics)}
    figures = [DeviceFigures()] * scenario.devices
    if outcome.figures is not None:
        figures = [DeviceFigures(*row) for row in outcome.figures.tolist()]
    record = RoundRecord(metrics, outcome.events, figures, checkpoint, repeatable=True)
    if outcome.mean is not None and is_finite(outcome.mean):
        record.estimate = scenario.task.result(scenario, outcome.mean.detach())
        if outcome.truth is not None and is_finite(outcome.truth):
            record.truth = scenario.task.result(scenario, outcome.truth.detach())
    return record
