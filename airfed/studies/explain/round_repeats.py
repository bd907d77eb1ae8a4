"""Repeats of a run with one trial, in either fidelity."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from airfed.orchestrator.given import Given
from airfed.orchestrator.metrics import errors
from airfed.orchestrator.rounds import Rounds
from airfed.phy.cause import Cause
from airfed.studies.explain.past_run import PastRun
from airfed.studies.explain.repeats import Measured, Repeats, calibrated_in
from airfed.studies.explain.short_calibration import ShortCalibration
from airfed.studies.explain.stand_in import StandIn
from airfed.studies.explain.timelines import Timeline, timeline_of
from airfed.studies.explain.updates import Round, updates_of


class RoundRepeats(Repeats):
    """Each round is played at its time in the run, after the calibration that it had there."""

    def __init__(self, run: PastRun, count: int) -> None:
        super().__init__(run)
        self.updates = updates_of(run, count)
        self.shares = self.updates.shares
        self.values = len(self.shares) * self.updates.length
        self.caveat = self.updates.caveat
        self.keys["task"] = StandIn.keys_for(run.scenario.task, self.updates.length)
        del self.keys["participation"]  # The rounds' weights say who takes part.
        self.shortened = ShortCalibration(run) if ShortCalibration.suits(run, self.updates) else None
        if self.shortened:
            self.keys["calibration"] = self.shortened.keys.model_dump()
        self.starts: dict[int, int] = {}
        """Of each round, after any calibration in it. The first repeat sets them, so that all meet the same fades."""
        self.calibration_samples = 0
        """The longest that a calibration has taken."""

    def play(self, removed: Sequence[Cause]) -> Measured:
        with self._opened(removed) as rounds:
            assert isinstance(rounds, Rounds)
            timeline = timeline_of(rounds.link, self.run.checkpoint)
            self.medium = timeline.medium
            if any(cause.holds_channel for cause in removed):
                timeline.hold_channel()
            scores = {}
            for calibration_round, group in groupby(self.shares, partial(calibrated_in, rounds.scenario)):
                following = {number: list(self.updates.rounds[number].vectors) for number in group}
                calibrated_at = self._calibrate(timeline, calibration_round, sorted(set().union(*following.values())))
                if self.shortened:
                    self.shortened.correct(rounds.link, following)
                for number in following:
                    start = self.starts.setdefault(number, max(self.run.start_of(number), calibrated_at))
                    timeline.go_to(number, max(start, calibrated_at))
                    scores[number] = self._play_round(rounds, number)
        return Measured.over(scores, self.shares)

    def _calibrate(self, timeline: Timeline, number: int, devices: list[int]) -> int:
        """Gives the time at which it ends. One that the run did not have ends before its round is due."""
        start = self.run.start_of(number)
        if calibrated_in(self.run.scenario, number) != number:
            start = max(0, self.starts[number] - self.calibration_samples)
        if not (devices and self.run.scenario.scheme.over_the_air):
            return start
        timeline.go_to(number, start)
        end = timeline.calibrate(number, devices)
        self.calibration_samples = max(self.calibration_samples, end - start)
        return end

    def _play_round(self, rounds: Rounds, number: int) -> Measured:
        """A device that is not heard is missing from the estimate, and if none is, the estimate is zero."""
        scenario = self.run.scenario
        round_ = self.updates.rounds[number]
        if round_.vectors.keys() <= set(scenario.attackers):
            return Measured(0, 0)
        rounds.link.model = self.updates.model
        estimate = rounds.play(number, Given(round_.weights, round_.stacked)).estimate
        truth = _mean(round_, sorted(round_.vectors.keys() - set(rounds.scenario.attackers)))
        estimate = torch.zeros_like(truth) if estimate is None else estimate
        result = partial(scenario.task.result, scenario)
        found = errors.errors(result(estimate), result(truth), scenario.scheme.signs)
        return Measured(float(found["sign_errors" if scenario.scheme.signs else "mse"]), float(found["mean_square"]))


def _mean(round_: Round, devices: list[int]) -> Tensor:
    total = math.fsum(round_.weights[device] for device in devices)
    return torch.tensor([round_.weights[device] / total for device in devices]) @ round_.stacked(devices)
