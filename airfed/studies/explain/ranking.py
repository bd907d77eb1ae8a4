"""What removing each cause gains."""

import math
from collections.abc import Iterable

from airfed.core.errors import InputError, RunError
from airfed.core.progress import Progress
from airfed.phy.cause import Cause
from airfed.studies.explain.causes import causes_of
from airfed.studies.explain.explanation import Gain
from airfed.studies.explain.repeats import Repeats

LEAST_SHARE = 1e-10
"""An error counts as at least this share of the run's, so that a cause which is all of it gains 100 dB."""
ROUNDING = 1e-11
"""And as at least this share of the signal, below which single precision says nothing."""
MASKED = 0.5
"""Causes hide each other if, removed one by one, they account for less than this share of what all together add."""
LARGE = 0.1
"""A cause is one of those if it adds this share by itself."""


class Ranking:
    """No repeat is played twice."""

    def __init__(self, repeats: Repeats, progress: Progress) -> None:
        self.repeats = repeats
        self.progress = progress
        self.whole = repeats.play([])
        """With nothing removed."""
        self.causes = causes_of(repeats)
        self.errors = {frozenset[Cause](): self.whole.error}
        self.refusals: dict[frozenset[Cause], str] = {}

    def gains(self) -> list[Gain]:
        """The largest first, and those that could not be measured last."""
        gains = []
        for done, cause in enumerate(self.causes, start=1):
            refusal = self._refusal(cause)
            gains.append(Gain(cause.name, self._gain_db(self._left_by(cause)), refusal or cause.remedy))
            self.progress("Causes", done, len(self.causes))
        if len(masking := self._masking()) > 1:
            names = " and ".join(cause.name for cause in masking)
            remedy = "each hides what removing another gains, so take the remedies of all"
            gains.append(Gain(f"{names} together", self._gain_db(self.without(masking)), remedy))
        return sorted(gains, key=lambda gain: math.inf if math.isnan(gain.gain_db) else -gain.gain_db)

    def without(self, causes: Iterable[Cause]) -> float:
        """The error; NaN if the scenario cannot be run without them."""
        removed = frozenset(causes)
        if removed not in self.errors:
            try:
                self.errors[removed] = self.repeats.play([cause for cause in self.causes if cause in removed]).error
            except (InputError, RunError) as refusal:
                self.errors[removed] = math.nan
                self.refusals[removed] = f"it cannot be removed: {refusal}"
        return self.errors[removed]

    def _refusal(self, cause: Cause) -> str:
        removed = frozenset((*cause.after, cause))
        self.without(removed)
        return self.refusals.get(removed, "")

    def _left_by(self, cause: Cause) -> float:
        """The error without it. That of the causes which it comes after is added again."""
        theirs = max(0, self.whole.error - self.without(cause.after))
        return self.without([*cause.after, cause]) + theirs

    def _masking(self) -> list[Cause]:
        """The causes that each ruin the estimate by themselves, if removing one at a time does not show them."""
        least = self.without(self.causes)
        added = self.whole.error - least
        shown = sum(max(0, self.whole.error - self._left_by(cause)) for cause in self.causes)
        if not (added > MASKED * self.whole.error and shown < MASKED * added):
            return []
        return [cause for cause in self.causes if self._alone(cause) - least > LARGE * added]

    def _alone(self, cause: Cause) -> float:
        """The error with no other cause."""
        return self.without(other for other in self.causes if other != cause)

    def _gain_db(self, error: float) -> float:
        if math.isnan(error):
            return math.nan
        least = max(LEAST_SHARE * self.whole.error, ROUNDING * self.whole.mean_square)
        return 10 * math.log10(max(self.whole.error, least) / max(error, least)) if least else 0.0
