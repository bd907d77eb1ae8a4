"""The true aggregates, which only the orchestrator knows. An attacker's values are in none of them."""

import numpy as np
import torch
from torch import Tensor

from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.uplink import Delivery


def weighted(delivery: Delivery, vectors: dict[int, Tensor]) -> Tensor:
    """A segment's values times their weights, ``[senders, values]``. Those of unselected senders are zeros."""
    senders = delivery.last.senders
    values = torch.stack([delivery.segment.of(vectors[device]) for device in senders.devices])
    weights = torch.from_numpy(np.array(senders.weights, np.float32))
    if delivery.last.planned.selected is not None:
        weights = weights * delivery.last.planned.selected
    return values.mul_(weights[:, None])


def of_participants(
    experiment: Experiment, deliveries: list[Delivery], values: list[Tensor], vectors: dict[int, Tensor]
) -> Tensor | None:
    """The task's result for the honest devices that sent each segment, given its `weighted` values."""
    mean = None
    for delivery, own in zip(deliveries, values, strict=True):
        honest = experiment.honest(delivery.last.selected)
        if not honest:
            return None
        if len(honest) == len(own):
            part = own.sum(0)
        else:
            part = _mean(experiment, {device: delivery.segment.of(vectors[device]) for device in honest})
        mean = delivery.segment.put(part, mean)
    assert mean is not None
    return experiment.scenario.task.result(experiment.scenario, mean)


def of_scheduled(experiment: Experiment, vectors: dict[int, Tensor]) -> Tensor | None:
    """The task's result for all honest devices that had a vector ready, whether or not they sent it."""
    honest = experiment.honest(list(vectors))
    if not honest:
        return None
    mean = _mean(experiment, {device: vectors[device] for device in honest})
    return experiment.scenario.task.result(experiment.scenario, mean)


def _mean(experiment: Experiment, vectors: dict[int, Tensor]) -> Tensor:
    shares = torch.tensor(experiment.shares(list(vectors)))
    return torch.stack(list(vectors.values())).mul_(shares[:, None]).sum(0)
