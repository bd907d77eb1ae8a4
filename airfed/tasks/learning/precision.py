"""Training a model that is held in half precision, without losing small updates or inventing any.

bfloat16 has 8 significant bits, so a step of 0.001 leaves a weight of 1 as it is. And a device that loads the
broadcast model would send the error of rounding it as if it had learned that.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from airfed.tasks.learning.layout import Weight

HALF = (torch.float16, torch.bfloat16)
LOSS_SCALE = 1024.0
"""The factor on a loss whose gradients pass through float16, which rounds all below 3e-8 to zero."""


@dataclass(eq=False)
class PreciseWeight(Weight):
    """A float32 value, of which the model holds the nearest that its precision has."""

    rounded: Weight
    remainder: Tensor | None = None
    """What the rounding took away. What never travels has none, and takes no more memory."""

    def read(self) -> Tensor:
        value = self.rounded.read()
        if self.remainder is not None:
            return value + self.remainder
        return value.float() if self.trainable else value

    def write(self, value: Tensor) -> None:
        self.rounded.write(value)
        self.remainder = None
        if value.dtype not in HALF:
            held = self.rounded.read()
            self.remainder = (value.to(held.device) - held).nan_to_num(nan=0, posinf=0, neginf=0)

    def edits(self) -> int:
        return self.rounded.edits()


def precise(weights: Iterable[Weight]) -> list[Weight]:
    """The same weights, with a `PreciseWeight` for each that is in half precision."""
    return [
        PreciseWeight(weight.name, weight.trainable, weight.is_variance, weight)
        if weight.read().dtype in HALF
        else weight
        for weight in weights
    ]


def widened(tensor: Tensor) -> Tensor:
    """In float32, if it is in half precision."""
    return tensor.float() if tensor.dtype in HALF else tensor
