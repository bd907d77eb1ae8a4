"""The symbol link as a function that gradients flow through."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.core.progress import quiet
from airfed.orchestrator import loading
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.symbols.batch import Batch
from airfed.orchestrator.symbols.deployment import Deployment
from airfed.orchestrator.symbols.fallback import MANY_TRIALS, Fallback
from airfed.orchestrator.symbols.rehearsal import rehearse
from airfed.phy.schemes.views import Tables
from airfed.tasks.base import Readings


class SymbolLink:
    """A scenario's scheme and channel at `fidelity: symbol`, for training the scheme's parameters.

    Args:
        scenario: A file, a built-in name or a dictionary of keys. Its task must be `vectors`.
        overrides: Values by key path.

    Raises:
        InputError: The scenario cannot be run on symbols.
    """

    def __init__(self, scenario: loading.Source, overrides: Mapping[str, Any] | None = None) -> None:
        loaded = loading.load(scenario, {**(overrides or {}), "fidelity": "symbol", "trials": 2, "expect": {}})
        experiment = Experiment.of(loaded, in_process=True)
        experiment.prepare({}, quiet)
        self._deployment = Deployment(experiment)
        self._deployment.warm_up()
        self._fallback = Fallback(MANY_TRIALS, partial(rehearse, self._deployment))
        self._trials_done = 0
        self.tables: Tables = experiment.tables
        """What `Scheme.prepare` gave. Gradients reach those for which you call ``requires_grad_()``."""

    def aggregate(self, trials: int | Tensor) -> tuple[Tensor, Tensor]:
        """The first round of trials that are new in each call: their estimates and true aggregates.

        Give their number to use the task's values and function. Or give ``[trials, devices, length]`` for the devices
        to send as they are, and get weighted means. Both results are ``[trials, length]``, less any trials in which no
        honest device was heard. What cannot run in a batch is refused with the line at fault or the reason.
        """
        deployment = self._deployment
        scenario = deployment.scenario
        deployment.tables = self.tables
        given = torch.as_tensor(trials)
        count = len(given) if given.ndim else int(given)
        if count < 1:
            raise InputError(f"aggregate got {count} trials; give at least one")
        numbers = range(self._trials_done, self._trials_done + count)
        readings = self._given(given, numbers) if given.ndim else scenario.task.trial(scenario)
        played = self._fallback.attempt(lambda batching: Batch(deployment, numbers, batching, readings).play(1))
        self._trials_done += count
        nothing = torch.empty(0, deployment.experiment.length)
        order = [torch.empty(0, dtype=torch.int64)]
        means = [nothing]
        truths = [nothing]
        for own, outcome in played:
            if outcome.mean is not None and outcome.truth is not None:
                heard = (outcome.mean + outcome.truth).isfinite().all(1)
                order.append(own[heard])
                means.append(outcome.mean[heard])
                truths.append(outcome.truth[heard])
        rows = torch.cat(order).argsort()
        estimates = torch.cat(means)[rows]
        true_means = torch.cat(truths)[rows]
        if given.ndim:
            return estimates, true_means
        return scenario.task.result(scenario, estimates), scenario.task.result(scenario, true_means)

    def _given(self, values: Tensor, numbers: range) -> Readings:
        shape = (self._deployment.scenario.devices, self._deployment.experiment.length)
        if values.shape[1:] != shape:
            raise InputError(f"aggregate got values of {list(values.shape)}, not [trials, {shape[0]}, {shape[1]}]")
        return lambda round_, trial, random: values.float()[(trial - numbers.start)[None]][0]
