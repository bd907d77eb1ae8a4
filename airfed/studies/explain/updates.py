"""What the devices send in the rounds that are repeated. It is found once, whatever is then removed."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import map_tensors
from airfed.phy.arrays import is_finite
from airfed.studies.explain.past_run import PastRun
from airfed.studies.explain.sampling import representative
from airfed.tasks import guarded
from airfed.tasks.base import Aggregator, Workload

TRAINED = "The updates are from one round of training from the run's {} model."
INVENTED = (
    "The testbed's updates were not kept, so Gaussian ones of their size stand in; save_updates: true keeps them."
)


class Round(NamedTuple):
    weights: list[float]
    """Of all devices. One that does not take part has zero."""
    vectors: dict[int, Tensor]
    """Of those that do."""

    @classmethod
    def of(cls, weights: list[float], vectors: dict[int, Tensor]) -> "Round":
        """As in a run, a vector that is not finite is left out."""
        sent = {device: vectors[device] for device in _with_weight(weights) if is_finite(vectors[device])}
        return cls([weight if device in sent else 0 for device, weight in enumerate(weights)], sent)

    def stacked(self, devices: list[int]) -> Tensor:
        return torch.stack([self.vectors[device] for device in devices])


class Updates(NamedTuple):
    shares: dict[int, float]
    """The rounds' numbers, each with the share of the run that it stands for."""
    rounds: dict[int, Round]
    length: int
    model: Tensor | None = None
    """What the server broadcasts, which an attack may read."""
    caveat: str = ""
    """How they differ from the run's own, in a sentence."""


def updates_of(run: PastRun, count: int) -> Updates:
    """For at most ``count`` rounds."""
    scenario = run.scenario
    may_need_model = scenario.attack and not scenario.has_caller
    if scenario.save_updates and not may_need_model:
        return _saved(run, count)
    workload = guarded.survey(scenario.task, scenario, run.rounds, scenario.scheme.signs)
    if scenario.has_caller:
        return _invented(run, count, workload)
    aggregator = guarded.aggregator(scenario.task, scenario, scenario.scheme.signs)
    if aggregator.broadcast() is None:
        return _computed(run, count, workload)
    return _trained(run, count, workload, aggregator)


def _saved(run: PastRun, count: int) -> Updates:
    """The saved weights say who took part."""
    vectors = np.load(run.result.folder / "updates.npy", mmap_mode="r")
    weights = np.load(run.result.folder / "weights.npy", mmap_mode="r")
    shares = _own_rounds(run, count)
    rounds = {}
    for number in shares:
        own = dict(enumerate(torch.tensor(vectors[number - 1])))
        rounds[number] = Round.of(weights[number - 1].tolist(), own)
    return Updates(shares, rounds, vectors.shape[-1])


def _computed(run: PastRun, count: int, workload: Workload) -> Updates:
    """Without a model, a task gives each round's vectors again."""
    cohort = guarded.cohort(run.scenario.task, run.scenario, workload.length)
    shares = _own_rounds(run, count)
    rounds = {}
    for number in shares:
        weights = _weights_in(run, number, workload)
        devices = _with_weight(weights)
        vectors = cohort(number, devices, None, [{} for _ in devices])
        rounds[number] = Round.of(weights, dict(zip(devices, vectors, strict=True)))
    return Updates(shares, rounds, workload.length)


def _trained(run: PastRun, count: int, workload: Workload, aggregator: Aggregator) -> Updates:
    """A device trains once for all rounds. Training that has diverged or died leaves only the first model to go by."""
    cohort = guarded.cohort(run.scenario.task, run.scenario, workload.length)
    shares = _like_rounds(run, count)
    weights = {number: _weights_in(run, number, workload) for number in shares}
    devices = sorted({device for own in weights.values() for device in _with_weight(own)})
    latest = run.checkpoint
    aggregator.restore(latest.nodes.server.task)
    states = [map_tensors(torch.clone, latest.nodes.workers.get(device, {})) for device in devices]
    vectors = cohort(max(latest.round, 1), devices, aggregator.broadcast(), states)
    caveat = TRAINED.format("latest")
    if not (vectors.isfinite().all() and vectors.any()):
        aggregator.restore({})
        vectors = cohort(1, devices, aggregator.broadcast(), [{} for _ in devices])
        caveat = TRAINED.format("first")
    by_device = dict(zip(devices, vectors, strict=True))
    rounds = {number: Round.of(own, by_device) for number, own in weights.items()}
    return Updates(shares, rounds, workload.length, aggregator.broadcast(), caveat)


def _invented(run: PastRun, count: int, workload: Workload) -> Updates:
    """The mean of as many of them as took part has the mean square of the run's aggregate."""
    powers = run.result.metrics["mean_square"] * run.result.metrics["participants"]
    deviation = math.sqrt(np.nanmean(powers)) if np.isfinite(powers).any() else 1
    random = rng.generator(run.scenario.seed, "stand-in updates")
    by_device = dict(enumerate(deviation * torch.randn(run.scenario.devices, workload.length, generator=random)))
    shares = _like_rounds(run, count)
    rounds = {number: Round.of(_weights_in(run, number, workload), by_device) for number in shares}
    return Updates(shares, rounds, workload.length, caveat=INVENTED)


def _own_rounds(run: PastRun, count: int) -> dict[int, float]:
    return representative(run.errors, count, by_size=True)


def _like_rounds(run: PastRun, count: int) -> dict[int, float]:
    """For updates that are not the run's own, so that only the error for their size says anything."""
    nmse = run.result.metrics["nmse"]
    return representative(np.where(np.isnan(nmse), run.errors, nmse), count, by_size=False)


def _weights_in(run: PastRun, number: int, workload: Workload) -> list[float]:
    """A device that is not drawn for the round, or that misses it, has zero."""
    scenario = run.scenario
    weights = scenario.task.weights_in(number) or workload.weights
    punctual = set(scenario.participation.draw(_with_weight(weights), scenario.seed, number).punctual)
    return [weight if device in punctual else 0 for device, weight in enumerate(weights)]


def _with_weight(weights: list[float]) -> list[int]:
    return [device for device, weight in enumerate(weights) if weight]
