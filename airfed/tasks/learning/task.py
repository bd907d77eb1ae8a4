"""Federated training of a model: how the data is shared out, what travels, and each node's side."""

import inspect
import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from torch import Tensor

from airfed.core import global_rng, rng
from airfed.core.access import Access
from airfed.core.components import AnyKind, by_kind
from airfed.core.errors import InputError, RunError
from airfed.phy.setup import Setup
from airfed.tasks import also_send, base
from airfed.tasks.base import Aggregator, Worker, Workload
from airfed.tasks.learning import backbone, comparison, datasets, models, partitions, trial
from airfed.tasks.learning.algorithms import Algorithm
from airfed.tasks.learning.algorithms.fedavg import FedAvg
from airfed.tasks.learning.cohort import Cohort
from airfed.tasks.learning.federation import Federation
from airfed.tasks.learning.keys import ProblemKeys
from airfed.tasks.learning.layout import Layout
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.local_training import LocalTraining
from airfed.tasks.learning.partitions import Iid, Partition
from airfed.tasks.learning.problem import Problem
from airfed.tasks.learning.shares import Shares
from airfed.tasks.learning.trainer import Trainer


class Learning(ProblemKeys):
    """Devices train a shared model on their own data, weighted by how much they have."""

    kind: str = "learning"
    also_send: list[str] = []
    """Tensors that travel even if a trial training leaves them unchanged: names, or patterns like `experts.*`."""
    partition: Annotated[AnyKind[Partition], by_kind(Partition)] = Iid()
    algorithm: Annotated[AnyKind[Algorithm], by_kind(Algorithm)] = FedAvg()
    evaluate_every: int = Field(1, ge=1)
    """Rounds between tests of the model. The last round is always tested, also if the run is later extended."""

    def defaults(self) -> dict[str, int]:
        if not self.partition.by_device:
            return {}
        return {"devices": int(_device_numbers(self._data()).max()) + 1}

    def _shares(self, setup: Setup) -> list[np.ndarray]:
        """Each device's sample indices."""
        return _split(self.partition.model_dump_json(), self._access, self._problem(), setup.devices, setup.seed)

    def _federation(self, setup: Setup) -> Federation:
        return Federation.of(self.algorithm, self._shares(setup), setup)

    def _training_samples(self, setup: Setup, indices: np.ndarray | slice) -> tuple[Tensor, Tensor]:
        return self._problem().training_samples(setup.compute, indices)

    def learner(self, setup: Setup) -> Learner:
        """The initial model, which is the same on every node."""
        problem = self._problem()
        layout = _cached_layout(self._layout_request(setup))
        with global_rng.seeded(rng.key(setup.seed, "model")):
            learner = problem.build(setup.compute, setup.seed)
        learner.layout = layout
        if unequal := learner.restore_constants():
            raise InputError(
                f"task.model: {self.model} gives other values for {', '.join(unequal)} each time, so the nodes would "
                "not share one model; draw them from a global generator, or from one with a fixed seed"
            )
        return learner

    def _layout_request(self, setup: Setup) -> "_LayoutRequest":
        return _LayoutRequest(
            task_keys=self.model_dump_json(),
            seed=setup.seed,
            devices=setup.devices,
            compute=setup.compute,
            algorithm_class=type(self.algorithm),
            problem=self._problem(),
            find=partial(self._find_layout, setup),
            build=partial(self.learner, setup),
        )

    def _find_layout(self, setup: Setup) -> Layout:
        problem = self._problem()
        frozen: set[str] = set()
        with global_rng.seeded(rng.key(setup.seed, "model")):
            learner = problem.build(setup.compute, setup.seed)
            problem.checked_outputs(learner, setup.compute)
            travelling = also_send.matching(self.also_send, learner.weights)
            if self.model in models.BUILT_IN:  # They have no constants.
                travelling = set(learner.weights)
            if travelling != learner.weights.keys():
                frozen = backbone.find(learner, *problem.probe_samples(setup.compute), travelling)
                with backbone.hidden(learner, frozen):
                    travelling = self._try_training(setup, learner, travelling)
        layout = Layout.of(learner.weights.values(), travelling, frozen)
        if not layout.trained.length:
            raise InputError(f"task.model: the logits of {self.model} depend on no trainable parameter; unfreeze one")
        return layout

    def _try_training(self, setup: Setup, learner: Learner, known: set[str]) -> set[str]:
        fetch = partial(self._training_samples, setup)
        try:
            return trial.Trial(learner, self._federation(setup), fetch).changing(self._shares(setup), known)
        except InputError:
            raise
        except RunError as error:  # One of the checks on what the algorithm gives.
            raise InputError(f"task.algorithm: {error}") from error
        except Exception as error:
            innermost = traceback.extract_tb(error.__traceback__)[-1]
            if innermost.filename == inspect.getfile(type(self.algorithm).local) and innermost.name in vars(Algorithm):
                place = f"{innermost.filename}, line {innermost.lineno}"
                raise InputError(f"task.algorithm: {place}: {type(error).__name__}: {error}") from error
            raise InputError(
                f"task.model: {self.model} fails in a trial training with {self.algorithm.kind}: "
                f"{type(error).__name__}: {error}. If only the trial's rounds of {trial.SHORT_ROUND_SAMPLES} samples "
                "are at fault, skip it with task.also_send: ['*']"
            ) from error

    def _check_builds_agree(self, setup: Setup, learner: Learner) -> None:
        inputs, _ = self._training_samples(setup, slice(comparison.SAMPLES))
        with global_rng.preserved():
            if not comparison.agree(learner, self.learner(setup), inputs, setup.seed):
                raise InputError(
                    f"task.model: two builds of {self.model} give other logits with the same weights, so the nodes "
                    "would not share one model; draw its constants as it is built, from a global generator or from "
                    "one with a fixed seed, such as numpy.random.default_rng(0)"
                )

    def survey(self, setup: Setup, rounds: int, signs: bool) -> Workload:
        # The user's model or partition, or what they import or read, may have changed since this process's last run.
        for cache in (_split, _cached_layout, _shared_learner):
            cache.cache_clear()
        self._forget_problem()
        problem = self._problem()
        sizes = [float(len(share)) for share in self._shares(setup)]
        with problem.blaming_the_model():
            learner = self.learner(setup)
            if self.model not in models.BUILT_IN:
                self._check_builds_agree(setup, learner)
            return Workload(length=self._federation(setup).survey(learner.layout), weights=sizes)

    def worker(self, setup: Setup, device: int) -> Worker:
        learner = self._learner_of_a_device(setup)
        inputs, labels = self._training_samples(setup, self._shares(setup)[device])
        return _in_turn(LocalTraining(self._federation(setup), learner, inputs, labels, device).update)

    def _learner_of_a_device(self, setup: Setup) -> Learner:
        """The devices of one process share a model that has a backbone. Each loads what travels before it trains."""
        request = self._layout_request(setup)
        return _shared_learner(request) if _cached_layout(request).backbone else self.learner(setup)

    def cohort(self, setup: Setup) -> base.Cohort:
        shares = Shares(self._shares(setup), len(self._data().y_train), partial(self._training_samples, setup))
        return Cohort(self._federation(setup), self.learner(setup), shares).updates

    def aggregator(self, setup: Setup, signs: bool) -> Aggregator:
        learner = self.learner(setup)
        inputs, labels = self._problem().test_samples(setup.compute)
        return Trainer(self._federation(setup), learner, inputs, labels, self.evaluate_every)

    def broadcast_parts(self, setup: Setup, length: int) -> list[int]:
        layout = _cached_layout(self._layout_request(setup))
        return [layout.length, *self.algorithm.also_broadcasts(layout.trained.length).values()]

    def export(self, setup: Setup, model: Tensor) -> dict[str, Tensor]:
        learner = self.learner(setup)
        learner.load(model[: learner.layout.length])  # The algorithm may broadcast more.
        return learner.state_dict()


def _in_turn(worker: Worker) -> Worker:
    """Runs in several threads may share a learner, so one finishes its round before another loads its model."""

    def work(*arguments: Any) -> Tensor:
        with global_rng.LOCK:
            return worker(*arguments)

    return work


@dataclass(frozen=True)
class _LayoutRequest:
    """All that a layout depends on, and how to find it and build its learner if they are not in the cache."""

    task_keys: str
    seed: int
    devices: int
    compute: str
    algorithm_class: type[Algorithm]
    problem: Problem
    find: Callable[[], Layout] = field(compare=False)
    build: Callable[[], Learner] = field(compare=False)


@lru_cache(maxsize=1)
def _cached_layout(request: _LayoutRequest) -> Layout:
    """Lets the nodes of one process share a trial, and one copy of the constants."""
    return request.find()


@lru_cache(maxsize=1)
def _shared_learner(request: _LayoutRequest) -> Learner:
    return request.build()


@lru_cache(maxsize=1)
def _split(keys: str, access: Access, problem: Problem, devices: int, seed: int) -> list[np.ndarray]:
    """Cached, since every device of a process needs it. The partition's keys come as JSON, which can be hashed."""
    partition = Partition.choose(json.loads(keys), access)
    labels = _device_numbers(problem.reading.data) if partition.by_device else problem.targets.strata()

    def split() -> list[np.ndarray]:
        random = np.random.default_rng(rng.key(seed, "partition"))
        shares = partition.split(labels.copy(), devices, random)  # A user's own may shuffle them in place.
        return partitions.checked(partition, shares, len(labels), devices)

    shares = split()
    is_built_in = type(partition) in Partition.kinds.values()
    if not is_built_in and not all(map(np.array_equal, shares, split())):
        raise InputError(
            f"task.partition: {partition.kind} gives other shares each time, so the nodes would not agree on them; "
            "draw only from the generator that split is given"
        )
    return shares


def _device_numbers(data: datasets.Dataset) -> np.ndarray:
    """Each training sample's device by the data's own labels, which are numbered in sorted order."""
    if data.device_train is None:
        raise InputError(
            "task.partition: the data set does not say which device each sample comes from; add the array "
            "device_train to its file, or return it last from its function"
        )
    _, numbers = np.unique(data.device_train, return_inverse=True)
    return numbers
