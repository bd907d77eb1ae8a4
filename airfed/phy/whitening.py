"""Turning down the directions from which the server's antennas hear interference."""

from typing import NamedTuple

import torch
from torch import Tensor

from airfed.core.batching import Number, number

DEEPEST_NULL = 1e-10
"""In power. Single precision holds no more."""
LEAST_POWER = 1e-300


class Whitening(NamedTuple):
    """A filter across the antennas, after which noise and interference are equally strong in all directions."""

    matrix: Tensor
    """``σ·R^(-1/2)`` for the covariance R, ``[antennas, antennas]``. It passes the quietest direction unchanged."""
    noise_power: Number
    """σ², that of the quietest direction. It is what each antenna has after the filter."""

    @classmethod
    def of(cls, covariance: Tensor) -> "Whitening":
        """For that of noise and interference, ``[antennas, antennas]``."""
        powers, directions = torch.linalg.eigh(covariance)
        powers = torch.maximum(powers, DEEPEST_NULL * powers[-1]).clamp(min=LEAST_POWER)
        gains = (powers[0] / powers).sqrt()
        return cls(((directions * gains) @ directions.mH).to(torch.complex64), number(powers[0]))

    def apply(self, values: Tensor, axis: int) -> Tensor:
        """Filter a grid or a channel along the axis of its antennas."""
        return (values.movedim(axis, -1) @ self.matrix.T).movedim(-1, axis)


def sample_covariance(received: Tensor) -> Tensor:
    """Of ``[antennas, ...]``, in double precision."""
    samples = received.flatten(1).to(torch.complex128)
    return samples @ samples.mH / samples.shape[1]
