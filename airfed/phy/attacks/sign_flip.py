"""Attackers that pull the other way."""

from pydantic import Field
from torch import Tensor

from airfed.phy.attacks.base import Attack, AttackView


class SignFlip(Attack):
    """Each attacker sends its own vector with the opposite sign."""

    kind: str = "sign-flip"
    scale: float = Field(1.0, gt=0, le=1e12)
    """How many times larger than its own it is."""

    def forge(self, vectors: Tensor, view: AttackView) -> Tensor:
        return -self.scale * vectors
