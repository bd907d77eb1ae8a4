"""What the two formats of `.mat` files have in common."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

Kind = Literal["numbers", "text", "cell", "struct", "object"]
NUMBER_BYTES = 32
"""The two parts of a number as stored, and once more when they are joined."""
ENTRY_BYTES = 500
"""What Python takes for each entry of a cell array or a struct."""


class Value(ABC):
    """A variable, an entry of a cell array, or a field of a struct."""

    @property
    @abstractmethod
    def kind(self) -> Kind:
        """Whatever only MATLAB can make sense of counts as an object."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """MATLAB's ``size``: at least two axes, and without further ones of length 1 at the end."""

    @abstractmethod
    def numbers(self) -> np.ndarray:
        """Those of a numeric array, or the character codes of a text."""

    @abstractmethod
    def cells(self) -> list["Value"]:
        """The entries of a cell array in MATLAB's order. Any other value has none."""

    @abstractmethod
    def fields(self) -> dict[str, "Value"]:
        """Those of a single struct. Any other value has none."""

    def text(self) -> str:
        return "".join(map(chr, self.numbers().ravel()))
