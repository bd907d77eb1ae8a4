"""The means of a round's metrics over many trials, with their standard errors."""

import math
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from airfed.core.batching import map_tensors
from airfed.orchestrator.metrics.columns import WITH_STANDARD_ERRORS
from airfed.orchestrator.symbols.batch import Played
from airfed.orchestrator.symbols.deployment import TrialState
from airfed.orchestrator.symbols.outcome import Outcome
from airfed.results.records import Event


@dataclass
class Moments:
    """Of a metric over the trials that have it, kept about their mean so that nothing cancels."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """The sum of the squared deviations from the mean."""

    @classmethod
    def of(cls, values: Tensor | np.ndarray | float, trials: int) -> "Moments":
        if not isinstance(values, Tensor | np.ndarray):
            return cls() if math.isnan(values) else cls(trials, values)
        known = _as_numpy(values)
        total = known.sum()
        if math.isnan(total):
            known = known[~np.isnan(known)]
            total = known.sum()
        if not len(known):
            return cls()
        mean = total / len(known)
        return cls(len(known), float(mean), float(((known - mean) ** 2).sum()))

    def join(self, other: "Moments") -> None:
        if not other.count:
            return
        share = other.count / (self.count + other.count)
        step = other.mean - self.mean
        self.squares += other.squares + step**2 * self.count * share
        self.mean += step * share
        self.count += other.count

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.squares / (self.count * (self.count - 1))) if self.count > 1 else math.nan


@dataclass
class Tally:
    """Of one round."""

    moments: dict[str, Moments] = field(default_factory=dict)
    running: dict[str, Moments] = field(default_factory=dict)
    """Of `RunningMeans`."""
    events: dict[tuple[str, str], Event] = field(default_factory=dict)
    """The first of each kind."""
    first: Outcome | None = None
    """That of trial 0."""
    seconds: float = 0.0

    def add(self, played: Played) -> None:
        trials, outcome = played
        own = Tally({name: Moments.of(values, len(trials)) for name, values in outcome.metrics.items()})
        own.events = {(event.node, event.event): event for event in reversed(outcome.events)}
        if len(row := (trials == 0).nonzero()):
            shown = Outcome(TrialState(), {}, [], outcome.mean, outcome.truth, outcome.figures)
            own.first = map_tensors(lambda values: values[int(row)].clone(), shown)
        self.join(own)

    def join(self, other: "Tally") -> None:
        for name, moments in other.moments.items():
            self.moments.setdefault(name, Moments()).join(moments)
        for name, moments in other.running.items():
            self.running.setdefault(name, Moments()).join(moments)
        self.events = other.events | self.events
        self.first = self.first or other.first
        self.seconds += other.seconds


class RunningMeans:
    """Each trial's means over the rounds so far, for the metrics that get standard errors."""

    def __init__(self, trials: range) -> None:
        self.trials = trials
        self.sums = {name: np.zeros(len(trials)) for name in WITH_STANDARD_ERRORS}
        self.counts = {name: np.zeros(len(trials)) for name in WITH_STANDARD_ERRORS}

    def add(self, played: Played) -> None:
        places = played.trials.numpy() - self.trials.start
        are_all = np.array_equal(places, np.arange(len(self.trials)))
        rows = slice(None) if are_all else places  # A slice is several times quicker.
        for name in self.sums.keys() & played.outcome.metrics.keys():
            values = _as_numpy(played.outcome.metrics[name])
            known = ~np.isnan(values)
            self.sums[name][rows] += values if known.all() else np.where(known, values, 0)
            self.counts[name][rows] += known

    def moments(self) -> dict[str, Moments]:
        moments = {name: Moments() for name in self.sums}
        with np.errstate(invalid="ignore"):  # A trial without the metric gets NaN.
            for name, counts in self.counts.items():
                if counts.any():
                    moments[name] = Moments.of(self.sums[name] / counts, len(counts))
        return moments


def _as_numpy(values: Tensor | np.ndarray | float) -> np.ndarray:
    return np.asarray(values.detach() if isinstance(values, Tensor) else values).astype(float, copy=False)
