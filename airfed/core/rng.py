"""Randomness that depends on what it is for, and never on the order in which it is asked for."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from airfed.core.batching import memory_of

_in_bulk = ContextVar("in_bulk", default=False)


def key(seed: int, purpose: str, *indices: int) -> int:
    """A 32-bit seed, which is all that torch's generator reads."""
    return int.from_bytes(hashlib.blake2s(f"{seed}{purpose}{indices}".encode(), digest_size=4).digest())


def generator(seed: int, purpose: str, *indices: int, compute: str = "cpu") -> torch.Generator:
    return torch.Generator(compute).manual_seed(key(seed, purpose, *indices))


def uniform(seed: int, purpose: str, *indices: int) -> float:
    """One number in [-1, 1)."""
    return key(seed, purpose, *indices) / 2**31 - 1


@contextmanager
def in_bulk(enabled: bool = True) -> Iterator[None]:
    """Have this thread take its Gaussian values and phasors from `bulk_draws`: the same laws, and other draws."""
    token = _in_bulk.set(enabled)
    try:
        yield
    finally:
        _in_bulk.reset(token)


def normal(shape: tuple[int, ...], random: torch.Generator, mean: float = 0.0, deviation: float = 1.0) -> Tensor:
    if not _in_bulk.get():
        return torch.normal(mean, deviation, shape, generator=random, device=random.device)
    from airfed.core.bulk_draws import fill_normal

    values = _empty_in_batch(shape, torch.float32)
    fill_normal(memory_of(values).reshape(-1, copy=False), _split_off(random), deviation)
    return values.add_(mean) if mean else values


def complex_normal(shape: tuple[int, ...], random: torch.Generator, power: float | Tensor = 1.0) -> Tensor:
    """Circular Gaussian values whose real and imaginary variances add up to ``power``."""
    if isinstance(power, Tensor):
        return complex_normal(shape, random) * power.sqrt().float()
    return torch.view_as_complex(normal((*shape, 2), random, deviation=math.sqrt(power / 2)))


_CIRCLE = torch.polar(
    torch.ones(256, dtype=torch.float32), torch.arange(256, dtype=torch.float32) * (2 * math.pi / 256)
)


def phasors(count: int, random: torch.Generator) -> Tensor:
    """Unit values with one of 256 equally likely phases. Looking them up is several times faster than a sine."""
    if not _in_bulk.get():
        return _CIRCLE.index_select(0, torch.randint(256, (count,), generator=random, dtype=torch.int32))
    from airfed.core.bulk_draws import fill_from

    values = _empty_in_batch((count,), torch.complex64)
    fill_from(memory_of(values).reshape(-1, copy=False), _split_off(random), _CIRCLE.numpy())
    return values


def _empty_in_batch(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Even a draw of nothing is one for each member of any batch."""
    return torch.rand(0).new_empty(shape, dtype=dtype)


def _split_off(random: torch.Generator) -> int:
    """A 64-bit seed for a stream of its own. The generator goes on with a new stream too."""
    seed = int.from_bytes(hashlib.blake2s(torch.Generator.initial_seed(random).to_bytes(8), digest_size=8).digest())
    random.manual_seed(seed)
    return seed
