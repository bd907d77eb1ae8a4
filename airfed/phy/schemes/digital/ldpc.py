"""The 5G LDPC code, from its parity check matrix."""

import math
from typing import Any

import numpy as np

from airfed.phy.schemes.digital.belief_propagation import SUREST, propagate

PUNCTURED_COLUMNS = 2
"""Of the base graph. Their bits are never sent."""
CORE_ROWS = 4
"""Each later row has a column of parity that is in no other."""


class Ldpc:
    """A word holds the information, zeros as filler, and the parity. A codeword is that without what is never sent.

    Args:
        checks: The sparse parity check matrix.
        z: How many rows and columns it has for each of its base graph.
        information_bits: Of a block.
    """

    def __init__(self, checks: Any, z: int, information_bits: int) -> None:
        self.z = z
        self.information_bits = information_bits
        self.punctured = PUNCTURED_COLUMNS * z
        self.word_bits = checks.shape[1]
        self.parity_start = self.word_bits - checks.shape[0]
        self.encoding_steps = self._encoding_steps(checks.astype(np.uint8))
        first_checks = checks[::z]
        self.starts = first_checks.indptr.astype(np.int64)
        self.columns, self.shifts = np.divmod(first_checks.indices.astype(np.int64), z)

    def _encoding_steps(self, checks: Any) -> list[Any]:
        """Matrices that each give the next parity bits from those before.

        The sum of the core's rows has only the first column of parity left. Each row but its last then adds one more.
        """
        z = self.z
        core = [checks[row * z : (row + 1) * z] for row in range(CORE_ROWS)]
        total = sum(core[1:], core[0])
        rotation = total[:, self.parity_start : self.parity_start + z]
        return [rotation.T @ total, *core[:-1], checks[CORE_ROWS * z :]]

    def encode(self, bits: np.ndarray) -> np.ndarray:
        """From ``[blocks, information bits]`` to whole codewords."""
        words = np.zeros((self.word_bits, len(bits)), np.uint8)
        words[: self.information_bits] = bits.T
        done = self.parity_start
        for step in self.encoding_steps:
            words[done : done + step.shape[0]] = (step @ words) & 1
            done += step.shape[0]
        return np.concatenate((words[self.punctured : self.information_bits], words[self.parity_start :])).T

    def decode(self, llrs: np.ndarray) -> np.ndarray:
        """From ``log P(1)/P(0)`` of the codewords' first ``[blocks, bits]`` to their information bits.

        It leaves out the checks of the parity that was not sent, and so is faster at a higher rate.
        """
        data, parity = np.hsplit(-llrs.clip(-SUREST, SUREST), [self.information_bits - self.punctured])
        rows = max(CORE_ROWS, math.ceil(parity.shape[1] / self.z))
        beliefs = np.zeros((len(llrs), self.parity_start + rows * self.z), np.float32)
        beliefs[:, self.punctured : self.information_bits] = data
        beliefs[:, self.information_bits : self.parity_start] = SUREST
        beliefs[:, self.parity_start : self.parity_start + parity.shape[1]] = parity
        propagate(beliefs.reshape(len(llrs), -1, self.z), self.starts[: rows + 1], self.columns, self.shifts)
        return beliefs[:, : self.information_bits] < 0
