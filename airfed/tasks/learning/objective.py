"""What training minimises, and what a test reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from airfed.core import global_rng, plugins
from airfed.core.access import Access
from airfed.core.errors import InputError, suggest
from airfed.tasks.learning import metrics
from airfed.tasks.learning.datasets.targets import TargetKind, Targets

LOSS_COLUMN = "loss"


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Of logits ``[samples, ..., classes]``, as the mean over all positions that have a label."""
    if labels.ndim == 1:
        return functional.cross_entropy(logits, labels)
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


class Loss(NamedTuple):
    function: Callable[[Tensor, Tensor], Tensor]
    targets: TargetKind


LOSSES = {
    "cross-entropy": Loss(cross_entropy, "classes"),
    "binary-cross-entropy": Loss(functional.binary_cross_entropy_with_logits, "flags"),
    "mse": Loss(functional.mse_loss, "values"),
    "mae": Loss(functional.l1_loss, "values"),
    "huber": Loss(functional.huber_loss, "values"),
}


@dataclass(frozen=True, eq=False)
class Objective:
    """Functions of a model's outputs and the targets, which are PyTorch tensors for a Keras model too."""

    loss_name: str
    loss_function: Callable[[Tensor, Tensor], Tensor]
    scores: dict[str, metrics.Score]
    """By the value that names each in ``task.metrics``."""

    @classmethod
    def of(cls, loss: str, metric_names: list[str], kind: TargetKind, access: Access) -> "Objective":
        loss_function = LOSSES[loss].function if loss in LOSSES else _own_function("task.loss", loss, access)
        return cls(loss, loss_function, {name: _score(name, kind, access) for name in metric_names})

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean over the samples."""
        if outputs.dtype == torch.float64 and targets.is_floating_point():
            targets = targets.double()
        return self.loss_function(_shaped_like(targets, outputs), targets)

    def test(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """The metrics and the loss, under the names of their columns."""
        columns = {metrics.column_of(name): self._measure(name, outputs, targets) for name in self.scores}
        # A user's loss may change the targets in place, and the next test needs them.
        return columns | {LOSS_COLUMN: self.loss(outputs, targets.clone()).item()}

    def _measure(self, name: str, outputs: Tensor, targets: Tensor) -> float:
        outputs = _shaped_like(targets, outputs).cpu()
        targets = targets.cpu()
        if name not in metrics.BUILT_IN:  # It may change them in place, and they are needed again.
            outputs = outputs.clone()
            targets = targets.clone()
        try:
            return float(self.scores[name](outputs, targets))
        except Exception as error:
            raise _failure("task.metrics", name, outputs, targets, error) from error

    def misfit(self, outputs: Tensor, targets: Targets) -> str | None:
        """What a model must give in place of these outputs for some samples, unless they will do."""
        shape = targets.train.shape[1:]
        if self.loss_name not in LOSSES and metrics.BUILT_IN.keys().isdisjoint(self.scores):
            return None  # The user's own functions may take any outputs.
        if targets.kind != "classes":
            fits = _shaped_like(torch.empty(len(outputs), *shape), outputs).shape[1:] == shape
            return None if fits else f"outputs of {list(shape or (1,))}"
        if outputs.ndim > 1 and outputs.shape[1:-1] == shape and outputs.shape[-1] >= targets.outputs:
            return None
        return f"logits of {[*shape, targets.outputs]}" if shape else f"{targets.outputs} logits"

    def check_loss(self, outputs: Tensor, targets: Tensor) -> None:
        """Refuse a loss that cannot train a model which gives such outputs."""
        try:
            with torch.enable_grad():
                loss = self.loss(outputs.detach().requires_grad_().clone(), targets.clone())
        except Exception as error:
            raise _failure("task.loss", self.loss_name, outputs, targets, error) from error
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise InputError(
                f"task.loss: {self.loss_name} must return one number that has a gradient; "
                "work it out with PyTorch's operations, and take the mean over the samples"
            )


def _shaped_like(targets: Tensor, outputs: Tensor) -> Tensor:
    """Outputs of ``[samples, 1]`` would else broadcast against values of ``[samples]``, and train towards the mean."""
    if not targets.is_floating_point() or outputs.shape == targets.shape:
        return outputs
    is_flat = min(outputs.ndim, targets.ndim) <= 2
    differs_by_last_axis = outputs.squeeze(-1).shape == targets.squeeze(-1).shape
    if outputs.numel() == targets.numel() and (is_flat or differs_by_last_axis):
        return outputs.reshape(targets.shape)
    return outputs


def _failure(key: str, name: str, outputs: Tensor, targets: Tensor, error: Exception) -> InputError:
    given = f"outputs of {list(outputs.shape)} and {str(targets.dtype).removeprefix('torch.')} targets"
    return InputError(
        f"{key}: {name} fails on {given} of {list(targets.shape)}: {type(error).__name__}: {error}. "
        "It must be a function of (outputs, targets) that gives one number; task.targets sets the targets' form"
    )


def _score(name: str, kind: TargetKind, access: Access) -> metrics.Score:
    if name not in metrics.BUILT_IN:
        return _own_function("task.metrics", name, access)
    if kind not in metrics.BUILT_IN[name].targets:
        suitable = [other for other, metric in metrics.BUILT_IN.items() if kind in metric.targets]
        raise InputError(f"task.metrics: {name} has no meaning for {kind} as targets; {suggest('', suitable)}")
    return metrics.BUILT_IN[name].score


def _own_function(key: str, reference: str, access: Access) -> Any:
    with global_rng.LOCK:  # Importing the user's file may seed the global generators, or draw from them.
        function = plugins.load(reference, access)
    if isinstance(function, type) or not callable(function):
        raise InputError(f"{key}: {reference} is no function; name a function of (outputs, targets), or an instance")
    return function
