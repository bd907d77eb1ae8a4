"""Which values go into each segment of a round."""

import math

from airfed.nodes.device import Heard
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air
from airfed.phy.frame import Frame
from airfed.phy.segments import Conditions, Segment, SegmentPlanner
from airfed.phy.window import COHERENT, Window


class Segmenter:
    """With oracle CSI, and for a scheme that is not separable or uses no air, the whole vector is one segment."""

    def __init__(self, experiment: Experiment, air: Air) -> None:
        self.experiment = experiment
        self.scenario = experiment.scenario
        self.air = air
        self.planner = SegmentPlanner(self.scenario, coherent=self.scenario.scheme.csi in COHERENT)
        self.segments_done = 0
        self.values_done = 0

    @property
    def is_at_start(self) -> bool:
        return not self.segments_done

    def done(self, segment: Segment) -> None:
        self.segments_done += 1
        self.values_done += segment.count

    def next(self, heard: dict[int, Heard]) -> Segment:
        """The segment that follows a beacon, given how that arrived at the senders."""
        length = self.experiment.length
        scheme = self.scenario.scheme
        if self.scenario.csi == "oracle" or not (scheme.separable and scheme.over_the_air):
            return Segment.whole(length)
        longest = self.planner.longest(self._conditions(heard))
        remaining = length - self.values_done
        remaining_samples = self._whole_samples(tuple(heard)) * remaining / length
        segments = max(1, round(remaining_samples / longest))  # Equal ones leave no short one at the end.
        return Segment(self.segments_done, self.values_done, math.ceil(remaining / segments), length)

    def _conditions(self, heard: dict[int, Heard]) -> Conditions:
        beacon = next(iter(heard.values())).tracker.latest
        assert beacon
        return Conditions(
            baseline=min(own.tracker.baseline for own in heard.values()),
            age=self.air.schedule.now + self.air.pause() - beacon.time,
            changes=[own.change for own in heard.values() if own.change],
        )

    def _whole_samples(self, devices: tuple[int, ...]) -> int:
        """How long the whole vector would take in one window."""
        scheme = self.scenario.scheme
        window = Window(0, 0, "payload", 0, devices, *self.experiment.shape, scheme.turns, scheme.csi)
        return Frame(self.scenario, window).length
