"""How airfed calls a task. A user's own behaves the same in processes, in one process and on symbols.

So it gets copies of what others hold too, its results are checked and copied, and the global generators are seeded for
each call: forked devices would otherwise all draw the same numbers.
"""

from contextlib import AbstractContextManager

import torch
from torch import Tensor

from airfed.core import global_rng, rng
from airfed.core.errors import RunError
from airfed.phy.setup import Setup, State
from airfed.tasks import checks
from airfed.tasks.base import Aggregator, Cohort, Task, Worker, Workload


def _is_built_in(task: Task) -> bool:
    return type(task).__module__.startswith("airfed.")


def _seeded(setup: Setup, call: str, *numbers: int) -> AbstractContextManager[None]:
    return global_rng.seeded(rng.key(setup.seed, f"task's {call}", *numbers))


def _copy(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.clone()


def survey(task: Task, setup: Setup, rounds: int, signs: bool) -> Workload:
    if _is_built_in(task):
        return task.survey(setup, rounds, signs)
    with _seeded(setup, "survey"):
        return checks.workload(task.survey(setup, rounds, signs), setup.devices)


def worker(task: Task, setup: Setup, device: int) -> Worker:
    if _is_built_in(task):
        return task.worker(setup, device)
    with _seeded(setup, "worker", device):
        own = task.worker(setup, device)
    if not callable(own):
        raise RunError("the task's worker must give a function of the round, the broadcast and the device's state")

    def work(round_: int, broadcast: Tensor | None, state: State) -> Tensor:
        with _seeded(setup, "work", round_, device):
            vector = own(round_, _copy(broadcast), state)
        state.update(checks.state(state, "the worker's"))
        return checks.values(vector, (None,), "the task's worker").clone()

    return work


def cohort(task: Task, setup: Setup, length: int) -> Cohort:
    """``length`` is what the survey gave."""
    with _seeded(setup, "cohort"):
        own = task.cohort(setup)
    if own is None:
        return _one_by_one(task, setup, length)
    if _is_built_in(task):
        return own

    def work(round_: int, devices: list[int], broadcast: Tensor | None, states: list[State]) -> Tensor:
        with _seeded(setup, "work", round_):
            vectors = own(round_, list(devices), _copy(broadcast), states)
        for state in states:
            state.update(checks.state(state, "the cohort's"))
        rows = checks.values(vectors, (len(devices), length), "the task's cohort")
        return rows.clone(memory_format=torch.contiguous_format)

    return work


def _one_by_one(task: Task, setup: Setup, length: int) -> Cohort:
    workers = [worker(task, setup, device) for device in range(setup.devices)]

    def work(round_: int, devices: list[int], broadcast: Tensor | None, states: list[State]) -> Tensor:
        vectors = []
        for device, state in zip(devices, states, strict=True):
            vectors.append(workers[device](round_, broadcast, state))
            checks.length(vectors[-1], device, length)
        return torch.stack(vectors)

    return work


def aggregator(task: Task, setup: Setup, signs: bool) -> Aggregator:
    if _is_built_in(task):
        return task.aggregator(setup, signs)
    with _seeded(setup, "aggregator"):
        own = task.aggregator(setup, signs)
    if not isinstance(own, Aggregator):
        raise RunError(f"the task's aggregator gave a {type(own).__name__}; give an instance of airfed.Aggregator")
    if _overrides(own, "apply", "broadcast") and not _overrides(own, "state", "restore"):
        raise RunError(
            f"the aggregator {type(own).__name__} has apply and broadcast, so a resumed run would lose what it has "
            "learnt; give it state and restore too"
        )
    return _GuardedAggregator(own, task.columns, setup)


def _overrides(own: Aggregator, *methods: str) -> bool:
    return all(getattr(type(own), name) is not getattr(Aggregator, name) for name in methods)


def export(task: Task, setup: Setup, model: Tensor) -> dict[str, Tensor]:
    named = task.export(setup, model)
    if _is_built_in(task):
        return named
    # The file takes no views, such as a transposed part of the model.
    return {name: torch.as_tensor(value).clone(memory_format=torch.contiguous_format) for name, value in named.items()}


class _GuardedAggregator(Aggregator):
    def __init__(self, own: Aggregator, columns: tuple[str, ...], setup: Setup) -> None:
        self.own = own
        self.columns = columns
        self.setup = setup

    def apply(self, round_: int, estimate: Tensor | None, devices: list[int], last: bool) -> dict[str, float]:
        with _seeded(self.setup, "apply", round_):
            metrics = self.own.apply(round_, _copy(estimate), list(devices), last)
        return checks.metrics(metrics, self.columns)

    def broadcast(self) -> Tensor | None:
        vector = self.own.broadcast()
        return None if vector is None else checks.values(vector, (None,), "the aggregator's broadcast").clone()

    def state(self) -> State:
        return checks.state(self.own.state(), "the aggregator's")

    def restore(self, state: State) -> None:
        self.own.restore(checks.state(state, "the aggregator's"))
