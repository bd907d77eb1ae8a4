"""A burst's peak-to-average power ratio."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from torch import Tensor

from airfed.phy.arrays import energy_of


class PeakMeter:
    """Measures a burst's peak-to-average power ratio as its chunks pass."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.peak = 0.0
        self.total = 0.0

    def watch(self, chunks: Iterable[Tensor]) -> Iterator[Tensor]:
        for chunk in chunks:
            magnitudes = np.abs(chunk.numpy())  # NumPy's magnitude is many times faster than torch's.
            self.peak = max(self.peak, float(magnitudes[magnitudes.argmax()]) ** 2)
            self.total += energy_of(chunk)
            yield chunk

    @property
    def papr_db(self) -> float:
        return 10 * math.log10(self.peak * self.length / self.total) if self.total else math.nan
