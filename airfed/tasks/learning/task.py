"""Federated training of a classifier: the task's keys, and building its model and data from them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from airfed.core import global_rng, rng
from airfed.core.access import Access
from airfed.core.components import AnyKind, by_kind
from airfed.core.errors import InputError
from airfed.phy.setup import Setup
from airfed.tasks import base
from airfed.tasks.base import Aggregator, Task, Worker, Workload
from airfed.tasks.learning import comparison, datasets, models, trial
from airfed.tasks.learning.algorithms import Algorithm
from airfed.tasks.learning.algorithms.fedavg import FedAvg
from airfed.tasks.learning.cohort import Cohort
from airfed.tasks.learning.layout import Layout
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.local_training import LocalTraining
from airfed.tasks.learning.partitions import Iid, Partition
from airfed.tasks.learning.shares import Shares
from airfed.tasks.learning.torch_learner import TorchLearner
from airfed.tasks.learning.trainer import Trainer

PROBE_SAMPLES = 2
"""The batch on which a new model is first called. Batch norm may refuse a single sample."""


class Learning(Task):
    """Devices train a shared model on their own data, weighted by how much they have."""

    kind: str = "learning"
    columns: ClassVar[tuple[str, ...]] = ("accuracy", "loss")

    dataset: str = "digits"
    """`digits`, `mnist`, `fashion-mnist`, `cifar10`, an `.npz` file or `file.py:function`."""
    normalize: Literal["unit", "standard"] = "unit"
    """Bytes scaled to [0, 1], or inputs with zero mean and unit variance."""
    model: str = "linear"
    """`linear`, `mlp`, `cnn` or `file.py:function`."""
    also_send: list[str] = []
    """Tensors that travel even if a trial training leaves them unchanged: names, or patterns like `experts.*`."""
    partition: Annotated[AnyKind[Partition], by_kind(Partition)] = Iid()
    algorithm: Annotated[AnyKind[Algorithm], by_kind(Algorithm)] = FedAvg()
    evaluate_every: int = Field(1, ge=1)
    """Rounds between tests of the model. The last round is always tested, also if the run is later extended."""

    @field_validator("dataset", "model")
    @classmethod
    def _any_case(cls, name: str) -> str:
        names_a_file = ":" in name or "." in name
        return name if names_a_file else name.lower()

    def _data(self) -> datasets.Dataset:
        return datasets.load(self.dataset, self._access)

    def preload(self) -> None:
        data = self._data()
        data.inputs(data.x_test[:1], self.normalize)  # This also works out the moments, if they are needed.

    def _shares(self, setup: Setup) -> list[np.ndarray]:
        """Each device's sample indices."""
        return _split(self.partition.model_dump_json(), self._access, self._data(), setup.devices, setup.seed)

    def _tensors(self, setup: Setup, inputs: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        scaled = self._data().inputs(inputs, self.normalize)
        return scaled.to(setup.compute), torch.from_numpy(labels).to(setup.compute)

    def _training_samples(self, setup: Setup, indices: np.ndarray | slice) -> tuple[Tensor, Tensor]:
        data = self._data()
        return self._tensors(setup, data.x_train[indices], data.y_train[indices])

    def learner(self, setup: Setup) -> Learner:
        """The initial model, which is the same on every node."""
        request = _LayoutRequest(
            task_keys=self.model_dump_json(),
            seed=setup.seed,
            devices=setup.devices,
            compute=setup.compute,
            model_function=models.find(self.model, self._access),
            algorithm_class=type(self.algorithm),
            data=self._data(),
            find=partial(self._find_layout, setup),
        )
        layout = _cached_layout(request)
        with global_rng.seeded(rng.key(setup.seed, "model")):
            learner = self._build(setup)
        learner.layout = layout
        if unequal := learner.restore_constants():
            raise InputError(
                f"task.model: {self.model} gives other values for {', '.join(unequal)} each time, so the nodes would "
                "not share one model; draw them from a global generator, or from one with a fixed seed"
            )
        return learner

    def _find_layout(self, setup: Setup) -> Layout:
        with global_rng.seeded(rng.key(setup.seed, "model")):
            learner = self._build(setup)
            self._check_logits(setup, learner)
            travelling = trial.also_sent(self.also_send, learner)
            if self.model in models.BUILT_IN:  # They have no constants.
                travelling = set(learner.weights)
            if travelling != learner.weights.keys():
                travelling = self._try_training(setup, learner, travelling)
        layout = Layout.of(learner.weights.values(), travelling)
        if not layout.trained.length:
            raise InputError(f"task.model: the logits of {self.model} depend on no trainable parameter; unfreeze one")
        return layout

    def _try_training(self, setup: Setup, learner: Learner, known: set[str]) -> set[str]:
        fetch = partial(self._training_samples, setup)
        try:
            return trial.Trial(learner, self.algorithm, fetch, setup.seed).changing(self._shares(setup), known)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"task.model: {self.model} fails in a trial training with {self.algorithm.kind}: "
                f"{type(error).__name__}: {error}. If only the trial's rounds of {trial.SHORT_ROUND_SAMPLES} samples "
                "are at fault, skip it with task.also_send: ['*']"
            ) from error

    def _check_logits(self, setup: Setup, learner: Learner) -> None:
        data = self._data()
        inputs, _ = self._training_samples(setup, slice(PROBE_SAMPLES))
        logits = learner.logits(inputs)
        has_parameters = any(weight.trainable for weight in learner.weights.values())
        if logits.ndim != 2 or logits.shape[1] < data.classes or not has_parameters:
            raise InputError(
                f"task.model: {self.model} must have parameters and give {data.classes} logits for a sample"
            )

    def _check_builds_agree(self, setup: Setup, learner: Learner) -> None:
        inputs, _ = self._training_samples(setup, slice(comparison.SAMPLES))
        with global_rng.preserved():
            if not comparison.agree(learner, self.learner(setup), inputs, setup.seed):
                raise InputError(
                    f"task.model: two builds of {self.model} give other logits with the same weights, so the nodes "
                    "would not share one model; draw its constants as it is built, from a global generator or from "
                    "one with a fixed seed, such as numpy.random.default_rng(0)"
                )

    def _build(self, setup: Setup) -> Learner:
        """Call it within `global_rng.seeded`, from which the weights are drawn."""
        data = self._data()
        build = partial(models.build, self.model, self._access, data.shape, data.classes)
        model = build()
        if isinstance(model, nn.Module):
            return TorchLearner(model, setup.compute, may_draw=self.model not in models.BUILT_IN)
        if not _is_keras_model(model):
            raise InputError(f"task.model: {self.model} returned {type(model).__name__}, not a PyTorch or Keras model")
        from airfed.tasks.learning.keras_learner import KerasLearner  # TensorFlow is optional.

        # It builds the model again, now that it is known that Keras must be seeded first.
        return KerasLearner(build, rng.key(setup.seed, "model"), torch.zeros(PROBE_SAMPLES, *data.shape))

    def survey(self, setup: Setup, rounds: int, signs: bool) -> Workload:
        # The user's model or partition, or what they import or read, may have changed since this process's last run.
        _split.cache_clear()
        _cached_layout.cache_clear()
        data = self._data()
        sizes = [float(len(share)) for share in self._shares(setup)]
        if min(sizes) == 0:
            raise InputError(
                f"devices: {setup.devices} are too many for the {len(data.y_train)} training samples; lower it"
            )
        try:
            learner = self.learner(setup)
            if self.model not in models.BUILT_IN:
                self._check_builds_agree(setup, learner)
            return Workload(length=learner.layout.length, weights=sizes)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"task.model: {self.model} fails on samples of shape {list(data.shape)}: {error}"
            ) from error

    def worker(self, setup: Setup, device: int) -> Worker:
        learner = self.learner(setup)
        inputs, labels = self._training_samples(setup, self._shares(setup)[device])
        return LocalTraining(self.algorithm, learner, inputs, labels, setup.seed, device).update

    def cohort(self, setup: Setup) -> base.Cohort:
        shares = Shares(self._shares(setup), len(self._data().y_train), partial(self._training_samples, setup))
        return Cohort(self.algorithm, self.learner(setup), shares, setup.seed).updates

    def aggregator(self, setup: Setup, signs: bool) -> Aggregator:
        data = self._data()
        learner = self.learner(setup)
        inputs, labels = self._tensors(setup, data.x_test, data.y_test)
        return Trainer(self.algorithm, learner, inputs, labels, self.evaluate_every, signs, setup.seed)

    def export(self, setup: Setup, model: Tensor) -> dict[str, Tensor]:
        learner = self.learner(setup)
        learner.load(model)
        return learner.state_dict()


def _is_keras_model(model: object) -> bool:
    """Found out without importing Keras, which may not be installed."""
    return any(base.__module__.startswith("keras") for base in type(model).__mro__)


@dataclass(frozen=True)
class _LayoutRequest:
    """All that a layout depends on, and how to find it if it is not in the cache."""

    task_keys: str
    seed: int
    devices: int
    compute: str
    model_function: Callable[..., Any]
    algorithm_class: type[Algorithm]
    data: datasets.Dataset
    find: Callable[[], Layout] = field(compare=False)


@lru_cache(maxsize=1)
def _cached_layout(request: _LayoutRequest) -> Layout:
    """Lets the nodes of one process share a trial, and one copy of the constants."""
    return request.find()


@lru_cache(maxsize=1)
def _split(partition: str, access: Access, data: datasets.Dataset, devices: int, seed: int) -> list[np.ndarray]:
    """Cached, since every device of a process needs it. The partition comes as JSON, which can be hashed."""
    random = np.random.default_rng(rng.key(seed, "partition"))
    return Partition.choose(json.loads(partition), access).split(data.y_train, devices, random)
