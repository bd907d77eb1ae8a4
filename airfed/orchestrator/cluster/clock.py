"""The clock by which the orchestrator judges its nodes."""

import time

LONGEST_TICK = 0.1
"""Seconds between two ticks beyond which the orchestrator was paused, or busy with other things."""
LONGEST_WAKING = 30.0


class RunningClock:
    """Seconds for which the orchestrator has been listening.

    It stands still in a pause. The nodes may have been paused too and wake later, so it then stands for as long again,
    up to `LONGEST_WAKING`, or until `release` says that all are awake.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.paused_at = 0.0
        """What the clock showed in the latest pause."""
        self.hold = 0.0
        self.ticked = time.time()  # The monotonic clock would not show that the machine was suspended.

    def tick(self) -> bool:
        """Advance the clock. True if there has been a pause since the last tick."""
        wall = time.time()
        gap = max(0.0, wall - self.ticked)
        self.ticked = wall
        if gap > LONGEST_TICK:
            self.paused_at = self.now
            self.hold = max(self.hold, min(gap, LONGEST_WAKING))
            return True
        if self.hold > 0:
            self.hold -= gap
        else:
            self.now += gap
        return False

    def release(self) -> None:
        self.hold = 0.0
