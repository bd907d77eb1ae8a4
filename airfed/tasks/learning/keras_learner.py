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

from airfed.tasks.learning.datasets.reading import ONLY, InputKind
from airfed.tasks.learning.layout import SMALLEST_VARIANCE, Layout, Segment, Weight
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.models import outputs_of
from airfed.tasks.learning.named_inputs import Inputs, NamedInputs, batches_of
from airfed.tasks.learning.objective import Objective, cross_entropy
from airfed.tasks.learning.precision import precise

TEST_BATCH = 1024
SEED_LIMIT = 2**31
"""Seeds stay below this, so that they fit a signed 32-bit integer."""


@dataclass(eq=False)
class KerasWeight(Weight):
    variable: Any

    def read(self) -> Tensor:
        return _tensor(self.variable.numpy())

    def write(self, value: Tensor) -> None:
        if value.dtype == torch.bfloat16:
            value = value.float()
        self.variable.assign(value.numpy())

    def logarithm(self) -> Tensor:
        """NumPy's, whose last bit differs from PyTorch's and is the one that stored runs have."""
        return torch.from_numpy(np.asarray(np.log(self.variable.numpy().clip(SMALLEST_VARIANCE))))


class KerasLearner(Learner):
    """The model returns its outputs, alone or as ``logits``. It gets images channels-last, as Keras expects."""

    def __init__(
        self, build: Callable[[], Any], key: int, sample: Inputs, kinds: dict[str, InputKind], objective: Objective
    ) -> None:
        """Make it within `global_rng.seeded`, because Keras seeds Python's and NumPy's generators too."""
        keras.utils.set_random_seed(key)
        self.model = build()
        self.kinds = kinds
        self.model(self._arrays(sample))  # Keras makes the weights in the first call.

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
        super().__init__(precise(weights), former_layout, objective, runs_users_code=True)

        self.seed_states = [variable for variable in self.model.variables if "seed_generator" in variable.path]
        """A seed and a count of draws, for each layer such as dropout."""
        self._gradients = tf.function(self._trace_gradients, reduce_retracing=True)
        self._step = tf.function(self._trace_step, reduce_retracing=True)

    def _reseed_framework(self, key: int) -> None:
        for index, state in enumerate(self.seed_states):
            state.assign([(key + index) % SEED_LIMIT, 0])

    def _arrays(self, inputs: Inputs) -> Any:
        if isinstance(inputs, NamedInputs):
            return {name: self._array(name, tensor) for name, tensor in inputs.tensors.items()}
        return self._array(ONLY, inputs)

    def _array(self, name: str, inputs: Tensor) -> np.ndarray:
        if self.kinds[name] == "images":
            inputs = inputs.permute(0, 2, 3, 1)
        return inputs.cpu().numpy()

    def _forward(self, inputs: Any, training: bool) -> Any:
        return _widened(outputs_of(self.model(inputs, training=training)))

    def _trace_loss(self, outputs: Any, labels: Any) -> Any:
        """A number that has the loss's gradient. Only the usual loss is TensorFlow's own, which is quicker."""
        if self.objective.loss_function is cross_entropy and labels.shape.rank == 1:
            return tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, outputs, from_logits=True))
        slopes = tf.numpy_function(self._loss_slopes, [tf.stop_gradient(outputs), labels], outputs.dtype)
        return tf.reduce_sum(outputs * tf.stop_gradient(tf.ensure_shape(slopes, outputs.shape)))

    @torch.enable_grad()
    def _loss_slopes(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The loss's derivative by each output, from PyTorch."""
        leaf = torch.tensor(outputs, requires_grad=True)
        (slopes,) = torch.autograd.grad(self.objective.loss(leaf.clone(), torch.tensor(labels)), leaf)
        return slopes.contiguous().numpy()

    def _trace_gradients(self, inputs: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = self._trace_loss(self._forward(inputs, training=True), labels)
        found = tape.gradient(loss, list(self.trained.values()))
        gradients = {
            name: _widened(tf.convert_to_tensor(gradient))
            for name, gradient in zip(self.trained, found, strict=True)
            if gradient is not None
        }
        self.reached.update(gradients)  # Once for each trace is enough: a graph holds all its branches.
        return gradients

    def _trace_step(self, inputs: Any, labels: Any, lr: Any) -> None:
        for name, gradient in self._trace_gradients(inputs, labels).items():
            self.trained[name].assign_sub(tf.cast(lr, gradient.dtype) * gradient)

    def gradients(self, inputs: Inputs, labels: Tensor) -> dict[str, Tensor]:
        gradients = self._gradients(self._arrays(inputs), labels.cpu().numpy())
        return {name: _tensor(gradient.numpy()) for name, gradient in gradients.items()}

    def step(self, inputs: Inputs, labels: Tensor, lr: float) -> None:
        if self.is_half:
            super().step(inputs, labels, lr)
        else:
            # The rate is an array, because each new Python number would be traced anew.
            self._step(self._arrays(inputs), labels.cpu().numpy(), np.array(lr, np.float32))

    def logits(self, inputs: Inputs) -> Tensor:
        outputs = [self._forward(self._arrays(batch), training=False) for batch in batches_of(inputs, TEST_BATCH)]
        return torch.from_numpy(np.concatenate(outputs))

    def casts_to_integers(self, inputs: Tensor) -> bool:
        forward = tf.function(lambda inputs: self._forward(inputs, training=False), autograph=False)
        graph = forward.get_concrete_function(self._arrays(inputs)).graph
        unweighted = {graph.inputs[0].name}
        for operation in graph.get_operations():
            takes_inputs = any(tensor.name in unweighted for tensor in operation.inputs)
            takes_weights = any(tensor.op.type == "ReadVariableOp" for tensor in operation.inputs)
            if takes_inputs and operation.type == "Cast" and operation.outputs[0].dtype.is_integer:
                return True
            if takes_inputs and not takes_weights:
                unweighted.update(tensor.name for tensor in operation.outputs if tensor.dtype.is_floating)
        return False

    def state_dict(self) -> dict[str, Tensor]:
        return {
            _name(index, weight): _tensor(weight.numpy()).clone() for index, weight in enumerate(self.model.weights)
        }


def _name(index: int, variable: Any) -> str:
    """Numbered in the order of ``model.weights``, since Keras's own numbers change with every model that is built."""
    name = re.sub(r"^variable_\d+$", "variable", variable.name)
    return f"{index}.{name}"


def _tensor(values: Any) -> Tensor:
    array = np.asarray(values)
    if array.dtype.name == "bfloat16":  # PyTorch does not know TensorFlow's NumPy type.
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)


def _widened(tensor: Any) -> Any:
    return tf.cast(tensor, tf.float32) if tensor.dtype in (tf.float16, tf.bfloat16) else tensor
