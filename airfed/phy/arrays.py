"""Sizes of signals, computed quickly and without overflow."""

import numpy as np
import torch
from torch import Tensor


def power_of(signal: Tensor) -> Tensor:
    """The squared magnitude of each complex value, several times faster than ``abs``."""
    real, imaginary = torch.view_as_real(signal).unbind(-1)
    return (real * real).addcmul_(imaginary, imaginary)


def energy_of(values: Tensor) -> float:
    """The sum of squared magnitudes. Values like 1e20 or 1e-20 are squared in double precision."""
    parts = torch.view_as_real(values) if values.is_complex() else values
    total = (parts * parts).sum().item()
    return total if 1e-20 < total < 1e30 else parts.double().square().sum().item()


def is_finite(values: Tensor) -> bool:
    parts = torch.view_as_real(values) if values.is_complex() else values
    return bool(np.isfinite(parts.numpy(force=True)).all())  # Several times faster than torch's.


def packed_elements(length: int) -> int:
    """How many complex elements `pack` makes of ``length`` real values."""
    return (length + 1) // 2


def pack(values: Tensor) -> Tensor:
    """Put two real values on each complex element: ``[..., n]`` of any real type to ``[..., ceil(n / 2)]``."""
    if values.is_complex():
        raise TypeError("pack takes real values, and these are complex already")
    pairs = torch.nn.functional.pad(values.float(), (0, values.shape[-1] % 2))  # Also a fresh, aligned copy.
    return torch.view_as_complex(pairs.contiguous().unflatten(-1, (-1, 2)))


def unpack(elements: Tensor, length: int) -> Tensor:
    """The first ``length`` real values that `pack` put on ``elements``."""
    if 2 * elements.numel() < length:
        raise ValueError(f"{elements.numel()} elements cannot hold {length} values")
    return torch.view_as_real(elements.resolve_conj()).reshape(-1)[:length]
