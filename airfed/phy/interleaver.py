"""Which of a slot's elements each subcarrier of each symbol carries."""

import torch
from torch import Tensor

SHUFFLED_SYMBOLS = 256
"""Symbols are shuffled only among so many neighbours, whose elements fit in the cache together."""


class Interleaver:
    """Of a slot with S data symbols and N subcarriers, subcarrier k of symbol s carries the element

        row[s] + S · order[(k + shift[s]) mod N].

    So a symbol carries every S-th element, which evens out the symbols' energies, and an element's subcarrier is
    random. The tables are short, however long the slot is.

    Example:
        >>> order, rows, shifts = torch.tensor([2, 0, 1]), torch.tensor([1, 0]), torch.tensor([0, 1])
        >>> Interleaver(order, rows, shifts, data_symbols=2).elements(torch.tensor([0, 1])).tolist()
        [[5, 1, 3], [0, 2, 4]]
    """

    def __init__(self, order: Tensor, rows: Tensor, shifts: Tensor, data_symbols: int) -> None:
        """
        Args:
            order: A permutation of the subcarriers, ``[N]``.
            rows: The lowest element of each symbol, ``[symbols]``.
            shifts: By how much each symbol rotates the order, ``[symbols]``.
        """
        self.rows = rows
        self.shifts = shifts
        steps = order * data_symbols
        twice = torch.cat((steps, steps))
        self.rotations = twice.unfold(0, len(order), 1)
        """Row n is ``S · order``, rotated by n."""

    def elements(self, symbols: Tensor) -> Tensor:
        """The elements on these ``[count]`` symbols of the slot, ``[count, N]``."""
        rotated = self.rotations.index_select(0, self.shifts.index_select(0, symbols))
        return rotated.add_(self.rows.index_select(0, symbols)[:, None])


def shuffled_rows(data_symbols: int, random: torch.Generator) -> Tensor:
    """A permutation of ``[data_symbols]`` that moves each only among its neighbours."""
    pieces = []
    for first in range(0, data_symbols, SHUFFLED_SYMBOLS):
        count = min(SHUFFLED_SYMBOLS, data_symbols - first)
        pieces.append(first + torch.randperm(count, generator=random))
    return torch.cat(pieces)
