"""What `explain` has found, and how it is put in words."""

import math
from dataclasses import dataclass
from typing import NamedTuple

CHANCE_DB = 0.5
"""A smaller gain or loss may be chance, and calls for no remedy."""


class Gain(NamedTuple):
    """A row of ``explain.csv``, with its remedy."""

    cause: str
    """In words."""
    gain_db: float
    """By how much the error falls when it is removed. It is negative if the error rises, and NaN if it cannot be."""
    remedy: str
    """Its keys and what to do about them; or why it cannot be removed."""


@dataclass(frozen=True)
class Explanation:
    """Why a run's error is as high as it is. Printing it gives the ranking in words."""

    gains: list[Gain]
    """Each has a ``cause``, a ``gain_db`` and a ``remedy``. The largest gain is first."""
    rounds: list[int]
    """Those that were repeated."""
    metric: str
    """What the errors are: ``nmse``; ``sign_errors`` for a scheme that returns signs; ``mse`` if there is no signal."""
    error: float
    """Of the repeated rounds, with nothing removed. Each counts for as much of the run as it stands for."""
    left: float
    """The same with all causes removed, which is the scheme's own error on this channel's fading."""
    caveats: list[str]
    """Sentences on how far the repeats can be trusted."""

    def __str__(self) -> str:
        opening = " ".join([f"With nothing removed, {self._rounds()} {self.metric} {self.error:.3g}.", *self.caveats])
        ranking = "\n".join(["Removing each cause lowers the error by:", *map(_in_words, self.gains)])
        if not self.gains:
            ranking = "The run has no cause of error that could be removed."
        return f"{opening}\n\n{ranking}\n\n{self._left()}"

    def _rounds(self) -> str:
        *earlier, last = self.rounds
        if not earlier:
            return f"a repeat of round {last} has"
        return f"repeats of rounds {', '.join(map(str, earlier))} and {last} have"

    def _left(self) -> str:
        if math.isnan(self.left):
            return "What is left to the scheme itself is not known, since the causes cannot all be removed."
        line = f"Left to the scheme itself, with all causes removed: {self.metric} {self.left:.3g}."
        if self.left > self.error / 2:
            line += " That is most of the error, and only its own keys, more antennas or another scheme can lower it."
        return line


def _in_words(gain: Gain) -> str:
    amount = "unknown" if math.isnan(gain.gain_db) else f"{gain.gain_db:z.1f} dB"
    line = f"{amount:>9}  {gain.cause}"
    if gain.gain_db < -CHANCE_DB:
        return f"{line}, without which the error is higher"
    if gain.gain_db < CHANCE_DB:
        return line
    return f"{line}\n{'':>9}    {gain.remedy}"
