"""The sample clock's offset, jitter and rate."""

from dataclasses import dataclass

from airfed.phy.window import Window


@dataclass(frozen=True)
class SampleClock:
    """A radio's sample t happens at the server's ``t + offset + slip·t``."""

    offset: float = 0.0
    """Samples."""
    slip: float = 0.0
    """Samples lost for each sample."""
    jitter: float = 0.0
    """Standard deviation, in samples, of a further offset for each burst."""
    free_running: bool = False
    """Whether the slip adds up from window to window. Otherwise the radio regains its timing at the start of each."""

    def lateness(self, window: Window, time: int) -> float:
        """Samples by which the radio is late at its own ``time``."""
        elapsed = time if self.free_running else time - window.start
        return self.offset + self.slip * elapsed
