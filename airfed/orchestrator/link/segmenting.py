"""Which values go into each segment of a round."""

import math
from collections.abc import Callable

from airfed.orchestrator.experiment import Experiment
from airfed.phy.frame import Frame
from airfed.phy.segments import Conditions, Segment, SegmentPlanner
from airfed.phy.window import COHERENT, Window


class Segmenter:
    """With oracle CSI, and for a scheme that is not separable or uses no air, the whole vector is one segment."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.scenario = experiment.scenario
        scheme = self.scenario.scheme
        self.cuts = self.scenario.csi == "estimated" and scheme.separable and scheme.over_the_air
        self.planner = SegmentPlanner(self.scenario, coherent=scheme.csi in COHERENT)
        self.segments_done = 0
        self.values_done = 0

    @property
    def is_at_start(self) -> bool:
        return not self.segments_done

    def done(self, segment: Segment) -> None:
        self.segments_done += 1
        self.values_done += segment.count

    def next(self, senders: int, conditions: Callable[[], Conditions]) -> Segment:
        """The segment that follows a beacon. ``conditions`` says what that has shown, if it is needed."""
        length = self.experiment.length
        if not self.cuts:
            return Segment.whole(length)
        longest = self.planner.longest(conditions())
        remaining = length - self.values_done
        remaining_samples = self._whole_samples(senders) * remaining / length
        segments = max(1, round(remaining_samples / longest))  # Equal ones leave no short one at the end.
        return Segment(self.segments_done, self.values_done, math.ceil(remaining / segments), length)

    def _whole_samples(self, senders: int) -> int:
        """How long the whole vector would take in one window."""
        scheme = self.scenario.scheme
        window = Window(0, 0, "payload", 0, tuple(range(senders)), *self.experiment.shape, scheme.turns, scheme.csi)
        return Frame(self.scenario, window).length
