"""Attackers that send noise."""

import math

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy.attacks.base import Attack, AttackView


class Noise(Attack):
    """Each attacker sends independent Gaussian values."""

    kind: str = "noise"
    scale: float = Field(1.0, gt=0, le=1e12)
    """Their RMS, over that of its own vector."""

    def forge(self, vectors: Tensor, view: AttackView) -> Tensor:
        norms = torch.linalg.vector_norm(vectors, dim=1, keepdim=True, dtype=torch.float64)
        rms = norms / math.sqrt(vectors.shape[1])
        return torch.randn(vectors.shape, generator=view.generator("noise")) * (self.scale * rms).float()
