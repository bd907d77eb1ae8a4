"""A Keras model on TensorFlow, behind the interface that the learning task trains."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import torch
from torch import Tensor

from airfed.nodes.tasks.network import Network


class KerasNetwork(Network):
    """The model returns logits. It gets images channels-last, as Keras expects."""

    def __init__(self, build: Callable[[], Any], key: int, sample: Tensor) -> None:
        keras.utils.set_random_seed(key)
        self.model = build()
        self.model(_arrange(sample))
        self.trained = self.model.trainable_variables
        self.parameters = sum(int(np.prod(variable.shape)) for variable in self.trained)
        self.buffers = [variable for variable in self.model.non_trainable_weights if "float" in variable.dtype]
        self.seeds = [variable for variable in self.model.variables if "seed_generator" in variable.path]
        self._gradients = tf.function(self._trace_gradients, reduce_retracing=True)
        self._step = tf.function(self._trace_step, reduce_retracing=True)

    def vector(self) -> Tensor:
        parts = [(np.log(v.numpy().clip(1e-30)) if _is_variance(v) else v.numpy()) for v in self.trained + self.buffers]
        return _flat(parts)

    def load(self, vector: Tensor) -> None:
        variables = self.trained + self.buffers
        for variable, part in zip(variables, vector.split([int(np.prod(v.shape)) for v in variables]), strict=True):
            variable.assign((part.exp() if _is_variance(variable) else part).numpy().reshape(variable.shape))

    def reseed(self, key: int) -> None:
        for index, state in enumerate(self.seeds):
            state.assign([(key + index) % 2**31, 0])

    def _trace_gradients(self, inputs: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = self.model(inputs, training=True)
            loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True))
        return tape.gradient(loss, self.trained, unconnected_gradients="zero")

    def _trace_step(self, inputs: Any, labels: Any, lr: Any) -> None:
        for variable, gradient in zip(self.trained, self._trace_gradients(inputs, labels), strict=True):
            variable.assign_sub(lr * gradient)

    def gradient(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return _flat([part.numpy() for part in self._gradients(_arrange(inputs), labels.cpu().numpy())])

    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        self._step(_arrange(inputs), labels.cpu().numpy(), np.array(lr, np.float32))

    def logits(self, inputs: Tensor) -> Tensor:
        batches = [self.model(_arrange(batch), training=False).numpy() for batch in inputs.split(1024)]
        return torch.from_numpy(np.concatenate(batches)).to(inputs.device)

    def named(self) -> dict[str, Tensor]:
        """Numbered in the order of ``model.weights``, since Keras's own names change from process to process."""
        return {
            f"{index}.{weight.name}": torch.tensor(weight.numpy()) for index, weight in enumerate(self.model.weights)
        }


def _is_variance(variable: Any) -> bool:
    return variable.name == "moving_variance"


def _arrange(inputs: Tensor) -> np.ndarray:
    return (inputs.permute(0, 2, 3, 1) if inputs.ndim == 4 else inputs).cpu().numpy()


def _flat(parts: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate([part.ravel() for part in parts], dtype=np.float32))
