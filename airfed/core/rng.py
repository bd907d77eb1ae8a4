"""Randomness that depends on what it is for, and never on the order in which it is asked for."""

import hashlib
import math

import torch
from torch import Tensor


def key(seed: int, purpose: str, *indices: int) -> int:
    """A 32-bit seed, which is all that torch's generator reads."""
    return int.from_bytes(hashlib.blake2s(f"{seed}{purpose}{indices}".encode(), digest_size=4).digest())


def generator(seed: int, purpose: str, *indices: int, compute: str = "cpu") -> torch.Generator:
    return torch.Generator(compute).manual_seed(key(seed, purpose, *indices))


def uniform(seed: int, purpose: str, *indices: int) -> float:
    """One number in [-1, 1)."""
    return key(seed, purpose, *indices) / 2**31 - 1


def complex_normal(shape: tuple[int, ...], random: torch.Generator, power: float | Tensor = 1.0) -> Tensor:
    """Circular Gaussian values whose real and imaginary variances add up to ``power``."""
    if isinstance(power, Tensor):
        return complex_normal(shape, random) * power.sqrt().float()
    parts = torch.normal(0, math.sqrt(power / 2), (*shape, 2), generator=random, device=random.device)
    return torch.view_as_complex(parts)


_CIRCLE = torch.polar(
    torch.ones(256, dtype=torch.float32), torch.arange(256, dtype=torch.float32) * (2 * math.pi / 256)
)


def phasors(count: int, random: torch.Generator) -> Tensor:
    """Unit values with one of 256 equally likely phases. Looking them up is several times faster than a sine."""
    return _CIRCLE.index_select(0, torch.randint(256, (count,), generator=random, dtype=torch.int32))
