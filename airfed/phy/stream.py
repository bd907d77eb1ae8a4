"""Reading a chunked burst as if it were one long signal."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

Signal = Callable[[int, int], Tensor]
"""``signal(first, count)`` gives ``[..., count]`` samples. ``first`` never moves back from call to call."""


class _Held(NamedTuple):
    start: int
    end: int
    samples: Tensor


def reader(chunks: Iterable[Tensor], start: int = 0, channels: tuple[int, ...] = ()) -> Signal:
    """A signal that is ``chunks`` of ``[*channels, samples]`` from sample ``start`` on, and silence before and after.

    Chunks are fetched when first needed and dropped once passed, so memory does not grow with the burst.
    """
    source = iter(chunks)
    held: deque[_Held] = deque()
    fetched_to = start

    def read(first: int, count: int) -> Tensor:
        nonlocal fetched_to
        last = first + count
        while fetched_to < last and (samples := next(source, None)) is not None:
            held.append(_Held(fetched_to, fetched_to + samples.shape[-1], samples))
            fetched_to = held[-1].end
        while held and held[0].end <= first:
            held.popleft()
        if held and held[0].start == first and held[0].end == last:
            return held[0].samples
        pieces = [
            chunk.samples[..., max(first - chunk.start, 0) : last - chunk.start] for chunk in held if chunk.start < last
        ]
        if not pieces:
            return torch.zeros(*channels, count, dtype=torch.complex64)
        if first < start:
            pieces.insert(0, pieces[0].new_zeros(*channels, start - first))
        if fetched_to < last:
            pieces.append(pieces[0].new_zeros(*channels, last - fetched_to))
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, -1)

    return read
