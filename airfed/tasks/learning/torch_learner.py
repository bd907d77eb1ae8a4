"""A PyTorch model, behind the interface that the learning task trains."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from airfed.core import global_rng
from airfed.core.threads import in_order
from airfed.tasks.learning.cast_watch import CastWatch
from airfed.tasks.learning.dense_network import DenseNetwork
from airfed.tasks.learning.layout import Layout, Segment, Weight
from airfed.tasks.learning.learner import Learner
from airfed.tasks.learning.models import outputs_of
from airfed.tasks.learning.named_inputs import Inputs, NamedInputs, batches_of, map_inputs, tensors_of
from airfed.tasks.learning.objective import Objective, cross_entropy
from airfed.tasks.learning.precision import HALF, LOSS_SCALE, precise, widened

TEST_BATCH_VALUES = 2**16
"""Input values in a batch of a test."""
DENSE_TEST_BATCH_VALUES = 2**18
"""A `DenseNetwork` does so little with each that smaller batches would be mostly calls."""
TOKEN_VALUES = 64
"""A token counts as so many, since a model turns it into a vector."""
FEWEST_PARALLEL_BATCHES = 8
"""Fewer are not worth starting threads for."""


@dataclass(eq=False)
class TorchParameter(Weight):
    parameter: nn.Parameter

    def read(self) -> Tensor:
        return self.parameter.detach()

    def write(self, value: Tensor) -> None:
        self.parameter.detach().copy_(value)

    def edits(self) -> int:
        return self.parameter._version


@dataclass(eq=False)
class TorchBuffer(Weight):
    """Found through its module, because training may assign another tensor to its name."""

    owner: nn.Module
    attribute: str
    original: Tensor

    def read(self) -> Tensor:
        return getattr(self.owner, self.attribute).detach()

    def write(self, value: Tensor) -> None:
        # What training assigned may be a view of the data or of a parameter, and must not be written to.
        if getattr(self.owner, self.attribute) is not self.original:
            setattr(self.owner, self.attribute, self.original)
        self.original.detach().copy_(value)

    def edits(self) -> int:
        return self.original._version


class TorchLearner(Learner):
    """The module returns its outputs, alone or as ``logits``. It gets images channels-first."""

    def __init__(self, module: nn.Module, compute: str, objective: Objective, runs_users_code: bool) -> None:
        self.module = module.to(compute)
        self.compute = compute
        types = [parameter.dtype for parameter in module.parameters() if parameter.is_floating_point()]
        self.input_type = _input_type(types)
        self.has_float16 = torch.float16 in types
        _widen_running_statistics(module)

        buffers = _buffers(module)
        saved = module.state_dict()
        float_buffers = [buffer for buffer in buffers if buffer.original.is_floating_point() and buffer.name in saved]
        self.scratch_buffers = {buffer: buffer.original.clone() for buffer in buffers if buffer not in float_buffers}
        """The first value of each buffer that cannot travel, such as batch norm's count of batches."""
        former_layout = _former_layout(module, float_buffers)

        # A model that is in evaluation mode as a whole was left so, and freezes nothing by it.
        self.frozen_layers = [layer for layer in module.modules() if module.training and not layer.training]
        self._enter_training()  # A model's own `train` may freeze parameters, so it comes before they are listed.
        parameters = _parameters(module)
        trainable = [weight for weight in parameters if weight.trainable]
        frozen = [weight for weight in parameters if not weight.trainable and weight.parameter.is_floating_point()]
        self.trained = {weight.name: weight.parameter for weight in trainable}

        is_dense = objective.loss_function is cross_entropy and DenseNetwork.fits(module)
        self.dense = DenseNetwork(module) if is_dense else None

        # A view of a trained parameter follows it, so it is no constant and need not travel.
        trained_memory = {_memory(parameter) for parameter in self.trained.values()}
        others = [weight for weight in (*float_buffers, *frozen) if _memory(weight.read()) not in trained_memory]
        super().__init__(precise([*trainable, *others]), former_layout, objective, runs_users_code)

    def _forward(self, inputs: Inputs) -> Tensor:
        if self.input_type != torch.float32:
            inputs = map_inputs(self._converted, inputs)
        if not isinstance(inputs, NamedInputs):
            returned = self.module(inputs)
        elif _takes_keywords(self.module, inputs):
            returned = self.module(**inputs.tensors)
        else:
            returned = self.module(dict(inputs.tensors))
        return widened(outputs_of(returned))

    def _converted(self, inputs: Tensor) -> Tensor:
        return inputs.to(self.input_type) if inputs.is_floating_point() else inputs

    def _enter_training(self) -> None:
        self.module.train()
        for layer in self.frozen_layers:
            layer.training = False

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Put the module in evaluation mode for a while."""
        self.module.eval()
        try:
            yield
        finally:
            self._enter_training()

    def load(self, vector: Tensor) -> None:
        super().load(vector)
        # A round must not depend on how many came before it in this process.
        for buffer, first_value in self.scratch_buffers.items():
            buffer.write(first_value)

    def _reseed_framework(self, key: int) -> None:
        if self.compute == "cpu":
            torch.default_generator.manual_seed(key)  # Much quicker than seeding every kind of accelerator too.
        else:
            torch.manual_seed(key)

    def gradients(self, inputs: Inputs, labels: Tensor) -> dict[str, Tensor]:
        if not self.module.training:
            self._enter_training()
        with torch.enable_grad():
            loss = self.objective.loss(self._forward(inputs), labels)
            gradients = self._half_gradients(loss) if self.is_half else loss_gradients(loss, self.trained)
        self.reached.update(gradients)
        return gradients

    def _half_gradients(self, loss: Tensor) -> dict[str, Tensor]:
        """As float32. With float16 the loss is scaled up, unless that makes a gradient overflow."""
        if self.has_float16:
            scaled = loss_gradients(LOSS_SCALE * loss, self.trained, retain_graph=True)
            if all(gradient.isfinite().all() for gradient in scaled.values()):
                return {name: widened(gradient) / LOSS_SCALE for name, gradient in scaled.items()}
        return {name: widened(gradient) for name, gradient in loss_gradients(loss, self.trained).items()}

    def step(self, inputs: Inputs, labels: Tensor, lr: float) -> None:
        if self.dense and isinstance(inputs, Tensor) and not inputs.requires_grad:
            self.dense.step(inputs, labels, lr)
            self.reached.update(self.trained)
        elif self.is_half:
            super().step(inputs, labels, lr)
        elif gradients := self.gradients(inputs, labels):
            # One call for all parameters, since a small model's step is mostly the overhead of calls.
            with torch.no_grad():
                torch._foreach_add_([self.trained[name] for name in gradients], list(gradients.values()), alpha=-lr)

    def logits(self, inputs: Inputs) -> Tensor:
        """Fixed batches on all cores, so that the result does not depend on how many there are."""
        batch_values = DENSE_TEST_BATCH_VALUES if self.dense else TEST_BATCH_VALUES
        batch_size = max(2, batch_values // _values_in(inputs[0]))
        jobs = [partial(self._test_batch, batch) for batch in batches_of(inputs, batch_size)]
        with self.evaluating():
            parallel = len(jobs) >= FEWEST_PARALLEL_BATCHES
            if parallel and self.runs_users_code:  # Threads would share out the draws in the order in which they ask.
                parallel = not draws(jobs[0])
            # A model that squeezes its outputs leaves a batch of one sample without any axis.
            return torch.cat(torch.atleast_1d(list(in_order(jobs, parallel))))

    @torch.no_grad()
    def _test_batch(self, inputs: Inputs) -> Tensor:
        return self._forward(map_inputs(torch.clone, inputs) if self.runs_users_code else inputs)

    def casts_to_integers(self, inputs: Tensor) -> bool:
        with self.evaluating(), torch.no_grad(), CastWatch(inputs) as watch:
            self._forward(inputs)
        return watch.has_seen_a_cast

    def state_dict(self) -> dict[str, Tensor]:
        return {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.module.state_dict().items()
        }


def loss_gradients(loss: Tensor, parameters: Mapping[str, Tensor], retain_graph: bool = False) -> dict[str, Tensor]:
    """By each of the parameters that the loss depends on."""
    found = torch.autograd.grad(loss, list(parameters.values()), retain_graph=retain_graph, allow_unused=True)
    return {
        name: gradient.to_dense() if gradient.is_sparse else gradient  # As an embedding's may be.
        for name, gradient in zip(parameters, found, strict=True)
        if gradient is not None
    }


def draws(job: Callable[[], object]) -> bool:
    """Whether it moves a global generator."""
    before = global_rng.Snapshot()
    job()
    return before.has_moved()


def _input_type(parameter_types: list[torch.dtype]) -> torch.dtype:
    """That of floating-point inputs. A single parameter in double precision, such as a scale, does not decide it."""
    if parameter_types and (parameter_types[0] in HALF or set(parameter_types) == {torch.float64}):
        return parameter_types[0]
    return torch.float32


def _values_in(sample: Inputs) -> int:
    return sum(tensor.numel() * (1 if tensor.is_floating_point() else TOKEN_VALUES) for tensor in tensors_of(sample))


def _takes_keywords(module: nn.Module, inputs: NamedInputs) -> bool:
    """Whether it takes the inputs by their names, and not in one dictionary."""
    parameters = inspect.signature(module.forward).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return takes_any or not parameters.keys().isdisjoint(inputs.tensors)


def _widen_running_statistics(module: nn.Module) -> None:
    """Batch norm would round each small change of its statistics away. In float32 it takes half inputs too."""
    for layer in module.modules():
        mean = getattr(layer, "running_mean", None)
        if isinstance(layer, nn.modules.batchnorm._NormBase) and mean is not None and mean.dtype in HALF:
            layer.float()


def _parameters(module: nn.Module) -> list[TorchParameter]:
    return [
        TorchParameter(name, trainable=parameter.requires_grad, is_variance=False, parameter=parameter)
        for name, parameter in module.named_parameters()
    ]


def _buffers(module: nn.Module) -> list[TorchBuffer]:
    layers = dict(module.named_modules())
    buffers = []
    for name, tensor in module.named_buffers():
        layer_name, _, attribute = name.rpartition(".")
        buffer = TorchBuffer(
            name,
            trainable=False,
            is_variance=name.endswith("running_var"),
            owner=layers[layer_name],
            attribute=attribute,
            original=tensor,
        )
        buffers.append(buffer)
    return buffers


def _former_layout(module: nn.Module, buffers: list[TorchBuffer]) -> Layout:
    """That of airfed 0.1: the parameters that are trainable as the model is built, then the buffers."""
    trainable = [weight for weight in _parameters(module) if weight.trainable]
    return Layout(tuple(Segment.whole(weight) for weight in (*trainable, *buffers)))


def _memory(tensor: Tensor) -> int:
    """The same number for tensors that are views of each other."""
    return id(tensor) if tensor.is_sparse else tensor.untyped_storage().data_ptr()
