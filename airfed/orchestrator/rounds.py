"""The round loop. It is the same whatever carries its calls, and in both fidelities."""

import time
from collections.abc import Iterator

from airfed.core.errors import RunError
from airfed.orchestrator.given import Given
from airfed.orchestrator.link.base import Link
from airfed.orchestrator.scenario import Scenario
from airfed.results.records import RoundRecord


class Rounds:
    def __init__(self, scenario: Scenario, link: Link, first_round: int = 1) -> None:
        self.scenario = scenario
        self.link = link
        self.first_round = first_round
        self.diverged: set[int] = set()
        """The devices whose updates have not been finite since the last that was."""

    def records(self) -> Iterator[RoundRecord]:
        return map(self.play, range(self.first_round, self.scenario.rounds + 1))

    def play(self, round_: int, given: Given | None = None) -> RoundRecord:
        started = time.perf_counter()
        link = self.link
        link.begin(round_, given.weights if given else self.scenario.task.weights_in(round_))
        is_finite = link.compute(self._choose(round_), given)
        self._check_updates(round_, is_finite)
        link.send()
        record = link.aggregate(last=round_ == self.scenario.rounds)
        record.metrics["seconds"] = time.perf_counter() - started
        return record

    def _choose(self, round_: int) -> list[int]:
        drawn = self.scenario.participation.draw(self.link.candidates(), self.scenario.seed, round_)
        for device in drawn.stragglers:
            self.link.note(device, "straggled")
        return [device for device in drawn.punctual if self.link.is_present(device)]

    def _check_updates(self, round_: int, is_finite: dict[int, bool]) -> None:
        left_out = [device for device, flag in is_finite.items() if not flag]
        if any(is_finite.values()):
            self.diverged.clear()
        elif left_out:
            self._check_divergence(round_, left_out)
        for device in left_out:
            self.link.note(device, "left out", "its update is not finite")

    def _check_divergence(self, round_: int, left_out: list[int]) -> None:
        """With few devices in each round, it takes several rounds to know that all have diverged."""
        self.diverged.update(left_out)
        if all(device in self.diverged for device in self.link.candidates() if self.link.is_present(device)):
            raise RunError(f"no device's update is finite in round {round_}; training has diverged")
