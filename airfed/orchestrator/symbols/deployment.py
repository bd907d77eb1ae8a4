"""What all trials of a run share, and what each keeps from round to round."""

import contextlib
import copy
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.validation import validate
from airfed.nodes.config import StationConfig
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.symbols import limits
from airfed.phy.calibration import Calibrated
from airfed.phy.channels.symbol_fading import Chance, Devices
from airfed.phy.impairments.drift import DriftProcess
from airfed.phy.schemes.checks import trial_shape
from airfed.phy.schemes.messages import stacked
from airfed.phy.schemes.views import Tables
from airfed.phy.setup import State

WARM_UP_VALUES = 1000


class Deployment:
    """The links with their mean powers, and the scheme with its tables."""

    def __init__(self, experiment: Experiment) -> None:
        scenario = experiment.scenario
        self.experiment = experiment
        self.scenario = scenario
        self.tables = experiment.tables
        self.station = validate(StationConfig, scenario.keys_of("server"))
        """All that a scheme may know of the scenario."""
        self.medium = scenario.open_channel()
        self.medium.check_symbols(scenario.trials)
        self.interference = scenario.open_interference()
        self.drift = DriftProcess(scenario.drift, scenario) if scenario.drift.active else None
        self.senders_at_once = limits.senders_at_once(scenario, experiment.length, experiment.shape)
        self._weigh(experiment.weights)

    def _weigh(self, weights: list[float]) -> None:
        scenario = self.scenario
        self.weight_list = weights
        self.weights = stacked(weights).double()
        self.candidates = [device for device, weight in enumerate(weights) if weight]
        """The devices that have a weight."""
        are_all = self.candidates == list(range(scenario.devices))
        self.everyone: Devices = range(scenario.devices) if are_all else self.candidates
        """The candidates, as a range if they are one, since rows can then be taken without a copy."""

    def attackers_among(self, devices: Sequence[int]) -> list[int]:
        """Their places."""
        attackers = set(self.scenario.attackers)
        return [place for place, device in enumerate(devices) if device in attackers] if attackers else []

    def with_weights(self, weights: list[float] | None) -> "Deployment":
        """For a round that may have weights of its own."""
        if weights is None or weights == self.weight_list:
            return self
        changed = copy.copy(self)
        changed._weigh(weights)
        return changed

    def with_tables(self, tables: Tables) -> "Deployment":
        """With these in place of the scheme's tables of the same names."""
        if not tables:  # A scheme may know its tables by their identity, and keep what it has built from them.
            return self
        changed = copy.copy(self)
        changed.tables = self.tables | tables
        return changed

    def warm_up(self) -> None:
        """Have the channel and the scheme build what they keep for later, which they could not do within a batch."""
        scenario = self.scenario
        self.medium.mean_powers(0)
        self.medium.on_symbols(Chance(torch.tensor(0), partial(rng.generator, 0)), None)
        with contextlib.suppress(Exception):  # A scheme need not work on a trial vector if it states its shape.
            length = min(self.experiment.length, WARM_UP_VALUES)
            trial_shape(scenario.scheme, self.station, length, self.tables, scenario.prior)


class Links(msgspec.Struct):
    """What calibration has found. The tensors and lists have an entry for each device."""

    powers: Tensor
    noise: Tensor
    calibrated: list[Calibrated | None]
    first_beacons: list[int | None]
    """When each device heard its first."""
    gains: Tensor | None = None
    """Of each uplink over its downlink."""


class TrialState(msgspec.Struct):
    """By default, that before round 1."""

    start: int = 0
    """Of the next round, in samples."""
    links: Links | None = None
    fading: Tensor | None = None
    server: State = {}
    devices: dict[int, State] = {}
    """Of those devices for which the scheme keeps any."""
    memory: Tensor | None = None
    """``[devices, length]``."""
    attack: State = {}


class Batching(NamedTuple):
    """Which of the two are run together, and not one by one."""

    trials: bool
    devices: bool
