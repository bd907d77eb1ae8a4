"""A Keras model on TensorFlow, behind the interface that the learning task trains."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import torch
from torch import Tensor

from airfed.tasks.learning.layout import SMALLEST_VARIANCE, Layout, Segment, Weight
from airfed.tasks.learning.learner import Learner

TEST_BATCH = 1024
SEED_LIMIT = 2**31
"""Seeds stay below this, so that they fit a signed 32-bit integer."""


@dataclass(eq=False)
class KerasWeight(Weight):
    variable: Any

    def read(self) -> Tensor:
        return torch.from_numpy(np.asarray(self.variable.numpy()))

    def write(self, value: Tensor) -> None:
        self.variable.assign(value.numpy())

    def logarithm(self) -> Tensor:
        """NumPy's, whose last bit differs from PyTorch's and is the one that stored runs have."""
        return torch.from_numpy(np.asarray(np.log(self.variable.numpy().clip(SMALLEST_VARIANCE))))


class KerasLearner(Learner):
    """The model returns logits. It gets images channels-last, as Keras expects."""

    def __init__(self, build: Callable[[], Any], key: int, sample: Tensor) -> None:
        """Make it within `global_rng.seeded`, because Keras seeds Python's and NumPy's generators too."""
        keras.utils.set_random_seed(key)
        self.model = build()
        self.model(_channels_last(sample))  # Keras makes the weights in the first call.

        names = {id(variable): _name(index, variable) for index, variable in enumerate(self.model.weights)}
        self.trained = {names[id(variable)]: variable for variable in self.model.trainable_weights}
        others = {
            names[id(variable)]: variable for variable in self.model.non_trainable_weights if "float" in variable.dtype
        }
        weights: list[Weight] = []
        for name, variable in (self.trained | others).items():
            is_variance = variable.name == "moving_variance"
            weights.append(
                KerasWeight(name, trainable=name in self.trained, is_variance=is_variance, variable=variable)
            )
        former_layout = Layout(tuple(Segment.whole(weight) for weight in weights))
        super().__init__(weights, former_layout, may_draw=True)

        self.seed_states = [variable for variable in self.model.variables if "seed_generator" in variable.path]
        """A seed and a count of draws, for each layer such as dropout."""
        self._gradients = tf.function(self._trace_gradients, reduce_retracing=True)
        self._step = tf.function(self._trace_step, reduce_retracing=True)

    def _reseed_framework(self, key: int) -> None:
        for index, state in enumerate(self.seed_states):
            state.assign([(key + index) % SEED_LIMIT, 0])

    def _trace_gradients(self, inputs: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = self.model(inputs, training=True)
            loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True))
        found = tape.gradient(loss, list(self.trained.values()))
        gradients = {
            name: tf.convert_to_tensor(gradient)
            for name, gradient in zip(self.trained, found, strict=True)
            if gradient is not None
        }
        self.reached.update(gradients)  # Once for each trace is enough: a graph holds all its branches.
        return gradients

    def _trace_step(self, inputs: Any, labels: Any, lr: Any) -> None:
        for name, gradient in self._trace_gradients(inputs, labels).items():
            self.trained[name].assign_sub(lr * gradient)

    def gradients(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        gradients = self._gradients(_channels_last(inputs), labels.cpu().numpy())
        return {name: torch.from_numpy(np.asarray(gradient.numpy())) for name, gradient in gradients.items()}

    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        # As an array, because each new Python number would be traced anew.
        self._step(_channels_last(inputs), labels.cpu().numpy(), np.array(lr, np.float32))

    def logits(self, inputs: Tensor) -> Tensor:
        batches = [self.model(_channels_last(batch), training=False).numpy() for batch in inputs.split(TEST_BATCH)]
        return torch.from_numpy(np.concatenate(batches)).to(inputs.device)

    def state_dict(self) -> dict[str, Tensor]:
        return {_name(index, weight): torch.tensor(weight.numpy()) for index, weight in enumerate(self.model.weights)}


def _name(index: int, variable: Any) -> str:
    """Numbered in the order of ``model.weights``, since Keras's own numbers change with every model that is built."""
    name = re.sub(r"^variable_\d+$", "variable", variable.name)
    return f"{index}.{name}"


def _channels_last(inputs: Tensor) -> np.ndarray:
    if inputs.ndim == 4:
        inputs = inputs.permute(0, 2, 3, 1)
    return inputs.cpu().numpy()
