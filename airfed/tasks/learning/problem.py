"""What is to be learned: a data set as it is read, the objective, and the model that is built for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from airfed.core import rng
from airfed.core.access import Access
from airfed.core.errors import InputError
from airfed.tasks.learning import models
from airfed.tasks.learning.datasets.dataset import Arrays
from airfed.tasks.learning.datasets.reading import Reading
from airfed.tasks.learning.datasets.targets import Targets
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.objective import LOSSES, Objective
from airfed.tasks.learning.torch_learner import TorchLearner

PROBE_SAMPLES = 2
"""The batch on which a new model is first called. Batch norm may refuse a single sample."""


@dataclass(frozen=True, eq=False)
class Problem:
    reading: Reading
    targets: Targets
    objective: Objective
    model: str
    access: Access

    def training_samples(self, compute: str, samples: np.ndarray | slice) -> tuple[Tensor, Tensor]:
        """The inputs and the targets."""
        return self._tensors(self.reading.data.x_train, self.targets.train, samples, compute)

    def test_samples(self, compute: str, samples: slice = slice(None)) -> tuple[Tensor, Tensor]:
        return self._tensors(self.reading.data.x_test, self.targets.test, samples, compute)

    def probe_samples(self, compute: str) -> tuple[Tensor, Tensor]:
        return self.training_samples(compute, slice(PROBE_SAMPLES))

    def _tensors(
        self, stored: Arrays, targets: np.ndarray, samples: np.ndarray | slice, compute: str
    ) -> tuple[Tensor, Tensor]:
        # Algorithms only pick samples and hand them to the learner, so `NamedInputs` pass for a tensor with them.
        inputs = cast(Tensor, self.reading.tensors(stored, samples, compute))
        return inputs, torch.tensor(targets[samples], device=compute)

    def build(self, compute: str, seed: int) -> Learner:
        """Call it within `global_rng.seeded`, from which the weights are drawn."""
        build = partial(models.build, self.model, self.access, self.reading.shape, self.targets.outputs)
        model = build()
        if isinstance(model, nn.Module):
            is_built_in = self.model in models.BUILT_IN and self.objective.loss_name in LOSSES
            return TorchLearner(model, compute, self.objective, runs_users_code=not is_built_in)
        if not _is_keras_model(model):
            raise InputError(f"task.model: {self.model} returned {type(model).__name__}, not a PyTorch or Keras model")
        from airfed.tasks.learning.keras_learner import KerasLearner  # TensorFlow is optional.

        inputs, _ = self.probe_samples("cpu")
        # It builds the model again, now that it is known that Keras must be seeded first.
        return KerasLearner(build, rng.key(seed, "model"), inputs, self.reading.kinds, self.objective)

    def checked_outputs(self, learner: Learner, compute: str) -> Tensor:
        """The model's outputs for the `probe_samples`, unless they do not suit the targets or the loss."""
        inputs, labels = self.probe_samples(compute)
        if not any(weight.trainable for weight in learner.weights.values()):
            raise InputError(f"task.model: {self.model} must have parameters that can be trained; unfreeze one")
        outputs = learner.logits(inputs).to(compute)
        if len(outputs) != len(labels):
            raise InputError(
                f"task.model: {self.model} gives {list(outputs.shape)} for {len(labels)} samples; give a row for each"
            )
        if wanted := self.objective.misfit(outputs, self.targets):
            raise InputError(
                f"task.model: {self.model} gives {list(outputs.shape[1:])} for a sample, and must give {wanted} for "
                "its loss or metrics; change the model, task.loss, task.metrics or task.targets"
            )
        self.objective.check_loss(outputs, labels)
        test_inputs, _ = self.test_samples(compute, slice(PROBE_SAMPLES))
        learner.logits(test_inputs)  # Their tokens may be of another length.
        return outputs

    @contextmanager
    def blaming_the_model(self) -> Iterator[None]:
        """Turn whatever the user's model raises into an `InputError`."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            shape = self.reading.shape
            shown = {name: list(own) for name, own in shape.items()} if isinstance(shape, dict) else list(shape)
            raise InputError(f"task.model: {self.model} fails on samples of shape {shown}: {error}") from error


def _is_keras_model(model: object) -> bool:
    """Found out without importing Keras, which may not be installed."""
    return any(base.__module__.startswith("keras") for base in type(model).__mro__)
