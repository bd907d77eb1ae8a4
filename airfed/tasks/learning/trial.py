"""A trial training that finds which of a model's tensors training changes, and so must travel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.phy.arrays import is_finite
from airfed.phy.setup import State
from airfed.tasks.learning.federation import Federation, GlobalState
from airfed.tasks.learning.layout import Layout, Segment, changed_entries, differs, finite_entries
from airfed.tasks.learning.learner import Learner, not_finite_at_start

SHORT_ROUNDS = 128
"""A layer that takes part in one step of twenty is missed by one seed in 700."""
SHORT_ROUND_SAMPLES = 32
RELATIVE_NOISE = 2.0
"""The standard deviation of the noise on a tensor, over that tensor's RMS."""
SMALLEST_NOISE = 0.01
DEVICE = 0
"""The number of the one that trains on trial."""

Fetch = Callable[[np.ndarray], tuple[Tensor, Tensor]]
"""Gives the inputs and labels of the training samples with these indices."""


class Trial:
    """One device trains over a perfect channel, until nothing is in doubt or the rounds end.

    A parameter counts as changing once the loss depends on it, even if its gradient is still zero. The trial seeds
    the global generators, so run it within `global_rng.seeded`.
    """

    def __init__(self, learner: Learner, federation: Federation, fetch: Fetch) -> None:
        self.learner = learner
        self.seed = federation.seed
        self.fetch = fetch
        self.short = _on_trial(federation, short=True)
        self.full = _on_trial(federation, short=False)
        self.start = {name: weight.read().clone() for name, weight in learner.weights.items()}
        self.trainable = {name for name, weight in learner.weights.items() if weight.trainable}
        segments = [Segment.of(weight) for weight in learner.weights.values() if weight.trainable]
        learner.layout = Layout(tuple(segments))
        self.initial = self.short.start(learner.layout, learner.vector())
        self.in_doubt = set(learner.weights)
        """The tensors that have not been seen to change."""
        self.round = 0

    def changing(self, shares: list[np.ndarray], known: set[str]) -> set[str]:
        """The ``known`` tensors and those that training changes. The learner is left with the values that it had."""
        self.in_doubt -= known
        short_rounds = _short_rounds(shares, self.seed)
        longest_round = max(shares, key=len)
        # Short rounds find what is used only sometimes, and the longest real one what changes only late in a round.
        latest = self._train([*((self.short, samples) for samples in short_rounds), (self.full, longest_round)])
        self._train_with_noise(latest, short_rounds)
        self.learner.load(self.initial.model)
        self._rewind()
        return self.start.keys() - self.in_doubt

    def _train(self, rounds: list[tuple[Federation, np.ndarray]]) -> GlobalState:
        latest = self.initial
        state: State = {}
        for federation, samples in rounds:
            if not self.in_doubt:
                break
            update = self._run_round(federation, latest, samples, state)
            if update is None:
                latest = self.initial
                state = {}
            else:
                latest = federation.advanced(self.learner.layout, latest, self.round, update, [DEVICE])
        return latest

    def _train_with_noise(self, latest: GlobalState, rounds: list[np.ndarray]) -> None:
        """Add noise, as a channel will: an expert that no sample chooses now may be chosen once its router moves."""
        if not self._parameters_in_doubt():
            return
        noise_std = self._noise_std(latest.model)
        random = rng.generator(self.seed, "trial noise")
        for samples in rounds:
            if not self._parameters_in_doubt():
                break
            noise = noise_std * torch.randn(len(latest.model), generator=random)
            self._run_round(self.short, replace(latest, model=latest.model + noise), samples, {})

    def _parameters_in_doubt(self) -> set[str]:
        return self.in_doubt & self.trainable

    def _noise_std(self, model: Tensor) -> Tensor:
        """For each value of the model. A tensor in doubt gets none, or it would seem to have changed."""
        pieces = []
        for name, values in self.learner.layout.split(model).items():
            rms = values.square().mean().sqrt().item()
            std = 0.0 if name in self.in_doubt else max(SMALLEST_NOISE, RELATIVE_NOISE * rms)
            pieces.append(torch.full_like(values, std))
        return torch.cat(pieces)

    def _run_round(
        self, federation: Federation, latest: GlobalState, samples: np.ndarray, state: State
    ) -> Tensor | None:
        """Note what a round changes, and give its update. It has none if it diverges, as short rounds may."""
        learner = self.learner
        self.round += 1
        learner.load(latest.model)
        learner.reseed(rng.key(self.seed, "trial dropout", self.round))
        batches = rng.generator(self.seed, "trial batches", self.round)
        inputs, labels = self.fetch(samples)
        view = federation.local_view(
            learner,
            self.round,
            latest.broadcast(),
            inputs=inputs,
            labels=labels,
            random=batches,
            state=state,
            _device=DEVICE,
        )
        update = federation.payload(view)
        self.in_doubt -= learner.reached
        self.in_doubt = {name for name in sorted(self.in_doubt) if not self._has_changed(name)}
        if not is_finite(update):
            self._rewind()
            return None
        # A user's algorithm may find its gradients without the learner's help.
        by_name = learner.layout.split(update[: learner.layout.length])
        self.in_doubt -= {name for name, values in by_name.items() if values.any()}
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


def _on_trial(federation: Federation, short: bool) -> Federation:
    """The trial's channel is perfect, whatever the scheme."""
    return replace(federation, algorithm=federation.algorithm.on_trial(short), signs=False, exact=True)


def _short_rounds(shares: list[np.ndarray], seed: int) -> list[np.ndarray]:
    """Each round's sample indices. They come from all over the data, but mostly from one device's share each."""
    pooled = np.concatenate(shares)
    starts = np.arange(0, len(pooled), SHORT_ROUND_SAMPLES)
    np.random.default_rng(rng.key(seed, "trial samples")).shuffle(starts)
    offsets = np.arange(SHORT_ROUND_SAMPLES)
    return [pooled.take(start + offsets, mode="wrap") for start in np.resize(starts, SHORT_ROUNDS)]
