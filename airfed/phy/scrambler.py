"""Random phases that keep equal values from adding up to a peak in time."""

from torch import Tensor


class Scrambler:
    """Subcarrier k of symbol s is multiplied by ``sequence[k + shift[s]]``, and by its conjugate at the receiver."""

    def __init__(self, sequence: Tensor, shifts: Tensor) -> None:
        """
        Args:
            sequence: Unit phasors, ``[2 · subcarriers]``.
            shifts: Where each symbol of a slot starts in the sequence, ``[symbols]``.
        """
        self.shifts = shifts
        self.excerpts = sequence.unfold(0, len(sequence) // 2, 1)
        """Row n starts at n."""

    def phases(self, symbols: Tensor) -> Tensor:
        """The factors on these ``[count]`` symbols of the slot, ``[count, subcarriers]``."""
        return self.excerpts.index_select(0, self.shifts.index_select(0, symbols))
