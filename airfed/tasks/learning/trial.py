"""A trial training that finds which of a model's tensors training changes, and so must travel."""

import fnmatch
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError, suggest
from airfed.phy.arrays import is_finite
from airfed.phy.setup import State
from airfed.tasks.learning.algorithms import Algorithm
from airfed.tasks.learning.layout import Layout, changed_entries, differs, finite_entries
from airfed.tasks.learning.learner import Learner, not_finite_at_start

SHORT_ROUNDS = 128
"""A layer that takes part in one step of twenty is missed by one seed in 700."""
SHORT_ROUND_SAMPLES = 32
SHAKE = 2.0
"""The noise on a shaken tensor, over that tensor's RMS."""
SMALLEST_SHAKE = 0.01

Fetch = Callable[[np.ndarray], tuple[Tensor, Tensor]]
"""Gives the inputs and labels of the training samples with these indices."""


def named(patterns: Iterable[str], learner: Learner) -> set[str]:
    """The tensors that ``task.also_send`` asks for."""
    names: set[str] = set()
    for pattern in patterns:
        if not (matching := [name for name in learner.weights if fnmatch.fnmatchcase(name, pattern)]):
            raise InputError(
                f"task.also_send: the model has no floating-point tensor {pattern!r}; "
                f"{suggest(pattern, learner.weights)}"
            )
        names.update(matching)
    return names


class Trial:
    """One device trains over a perfect channel, until nothing is in doubt or the rounds end.

    A parameter counts as changing once the loss depends on it, even if its gradient is still zero.
    """

    def __init__(self, learner: Learner, algorithm: Algorithm, fetch: Fetch, seed: int) -> None:
        self.learner = learner
        self.algorithm = algorithm.model_copy(deep=True)  # A user's own may keep state.
        self.fetch = fetch
        self.seed = seed
        self.start = {name: weight.read().clone() for name, weight in learner.weights.items()}
        self.trainable = {name for name, weight in learner.weights.items() if weight.trainable}
        learner.layout = Layout(Layout.of(learner.weights.values(), self.trainable).segments)
        self.initial = learner.vector()
        self.in_doubt = set(learner.weights)
        self.round = 0

    def changing(self, shares: list[np.ndarray], known: set[str]) -> set[str]:
        """The ``known`` tensors and those that training changes. The learner is left with the values that it had."""
        self.in_doubt -= known
        short = _short_rounds(shares, self.seed)
        # Short rounds find what is used only sometimes, and the longest real one what changes only late in a round.
        model = self._train([*short, max(shares, key=len)])
        self._shake(model, short)
        self.learner.load(self.initial)
        self._rewind()
        return self.start.keys() - self.in_doubt

    def _train(self, rounds: list[np.ndarray]) -> Tensor:
        model = self.initial
        optimizer: State = {}
        for samples in rounds:
            if not self.in_doubt:
                break
            if (update := self._play(model, samples)) is not None:
                model = model + self.algorithm.change(update, self.round, False, optimizer)
            else:
                model = self.initial
                optimizer = {}
        return model

    def _shake(self, model: Tensor, rounds: list[np.ndarray]) -> None:
        """Add noise, as a channel will: an expert that no sample chooses now may be chosen once its router moves."""
        if not self.in_doubt & self.trainable:
            return
        spreads = []
        for name, part in self.learner.layout.split(model).items():
            rms = part.square().mean().sqrt().item()
            spread = 0.0 if name in self.in_doubt else max(SMALLEST_SHAKE, SHAKE * rms)
            spreads.append(torch.full_like(part, spread))
        scale = torch.cat(spreads)
        noise = rng.generator(self.seed, "trial noise")
        for samples in rounds:
            if not self.in_doubt & self.trainable:
                break
            self._play(model + scale * torch.randn(len(model), generator=noise), samples)

    def _play(self, model: Tensor, samples: np.ndarray) -> Tensor | None:
        """Note what a round changes, and give its update. It has none if it diverges, as short rounds may."""
        learner = self.learner
        self.round += 1
        learner.load(model)
        learner.reseed(rng.key(self.seed, "trial dropout", self.round))
        batches = rng.generator(self.seed, "trial batches", self.round)
        update = self.algorithm.local(learner, model, *self.fetch(samples), self.round, batches)
        self.in_doubt -= learner.reached
        self.in_doubt = {name for name in sorted(self.in_doubt) if not self._has_changed(name)}
        if not is_finite(update):
            self._rewind()
            return None
        # A user's algorithm may find its gradients without the learner's help.
        self.in_doubt -= {name for name, part in learner.layout.split(update).items() if part.any()}
        return update

    def _has_changed(self, name: str) -> bool:
        """Only a change to a finite value counts: a diverging round also spoils batch norm with a momentum of 0."""
        start = self.start[name]
        now = self.learner.weights[name].read()
        if not differs(start, now):
            return False
        if now.shape != start.shape:
            raise InputError(
                f"task.model: training changes the shape of {name} from {list(start.shape)} to {list(now.shape)}, "
                "and what travels has a fixed length; give it its full shape from the start"
            )
        changed = changed_entries(start, now) & finite_entries(now)
        if not finite_entries(start)[changed].all():
            raise InputError(not_finite_at_start(name))
        if name in self.trainable:  # Loading the vector rounds a parameter that is held in double precision.
            changed &= start.float() != now.float()
        return bool(changed.any())

    def _rewind(self) -> None:
        for name, weight in self.learner.weights.items():
            if differs(self.start[name], weight.read()):
                weight.write(self.start[name])


def _short_rounds(shares: list[np.ndarray], seed: int) -> list[np.ndarray]:
    """Each round's sample indices. They come from all over the data, but mostly from one device's share each."""
    pooled = np.concatenate(shares)
    starts = np.arange(0, len(pooled), SHORT_ROUND_SAMPLES)
    np.random.default_rng(rng.key(seed, "trial samples")).shuffle(starts)
    offsets = np.arange(SHORT_ROUND_SAMPLES)
    return [pooled.take(start + offsets, mode="wrap") for start in np.resize(starts, SHORT_ROUNDS)]
