"""What a round is given from outside, in place of the work of its task."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Given(NamedTuple):
    weights: list[float]
    """Of all devices, in any unit. One that is absent has zero."""
    vectors: Callable[[list[int]], Tensor]
    """Takes some devices that have a weight, and gives new ``[devices, length]``."""
