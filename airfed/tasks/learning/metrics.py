"""The built-in metrics of a test. Each takes a model's outputs and the targets of the whole test set."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from airfed.core.errors import InputError, suggest
from airfed.tasks.learning.datasets.targets import IGNORED, TargetKind

Score = Callable[[Tensor, Tensor], Any]


def accuracy(outputs: Tensor, targets: Tensor) -> float:
    """The share of right classes, or of right answers of yes or no."""
    predicted, true = _decisions(outputs, targets)
    return (predicted == true).sum().item() / len(true)


def top5_accuracy(logits: Tensor, labels: Tensor) -> float:
    """The share of labels that are among the five largest logits."""
    logits, labels = _labelled(logits, labels)
    best = logits.topk(min(5, logits.shape[1])).indices
    return (best == labels[:, None]).sum().item() / len(labels)


def balanced_accuracy(outputs: Tensor, targets: Tensor) -> float:
    """The mean of each class's recall."""
    hits, _, true = _counts(outputs, targets)
    return (hits / true)[true > 0].mean().item()


def f1(outputs: Tensor, targets: Tensor) -> float:
    """2·hits / (predicted + true): its mean over the classes, or its value for all answers of yes."""
    hits, predicted, true = _counts(outputs, targets)
    scores = 2 * hits / (predicted + true)
    return (scores[1] if targets.is_floating_point() else scores.nanmean()).item()


def perplexity(logits: Tensor, labels: Tensor) -> float:
    return cross_entropy(*_labelled(logits, labels)).double().exp().item()


def mean_squared_error(outputs: Tensor, targets: Tensor) -> float:
    return (outputs.double() - targets).square().mean().item()


def root_mean_squared_error(outputs: Tensor, targets: Tensor) -> float:
    return mean_squared_error(outputs, targets) ** 0.5


def mean_absolute_error(outputs: Tensor, targets: Tensor) -> float:
    return (outputs.double() - targets).abs().mean().item()


def r2(outputs: Tensor, targets: Tensor) -> float:
    """1 - mse / variance, averaged over the outputs whose targets vary."""
    error = (outputs.double() - targets).square().mean(0)
    variance = targets.double().var(0, correction=0)
    return (1 - error / variance)[variance > 0].mean().item()


def _labelled(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """``[positions, classes]`` and ``[positions]``, of all positions that have a label."""
    if labels.ndim == 1:
        return logits, labels
    has_label = labels != IGNORED
    return logits[has_label], labels[has_label]


def _decisions(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The predicted and the true class numbers. No is 0, and yes is 1."""
    if targets.is_floating_point():
        return (outputs > 0).long().flatten(), (targets > 0.5).long().flatten()
    logits, labels = _labelled(outputs, targets)
    return logits.argmax(1), labels


def _counts(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """How often each class is rightly predicted, is predicted, and is true."""
    predicted, true = _decisions(outputs, targets)
    classes = 2 if targets.is_floating_point() else outputs.shape[-1]

    def count(numbers: Tensor) -> Tensor:
        return torch.bincount(numbers, minlength=classes).double()

    return count(true[predicted == true]), count(predicted), count(true)


class Metric(NamedTuple):
    score: Score
    targets: tuple[TargetKind, ...]
    """Those for which it has a meaning."""


BUILT_IN = {
    "accuracy": Metric(accuracy, ("classes", "flags")),
    "balanced_accuracy": Metric(balanced_accuracy, ("classes", "flags")),
    "f1": Metric(f1, ("classes", "flags")),
    "top5_accuracy": Metric(top5_accuracy, ("classes",)),
    "perplexity": Metric(perplexity, ("classes",)),
    "test_mse": Metric(mean_squared_error, ("values",)),
    "rmse": Metric(root_mean_squared_error, ("values",)),
    "mae": Metric(mean_absolute_error, ("values",)),
    "r2": Metric(r2, ("values",)),
}
"""By the names of their columns. The column ``mse`` is the aggregate's error."""
USUAL: dict[TargetKind, list[str]] = {"classes": ["accuracy"], "flags": ["accuracy"], "values": ["rmse"]}


def column_of(metric: str) -> str:
    """The name of a built-in one, or of the function in ``file.py:function``."""
    return metric.rpartition(":")[2].lower()


def spelt(metric: str) -> str:
    """An entry of ``task.metrics`` as `BUILT_IN` has it, unless it names a user's function."""
    if ":" in metric:
        return metric
    name = metric.lower().replace("-", "_")
    if name == "mse":
        return "test_mse"
    if name not in BUILT_IN:
        raise InputError(f"unknown metric {metric!r}; {suggest(name, BUILT_IN)} Your own is file.py:function")
    return name
