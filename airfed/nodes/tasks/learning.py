"""Federated training of a classifier."""

import json
import math
from functools import lru_cache, partial
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from airfed.nodes.tasks import datasets, models
from airfed.nodes.tasks.algorithms import Algorithm, FedAvg
from airfed.nodes.tasks.base import Aggregator, Task, Worker
from airfed.nodes.tasks.network import Network, TorchNetwork
from airfed.nodes.tasks.partitions import Iid, Partition
from airfed.phy import keyed
from airfed.phy.errors import InputError, RunError
from airfed.phy.options import AnyKind, by_kind
from airfed.phy.setup import Setup, State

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
    partition: Annotated[AnyKind[Partition], by_kind(Partition)] = Iid()
    algorithm: Annotated[AnyKind[Algorithm], by_kind(Algorithm)] = FedAvg()
    evaluate_every: int = Field(1, ge=1)
    """Rounds between tests of the model. The last round is always tested, also if the run is later extended."""

    @field_validator("dataset", "model")
    @classmethod
    def _any_case(cls, name: str) -> str:
        return name if ":" in name or "." in name else name.lower()

    def preload(self) -> None:
        data = datasets.load(self.dataset)
        data.inputs(data.x_test[:1], self.normalize)

    def _shares(self, setup: Setup) -> list[np.ndarray]:
        return _split(self.partition.model_dump_json(), datasets.load(self.dataset), setup.devices, setup.seed)

    def _tensors(self, setup: Setup, inputs: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        scaled = datasets.load(self.dataset).inputs(inputs, self.normalize)
        return scaled.to(setup.compute), torch.from_numpy(labels).to(setup.compute)

    def network(self, setup: Setup) -> Network:
        """The initial model, which is the same on every node."""
        data, key = datasets.load(self.dataset), keyed.key(setup.seed, "model")
        build = partial(models.build, self.model, data.shape, data.classes)
        torch.default_generator.manual_seed(key)
        if isinstance(model := build(), nn.Module):
            return TorchNetwork(model, setup.compute)
        if not any(base.__module__.startswith("keras") for base in type(model).__mro__):
            raise InputError(f"task.model: {self.model} returned {type(model).__name__}, not a PyTorch or Keras model")
        from airfed.nodes.tasks.keras_network import KerasNetwork

        return KerasNetwork(build, key, torch.zeros(2, *data.shape))

    def survey(self, setup: Setup, rounds: int, signs: bool) -> tuple[int, list[float]]:
        data, sizes = datasets.load(self.dataset), [float(len(share)) for share in self._shares(setup)]
        if not min(sizes):
            raise InputError(
                f"devices: {setup.devices} are too many for the {len(data.y_train)} training samples; lower it"
            )
        try:
            network = self.network(setup)
            logits = network.logits(self._tensors(setup, data.x_train[:2], data.y_train[:2])[0])
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"task.model: {self.model} fails on samples of shape {list(data.shape)}: {error}"
            ) from error
        if logits.ndim != 2 or logits.shape[1] < data.classes or not network.parameters:
            raise InputError(
                f"task.model: {self.model} must have parameters and give {data.classes} logits for a sample"
            )
        return len(network.vector()), sizes

    def worker(self, setup: Setup, device: int) -> Worker:
        data, share, network = datasets.load(self.dataset), self._shares(setup)[device], self.network(setup)
        inputs, labels = self._tensors(setup, data.x_train[share], data.y_train[share])

        def train(round_: int, model: Tensor | None) -> Tensor:
            assert model is not None
            network.load(model)
            network.reseed(keyed.key(setup.seed, "dropout", round_, device))
            random = keyed.generator(setup.seed, "batches", round_, device)
            return self.algorithm.local(network, model, inputs, labels, round_, random)

        return train

    def aggregator(self, setup: Setup, signs: bool) -> Aggregator:
        data = datasets.load(self.dataset)
        return Trainer(self, self.network(setup), self._tensors(setup, data.x_test, data.y_test), signs)

    def export(self, setup: Setup, model: Tensor) -> dict[str, Tensor]:
        network = self.network(setup)
        network.load(model)
        return network.named()


@lru_cache(maxsize=1)
def _split(partition: str, data: datasets.Dataset, devices: int, seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(keyed.key(seed, "partition"))
    return Partition.choose(json.loads(partition)).split(data.y_train, devices, random)


class Trainer(Aggregator):
    """Holds the global model, updates it and tests it."""

    model: Tensor

    def __init__(self, task: Learning, network: Network, test_set: tuple[Tensor, Tensor], signs: bool) -> None:
        self.task, self.network, self.test_set, self.signs = task, network, test_set, signs
        self.model = self.initial = network.vector()
        self.optimizer: State = {}

    def apply(self, round_: int, estimate: Tensor | None, last: bool) -> dict[str, float]:
        if estimate is not None:
            parameters, buffers = estimate.tensor_split([self.network.parameters])
            change = self.task.algorithm.change(parameters, round_, self.signs, self.optimizer)
            self.model = self.model + torch.cat((change, buffers * BUFFER_SIGN_STEP if self.signs else buffers))
        if round_ % self.task.evaluate_every and not last:
            return {}
        self.network.load(self.model)
        metrics = self.network.test(*self.test_set)
        if not math.isfinite(metrics["loss"]):
            raise RunError(f"the test loss of round {round_} is not finite; training has diverged")
        return metrics

    def state(self) -> State:
        return {"model": self.model, "optimizer": dict(self.optimizer)}

    def restore(self, state: State) -> None:
        self.model, self.optimizer = state.get("model", self.initial), dict(state.get("optimizer", {}))
