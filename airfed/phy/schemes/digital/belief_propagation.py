"""Decoding a quasi-cyclic LDPC code. Importing this compiles it with Numba, or loads it from Numba's cache.

Each edge of the base graph stands for z edges, which are the last axis of every array and the innermost loop, so that
one vector instruction serves several. A belief or message is ``log P(0)/P(1)``.
"""

import numpy as np

from airfed.core.compiling import cached, compiled

ITERATIONS = 20
SUREST = np.float32(20)
"""No message says more, so that others can still outvote it."""
LOG_2 = np.float32(np.log(2))
CORRECTION_REACH = np.float32(4.4)
ZERO = np.float32(0)
ONE = np.float32(1)


@compiled
def _correction(x: np.float32) -> np.float32:
    """``log(1 + e⁻ˣ)`` for x ≥ 0, within 0.03."""
    left = max(ZERO, ONE - x * (ONE / CORRECTION_REACH))
    return LOG_2 * left * left * left


@compiled
def _add_modulo_2(first: np.ndarray, second: np.ndarray, total: np.ndarray) -> None:
    """From the beliefs in two bits to that in their sum."""
    for index in range(len(total)):
        a = abs(first[index])
        b = abs(second[index])
        size = min(a, b) + _correction(a + b) - _correction(abs(a - b))
        total[index] = size if (first[index] < 0) == (second[index] < 0) else -size


@compiled
def _rotate(values: np.ndarray, shift: int, rotated: np.ndarray) -> None:
    """``rotated[i] = values[(i + shift) % z]``."""
    later = values[shift:]
    for index in range(len(later)):
        rotated[index] = later[index]
    wrapped = rotated[len(later) :]
    for index in range(shift):
        wrapped[index] = values[index]


@compiled
def _answer(heard: np.ndarray, answers: np.ndarray, others: np.ndarray) -> None:
    """A check tells each of its bits the sum of all the others. Both are ``[edges, z]``."""
    last = len(heard) - 1
    _rotate(heard[0], 0, answers[1])
    for edge in range(1, last):  # The sum of those before.
        _add_modulo_2(answers[edge], heard[edge], answers[edge + 1])
    _rotate(heard[last], 0, others[0])
    for edge in range(last - 1, 0, -1):  # With that of those after.
        _add_modulo_2(answers[edge], others[0], others[1])
        _rotate(others[1], 0, answers[edge])
        _add_modulo_2(heard[edge], others[0], others[1])
        _rotate(others[1], 0, others[0])
    _rotate(others[0], 0, answers[0])


@cached("void(float32[:, :, ::1], int64[::1], int64[::1], int64[::1])")
def propagate(blocks: np.ndarray, starts: np.ndarray, columns: np.ndarray, shifts: np.ndarray) -> None:
    """Sum-product decoding in which all checks answer at once. A block stops as soon as all its checks hold.

    Args:
        blocks: What the channel says of each bit, ``[blocks, columns, z]``. It is replaced by the final beliefs.
        starts: The first edge of each row of the base graph, and last the number of edges.
        columns: Of each edge.
        shifts: Check i of an edge's row has the bit ``(i + shift) % z`` of its column.
    """
    z = blocks.shape[2]
    edges = starts[-1]
    heard = np.empty((edges, z), np.float32)
    others = np.empty((2, z), np.float32)
    for beliefs in blocks:
        channel = beliefs.copy()
        answers = np.zeros((edges, z), np.float32)
        for _ in range(ITERATIONS):
            all_hold = True
            for row in range(len(starts) - 1):
                is_odd = np.zeros(z, np.bool_)
                for edge in range(starts[row], starts[row + 1]):
                    own = heard[edge]
                    _rotate(beliefs[columns[edge]], shifts[edge], own)
                    for index in range(z):
                        is_odd[index] ^= own[index] < 0
                        own[index] = max(-SUREST, min(SUREST, own[index] - answers[edge, index]))
                all_hold &= not is_odd.any()
            if all_hold:
                break
            for row in range(len(starts) - 1):
                _answer(heard[starts[row] : starts[row + 1]], answers[starts[row] : starts[row + 1]], others)
            for column in range(len(beliefs)):
                _rotate(channel[column], 0, beliefs[column])
            for edge in range(edges):
                _rotate(answers[edge], z - shifts[edge], others[0])
                own = beliefs[columns[edge]]
                for index in range(z):
                    own[index] += others[0, index]
