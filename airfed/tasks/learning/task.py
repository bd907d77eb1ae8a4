"""Federated training of a classifier."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from airfed.core import global_rng, rng
from airfed.core.access import Access
from airfed.core.components import AnyKind, by_kind
from airfed.core.errors import InputError, RunError
from airfed.phy.arrays import is_finite
from airfed.phy.setup import Setup, State
from airfed.tasks.base import Aggregator, Task, Worker
from airfed.tasks.learning import datasets, migration, models, trial
from airfed.tasks.learning.algorithms import Algorithm, FedAvg
from airfed.tasks.learning.layout import Layout
from airfed.tasks.learning.learner import Learner, TorchLearner, not_finite_at_start
from airfed.tasks.learning.partitions import Iid, Partition

BUFFER_SIGN_STEP = 0.05
"""How far a buffer moves in a round when the scheme returns only signs."""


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
        return name if ":" in name or "." in name else name.lower()

    def _data(self) -> datasets.Dataset:
        return datasets.load(self.dataset, self._access)

    def preload(self) -> None:
        data = self._data()
        data.inputs(data.x_test[:1], self.normalize)

    def _shares(self, setup: Setup) -> list[np.ndarray]:
        return _split(self.partition.model_dump_json(), self._access, self._data(), setup.devices, setup.seed)

    def _tensors(self, setup: Setup, inputs: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        scaled = self._data().inputs(inputs, self.normalize)
        return scaled.to(setup.compute), torch.from_numpy(labels).to(setup.compute)

    def _training_samples(self, setup: Setup, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        data = self._data()
        return self._tensors(setup, data.x_train[indices], data.y_train[indices])

    def learner(self, setup: Setup) -> Learner:
        """The initial model, which is the same on every node."""
        settings = (self.model_dump_json(), setup.seed, setup.devices, setup.compute)
        sources = (models.find(self.model, self._access), type(self.algorithm), self._data())
        layout = _layout(_LayoutRequest((settings, sources), partial(self._find_layout, setup)))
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
            travelling = trial.named(self.also_send, learner)
            if self.model in models.BUILT_IN:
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
        logits = learner.logits(self._tensors(setup, data.x_train[:2], data.y_train[:2])[0])
        has_parameters = any(weight.trainable for weight in learner.weights.values())
        if logits.ndim != 2 or logits.shape[1] < data.classes or not has_parameters:
            raise InputError(
                f"task.model: {self.model} must have parameters and give {data.classes} logits for a sample"
            )

    def _build(self, setup: Setup) -> Learner:
        data, key = self._data(), rng.key(setup.seed, "model")
        build = partial(models.build, self.model, self._access, data.shape, data.classes)
        if isinstance(model := build(), nn.Module):
            return TorchLearner(model, setup.compute)
        if not any(base.__module__.startswith("keras") for base in type(model).__mro__):
            raise InputError(f"task.model: {self.model} returned {type(model).__name__}, not a PyTorch or Keras model")
        from airfed.tasks.learning.keras_learner import KerasLearner

        return KerasLearner(build, key, torch.zeros(2, *data.shape))

    def survey(self, setup: Setup, rounds: int, signs: bool) -> tuple[int, list[float]]:
        data, sizes = self._data(), [float(len(share)) for share in self._shares(setup)]
        if not min(sizes):
            raise InputError(
                f"devices: {setup.devices} are too many for the {len(data.y_train)} training samples; lower it"
            )
        _layout.cache_clear()  # What a model imports or reads may have changed since this process's last run.
        try:
            return self.learner(setup).layout.length, sizes
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"task.model: {self.model} fails on samples of shape {list(data.shape)}: {error}"
            ) from error

    def worker(self, setup: Setup, device: int) -> Worker:
        learner = self.learner(setup)
        inputs, labels = self._training_samples(setup, self._shares(setup)[device])

        def train(round_: int, model: Tensor | None) -> Tensor:
            assert model is not None
            learner.load(model)
            random = rng.generator(setup.seed, "batches", round_, device)
            with global_rng.LOCK:
                learner.reseed(rng.key(setup.seed, "dropout", round_, device))
                update = self.algorithm.local(learner, model, inputs, labels, round_, random)
            _check_nothing_is_lost(learner, update, round_)
            return update

        return train

    def aggregator(self, setup: Setup, signs: bool) -> Aggregator:
        data = self._data()
        return Trainer(self, self.learner(setup), self._tensors(setup, data.x_test, data.y_test), signs)

    def export(self, setup: Setup, model: Tensor) -> dict[str, Tensor]:
        learner = self.learner(setup)
        learner.load(model)
        return learner.named()


@dataclass(frozen=True)
class _LayoutRequest:
    """Lets the nodes of one process share a trial, and one copy of the constants."""

    depends_on: object
    find: Callable[[], Layout] = field(compare=False)


@lru_cache(maxsize=1)
def _layout(request: _LayoutRequest) -> Layout:
    return request.find()


def _check_nothing_is_lost(learner: Learner, update: Tensor, round_: int) -> None:
    """Raise if a device's training has changed something that does not travel."""
    missed = {*learner.restore_constants(), *learner.reached.intersection(learner.layout.constants)}
    if missed and is_finite(update):  # A diverging round spoils constants too, and is reported as what it is.
        names = sorted(missed)
        raise RunError(
            f"task.also_send: round {round_} trains {', '.join(names)}, which the trial training left unchanged and "
            f"which therefore does not travel; add {names} to this key, and start a new run"
        )
    for segment in learner.layout.segments:
        if segment.start is not None and segment.has_outgrown(learner.weights[segment.name].read()):
            raise RunError(not_finite_at_start(segment.name))


@lru_cache(maxsize=1)
def _split(partition: str, access: Access, data: datasets.Dataset, devices: int, seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(rng.key(seed, "partition"))
    return Partition.choose(json.loads(partition), access).split(data.y_train, devices, random)


class Trainer(Aggregator):
    """Holds the global model, updates it and tests it."""

    model: Tensor

    def __init__(self, task: Learning, learner: Learner, test_set: tuple[Tensor, Tensor], signs: bool) -> None:
        self.task, self.learner, self.test_set, self.signs = task, learner, test_set, signs
        self.model = self.initial = learner.vector()
        self.optimizer: State = {}
        self.travelling = None if learner.layout.matches(learner.former_layout) else learner.layout.names
        """What the state's vector holds, unless it is laid out as by airfed 0.1, whose checkpoints do not say."""

    def apply(self, round_: int, estimate: Tensor | None, last: bool) -> dict[str, float]:
        if estimate is not None:
            parameters, buffers = estimate.tensor_split([self.learner.parameters])
            change = self.task.algorithm.change(parameters, round_, self.signs, self.optimizer)
            self.model = self.model + torch.cat((change, buffers * BUFFER_SIGN_STEP if self.signs else buffers))
        if round_ % self.task.evaluate_every and not last:
            return {}
        self.learner.load(self.model)
        with global_rng.LOCK:
            metrics = self.learner.test(*self.test_set)
        self.learner.restore_constants()  # One test must not depend on those before it.
        if not math.isfinite(metrics["loss"]):
            raise RunError(f"the test loss of round {round_} is not finite; training has diverged")
        return metrics

    def broadcast(self) -> Tensor:
        return self.model

    def state(self) -> State:
        state: State = {"model": self.model, "optimizer": dict(self.optimizer)}
        if self.travelling:
            state["travelling"] = self.travelling
        return state

    def restore(self, state: State) -> None:
        self.model = state.get("model", self.initial)
        self.optimizer = dict(state.get("optimizer", {}))
        if "travelling" in state:
            if disputed := set(state["travelling"]) ^ set(self.learner.layout.names):
                raise InputError(
                    f"task.model: the checkpoint and this model disagree on whether {', '.join(sorted(disputed))} "
                    "travels; restore the model and data that it was made with, or choose another --out"
                )
        elif "model" in state and self.travelling:
            self.model = migration.model(self.model, self.learner, self.initial)
            self.optimizer = migration.optimizer(self.optimizer, self.learner)
