"""Sizes of signals, computed quickly and without overflow."""

import cmath
from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from airfed.core.batching import Number, are_alike, is_batched, memory_of, of_all

LEAST_ENERGY = 1e-20
MOST_ENERGY = 1e30
"""Between these, single precision loses nothing that matters."""
LEAST_OF_BATCH = 1e-12
FEW_VALUES = 4096
"""Up to so many, the cost is that of the call, which is several times lower in NumPy."""
FEW_TERMS = 4
"""A batch of sums that are so short is much faster term by term."""


def power_of(signal: Tensor) -> Tensor:
    """The squared magnitude of each complex value, several times faster than ``abs``."""
    parts = torch.view_as_real(signal)
    if is_batched(signal):  # A batch cannot do the last step in place.
        return torch.add(*(parts * parts).unbind(-1))
    real, imaginary = parts.unbind(-1)
    return (real * real).addcmul_(imaginary, imaginary)


def energy_of(values: Tensor) -> Number:
    """The sum of squared magnitudes. Values like 1e20 or 1e-20 are squared in double precision."""
    if is_batched(values):
        return _energies_of_batch(_parts(values)).double()
    if values.numel() <= FEW_VALUES:
        array = values.numpy(force=True)
        total = float(np.vdot(array, array).real)
    else:
        parts = _parts(values)
        total = (parts * parts).sum().item()
    return total if LEAST_ENERGY < total < MOST_ENERGY else _parts(values).double().square().sum().item()


def rms_of(values: Tensor) -> Number:
    """The root of the mean squared magnitude of real or complex values, also of those like 1e20 or 1e-20."""
    if is_batched(values):
        if _parts(values).numel() == 1:
            return values.abs().reshape(()).double()
        mean_square = _energies_of_batch(_parts(values)) / values.numel()
        return mean_square.relu_().sqrt().double()  # Without `relu_`, the gradient at zero is NaN.
    return (energy_of(values) / values.numel()) ** 0.5


def reduced(reduction: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Their sum, mean or largest. A batch takes as long over that of a single value as over several other steps."""
    return values.reshape(()) if values.numel() == 1 else reduction(values)


def ascending(values: Tensor) -> Tensor:
    """Real ``[count]`` values in rising order. NumPy sorts six times as fast as torch, and has no gradients."""
    if of_all(values).requires_grad:
        return values.sort().values
    ordered = values.new_empty(values.shape).copy_(values)
    memory_of(ordered).sort()
    return ordered


def conjugate_times(signal: Tensor, factors: Tensor) -> Tensor:
    """``signal.conj() * factors`` in half the time, for real factors that were worked out from the signal."""
    product = torch.complex(factors, -factors)
    torch.view_as_real(product).mul_(torch.view_as_real(signal))
    return product


def _energies_of_batch(parts: Tensor) -> Tensor:
    """In single precision if that is enough."""
    if parts.numel() <= FEW_TERMS:
        totals = reduce(torch.add, (parts * parts).flatten().unbind())
    else:
        totals = torch.linalg.vector_norm(parts).square()
    # What underflows in one member of a batch is then 1e-26 of the largest.
    return totals if LEAST_OF_BATCH < of_all(totals).amax() < MOST_ENERGY else parts.double().square().sum()


def weighted_sum(rows: Tensor, weights: Tensor) -> Tensor:
    """The sum over the first axis of real ``[rows, ...]``, with a weight for each row."""
    if is_batched(rows) and are_alike(weights):  # A batch of short products is several times slower.
        return rows.sum(0) * weights[0]
    return (weights @ rows.flatten(1)).view(rows.shape[1:])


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
    needs_copy = values.shape[-1] % 2 == 0  # Padding makes one anyway.
    return paired(values.to(torch.float32, memory_format=torch.contiguous_format, copy=needs_copy))


def paired(values: Tensor) -> Tensor:
    """`pack` for float32 values that may share their memory with the result."""
    if values.shape[-1] == 1:
        return values.to(torch.complex64)
    if values.shape[-1] % 2:
        values = torch.nn.functional.pad(values, (0, 1))
    return torch.view_as_complex(values.view(*values.shape[:-1], -1, 2))


def unpack(elements: Tensor, length: int) -> Tensor:
    """The first ``length`` real values that `pack` put on ``elements``."""
    if 2 * elements.numel() < length:
        raise ValueError(f"{elements.numel()} elements cannot hold {length} values")
    return torch.view_as_real(elements.resolve_conj()).reshape(-1)[:length]
