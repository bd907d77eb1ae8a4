"""Sizes of signals, computed quickly and without overflow."""

import cmath

import numpy as np
import torch
from torch import Tensor

from airfed.core.batching import Number, is_batched, of_all

LEAST_ENERGY = 1e-20
MOST_ENERGY = 1e30
"""Between these, single precision loses nothing that matters."""
LEAST_OF_BATCH = 1e-12
FEW_VALUES = 4096
"""Up to so many, the cost is that of the call, which is several times lower in NumPy."""
FEW_TERMS = 8
"""A batch of sums that are so short is much faster as a matrix product."""


def power_of(signal: Tensor) -> Tensor:
    """The squared magnitude of each complex value, several times faster than ``abs``."""
    real, imaginary = torch.view_as_real(signal).unbind(-1)
    if is_batched(signal):
        return torch.addcmul(real * real, imaginary, imaginary)  # A batch has no such operation in place.
    return (real * real).addcmul_(imaginary, imaginary)


def energy_of(values: Tensor) -> Number:
    """The sum of squared magnitudes. Values like 1e20 or 1e-20 are squared in double precision."""
    if is_batched(values):
        return _energies_of_batch(_parts(values))
    if values.numel() <= FEW_VALUES:
        array = values.numpy(force=True)
        total = float(np.vdot(array, array).real)
    else:
        parts = _parts(values)
        total = (parts * parts).sum().item()
    return total if LEAST_ENERGY < total < MOST_ENERGY else _parts(values).double().square().sum().item()


def _energies_of_batch(parts: Tensor) -> Tensor:
    if parts.numel() <= FEW_TERMS:
        totals = (parts * parts).flatten() @ torch.ones(parts.numel(), dtype=parts.dtype)
    else:
        totals = torch.linalg.vector_norm(parts).square()
    # What underflows in one member of a batch is then 1e-26 of the largest.
    return totals.double() if LEAST_OF_BATCH < of_all(totals).max() < MOST_ENERGY else parts.double().square().sum()


def _parts(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def added(total: Tensor | None, term: Tensor) -> Tensor:
    """A running sum, in place. It starts as the first term, which nothing else may hold."""
    return term if total is None else total.add_(term)


def is_finite(values: Tensor) -> bool:
    """A sum is finite only if its terms are, and is the quickest to look at. Only one that overflows leaves doubt."""
    values = of_all(values)
    if values.numel() <= FEW_VALUES:
        array = values.numpy(force=True)
        total = np.vdot(array, array)
    else:
        total = values.sum().item()
    return cmath.isfinite(total) or bool(values.isfinite().all())


def packed_elements(length: int) -> int:
    """How many complex elements `pack` makes of ``length`` real values."""
    return (length + 1) // 2


def pack(values: Tensor) -> Tensor:
    """Put two real values on each complex element: ``[..., n]`` of any real type to ``[..., ceil(n / 2)]``."""
    if values.is_complex():
        raise TypeError("pack takes real values, and these are complex already")
    return paired(values.to(torch.float32, memory_format=torch.contiguous_format, copy=True))


def paired(values: Tensor) -> Tensor:
    """`pack` for float32 values that may share their memory with the result."""
    if values.shape[-1] % 2:
        values = torch.nn.functional.pad(values, (0, 1))
    return torch.view_as_complex(values.view(*values.shape[:-1], -1, 2))


def unpack(elements: Tensor, length: int) -> Tensor:
    """The first ``length`` real values that `pack` put on ``elements``."""
    if 2 * elements.numel() < length:
        raise ValueError(f"{elements.numel()} elements cannot hold {length} values")
    return torch.view_as_real(elements.resolve_conj()).reshape(-1)[:length]
