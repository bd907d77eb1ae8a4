"""Noticing that an algorithm has changed a tensor in place, where that cannot do what its author means."""

from collections.abc import Iterable

import torch
from torch import Tensor

from airfed.core.errors import RunError


def edits_of(tensor: Tensor) -> int:
    """How often it has been changed in place. Under `torch.func.vmap`, only the whole group's tensor counts that."""
    return 0 if tensor.is_inference() else torch.func.debug_unwrap(tensor)._version


class Watched:
    """Some tensors as they are now, and what to say if they change."""

    def __init__(self, tensors: Iterable[Tensor], complaint: str) -> None:
        self.edits = [(tensor, edits_of(tensor)) for tensor in tensors]
        self.complaint = complaint

    def check(self) -> None:
        if any(edits_of(tensor) != edits for tensor, edits in self.edits):
            raise RunError(self.complaint)
