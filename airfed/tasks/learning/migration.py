"""Opening checkpoints of airfed 0.1, whose vector held every trainable parameter and stored buffer, changing or not."""

import warnings

import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.phy.setup import State
from airfed.tasks.learning.layout import Layout
from airfed.tasks.learning.learner import Learner


def model(stored: Tensor, learner: Learner, initial: Tensor) -> Tensor:
    """The vector in the learner's layout. Constants lose the channel errors that they had gathered."""
    if len(stored) != learner.former_layout.length:
        raise InputError(
            f"task.model: the checkpoint holds {len(stored)} values, which do not fit this model; "
            "restore the model that it was made with, or choose another --out"
        )
    dropped = [name for name in learner.former_layout.names if name not in learner.layout.names]
    if dropped:
        warnings.warn(
            f"the checkpoint is from airfed 0.1, which also sent what training does not change; "
            f"these are back at their first values: {', '.join(dropped)}",
            stacklevel=2,
        )
    return _rearranged(stored, learner.former_layout, learner.layout, initial)


def optimizer(stored: State, learner: Learner) -> State:
    """The server's optimiser, with whatever has a value for each parameter in the learner's layout."""
    old = learner.former_layout.trained
    new = learner.layout.trained
    state = dict(stored)
    for key, value in stored.items():
        if isinstance(value, Tensor) and value.shape == (old.length,):
            state[key] = _rearranged(value, old, new, value.new_zeros(new.length))
    return state


def _rearranged(vector: Tensor, old: Layout, new: Layout, missing: Tensor) -> Tensor:
    """``missing`` has the new layout, and supplies the tensors that the old one lacks."""
    stored = old.split(vector)
    pieces = new.split(missing)
    for segment in new.segments:
        if segment.name in stored:
            pieces[segment.name] = segment.pick(stored[segment.name])
    return torch.cat(list(pieces.values()))
