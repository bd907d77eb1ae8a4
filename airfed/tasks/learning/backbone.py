"""The frozen bulk of a pretrained model, which is too large to copy and compare as other constants are."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from airfed.tasks.learning.layout import differs
from airfed.tasks.learning.learner import Learner

FEWEST_VALUES = 2**20
"""Fewer frozen values than this are no backbone, and go through the whole trial training."""
STEPS = 2
"""A running mean that starts from its first batch shows itself only in the second."""


def find(learner: Learner, inputs: Tensor, labels: Tensor, travelling: set[str]) -> set[str]:
    """The frozen tensors that training on a batch leaves as they are, if they are enough to be a backbone."""
    frozen = [weight for weight in learner.weights.values() if not weight.trainable and weight.name not in travelling]
    if sum(weight.read().numel() for weight in frozen) < FEWEST_VALUES:
        return set()
    start = {name: weight.read().clone() for name, weight in learner.weights.items()}
    edits = {weight.name: weight.edits() for weight in frozen}
    for _ in range(STEPS):
        learner.step(inputs, labels, lr=1e-3)
    changed = {name for name, weight in learner.weights.items() if differs(start[name], weight.read())}
    for name in changed:
        learner.weights[name].write(start[name])
    return {weight.name for weight in frozen if weight.edits() == edits[weight.name]} - changed


@contextmanager
def hidden(learner: Learner, backbone: set[str]) -> Iterator[None]:
    """Within it the learner has no such weights, so that they are neither copied nor waited for."""
    weights = learner.weights
    learner.weights = {name: weight for name, weight in weights.items() if name not in backbone}
    try:
        yield
    finally:
        learner.weights = weights
