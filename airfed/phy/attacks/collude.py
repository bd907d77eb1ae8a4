"""Attackers that pull together."""

from pydantic import Field
from torch import Tensor

from airfed.phy.attacks.base import Attack, AttackView


class Collude(Attack):
    """All attackers send one vector: the opposite of the mean of theirs, which is their best guess of the aggregate."""

    kind: str = "collude"
    scale: float = Field(1.0, gt=0, le=1e12)
    """How many times larger than that mean it is."""

    def forge(self, vectors: Tensor, view: AttackView) -> Tensor:
        return (-self.scale * vectors.mean(0)).expand_as(vectors)
