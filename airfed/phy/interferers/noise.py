"""A jammer."""

from typing import ClassVar

from airfed.core import rng
from airfed.phy.interferers.base import Interferer, Source
from airfed.phy.setup import Setup


class Noise(Interferer):
    """White Gaussian noise. Its power is that on the subcarriers in use."""

    kind: str = "noise"
    is_even: ClassVar[bool] = True

    def source(self, setup: Setup, seed: int) -> Source:
        return lambda first, count: rng.complex_normal((count,), rng.generator(seed, "samples", first))
