"""Where a slot's elements lie when there is no waveform: symbol after symbol, on subcarriers drawn at random."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from airfed.phy.frame import Frame


class SymbolLayout:
    """Element e lies on the data symbol ``e // columns``, in the column ``e % columns``.

    A column is a subcarrier. As with the waveform's interleaver, they are the same for all devices, slots and exchanges
    of a round, and new in the next.
    """

    def __init__(self, frame: Frame, random: Callable[[], torch.Generator]) -> None:
        self.frame = frame
        self.random = random
        self.columns = min(frame.window.elements, frame.ofdm.subcarriers)

    @cached_property
    def subcarriers(self) -> Tensor:
        """That of each column, ``[columns]``. Many channels never ask."""
        return torch.rand(self.frame.ofdm.subcarriers, generator=self.random()).argsort()[: self.columns]

    def on_columns(self, band: Tensor) -> Tensor:
        """From ``[..., subcarriers or 1]`` to ``[..., columns or 1]``."""
        return band if band.shape[-1] == 1 else band[..., self.subcarriers]

    def on_elements(self, values: Tensor) -> Tensor:
        """From ``[..., data symbols or 1, columns or 1]`` to ``[..., elements or 1]``."""
        if values.shape[-2:] == (1, 1):
            return values[..., 0]
        whole = values.expand(*values.shape[:-2], self.frame.data_symbols, self.columns)
        return whole.flatten(-2)[..., : self.frame.window.elements]

    def column_of_elements(self) -> Tensor:
        """``[1, elements]``."""
        return torch.arange(self.frame.window.elements)[None] % self.columns
