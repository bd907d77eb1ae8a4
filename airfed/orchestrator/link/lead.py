"""How far ahead a window is announced: as briefly as the nodes allow, so that CSI is fresh and rounds are quick."""

from collections import defaultdict, deque
from typing import NamedTuple

from airfed.nodes.radios.base import Status
from airfed.phy.window import Purpose

LEAST_MARGIN = 0.005
"""Seconds for what no node can measure: the way of samples from a radio to its host, and back."""
MOST_MARGIN = 1.0
MARGIN_DECAY = 0.99
"""For each window that was in time."""
HEADROOM = 1.5
REMEMBERED = 8


class Need(NamedTuple):
    """What the slowest node took to get ready for a window. Both are in samples."""

    taken: int
    window_length: int


class Lead:
    """All in samples. Each purpose has its own lead, since encoding a payload takes longer than a beacon."""

    def __init__(self, first: int, sample_rate: float) -> None:
        self.first = first
        self.least_margin = LEAST_MARGIN * sample_rate
        self.most_margin = MOST_MARGIN * sample_rate
        self.margin = self.least_margin
        self.needs: dict[Purpose, deque[Need]] = defaultdict(lambda: deque(maxlen=REMEMBERED))

    def of(self, purpose: Purpose, window_length: int) -> int:
        needs = self.needs[purpose]
        if not needs:
            return round(max(self.first, self.margin))
        longest_window = max(need.window_length for need in needs)
        taken = max(need.taken for need in needs) * max(1, window_length / longest_window)
        return round(HEADROOM * taken + self.margin)

    def of_search(self) -> int:
        """For a window whose listeners start at once, and so cannot tell what they need. It grows with the margin."""
        return round(max(self.first, min(self.first * self.margin / self.least_margin, self.most_margin)))

    def learn(self, purpose: Purpose, window_length: int, lead: int, statuses: list[Status]) -> None:
        spare = [status.spare_samples for status in statuses if status.spare_samples is not None]
        if spare:
            self.needs[purpose].append(Need(max(0, lead - min(spare)), window_length))
        if any(status.late for status in statuses):
            self.margin = min(2 * self.margin, self.most_margin)
        else:
            self.margin = max(MARGIN_DECAY * self.margin, self.least_margin)
