"""Which models and algorithms train many devices together. No rule depends on timing, so results are repeatable."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from airfed.core import global_rng, rng
from airfed.core.batching import map_tensors, tensors_in
from airfed.phy.setup import State
from airfed.tasks.learning import comparison
from airfed.tasks.learning.federation import Federation
from airfed.tasks.learning.group_draws import CannotBatchError
from airfed.tasks.learning.group_training import GroupTraining
from airfed.tasks.learning.local_training import LocalTraining
from airfed.tasks.learning.torch_learner import TorchLearner, draws

MOST_VALUES = 2**17
"""In a model. A larger one spends its time on arithmetic, and a group of them leaves the cache."""
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
"""For a group they become grouped convolutions, which take twice as long on all but the smallest batches."""
REHEARSAL_DEVICES = 2
REHEARSAL_SAMPLES = 16
ROUNDING = 1e-3
"""How far apart the two ways' updates and states may be in the rehearsal, over their norm."""


def is_suitable(learner: TorchLearner) -> bool:
    """Whether the model gains from groups, and needs none of the checks that only a single device's round makes."""
    layout = learner.layout
    is_small = sum(weight.read().numel() for weight in learner.weights.values()) <= MOST_VALUES
    convolves = any(isinstance(layer, CONVOLUTIONS) for layer in learner.module.modules())
    has_unused_parameters = any(learner.weights[name].trainable for name in layout.constants)
    has_infinite_entries = any(segment.start is not None for segment in layout.segments)
    return is_small and not (convolves or has_unused_parameters or has_infinite_entries)


def succeeds(training: Callable[[], object]) -> bool:
    """Whether it ends without an error, and without a draw from a global generator, which a group would share.

    No error is lost: the devices then train one by one, and meet it again unless it came from batching.
    """
    with global_rng.preserved():
        try:
            return not draws(training)
        except Exception:
            return False


def form_of(state: State) -> str:
    """All of a state but its tensors' values. Only devices whose states have one form can train together."""
    return repr(map_tensors(lambda tensor: (tensor.shape, tensor.dtype), state)) if state else ""


def passes_rehearsal(federation: Federation, learner: TorchLearner, inputs: Tensor, labels: Tensor) -> bool:
    """Whether a short round on some of these samples gives the same updates and states in a group as one by one.

    Only this shows a model that reaches its parameters in a way that a group cannot follow, as through a view.
    """
    devices = list(range(REHEARSAL_DEVICES))
    random = rng.generator(federation.seed, "rehearsal")
    chosen = torch.randint(len(labels), (REHEARSAL_DEVICES, REHEARSAL_SAMPLES), generator=random)
    model = learner.vector()
    model = model + comparison.NOISE * torch.randn(len(model), generator=random)
    broadcast = federation.start(learner.layout, model).broadcast()
    round_ = 1

    def rehearse() -> None:
        # An algorithm that changes itself must do so again in the first round, to be refused there.
        own = replace(federation, algorithm=federation.algorithm.model_copy(deep=True))
        group = GroupTraining(own, learner)
        updates, states = group.updates(round_, devices, broadcast, inputs[chosen], labels[chosen], [{}] * len(devices))
        for device, samples in enumerate(chosen):
            state: State = {}
            with global_rng.preserved():  # A device's round seeds them, which would look like a draw.
                training = LocalTraining(own, learner, inputs[samples], labels[samples], device)
                update = training.update(round_, broadcast, state)
            together = tensors_in([updates[device], states[device]])
            if not all(map(_agree, together, tensors_in([update, state]))):
                raise CannotBatchError("a group's results differ from the devices' own")

    with global_rng.LOCK, warnings.catch_warnings():
        # PyTorch's words for an operation that it can only loop over.
        warnings.filterwarnings("error", "There is a performance drop")
        return succeeds(rehearse)


def _agree(together: Tensor, alone: Tensor) -> bool:
    return bool((together.double() - alone.double()).norm() <= ROUNDING * alone.double().norm())
