"""Reading a chunked burst as if it were one long signal."""

from collections import deque
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

Signal = Callable[[int, int], Tensor]
"""``signal(first, count)`` gives ``[..., count]`` samples. ``first`` never moves back from call to call."""


def reader(chunks: Iterable[Tensor], start: int = 0, channels: tuple[int, ...] = ()) -> Signal:
    """A signal that is ``chunks`` from sample ``start`` on, and silence before and after.

    Chunks are fetched when first needed and dropped once passed, so memory does not grow with the burst.
    """
    source = iter(chunks)
    held: deque[tuple[int, Tensor]] = deque()
    end = start

    def read(first: int, count: int) -> Tensor:
        nonlocal end
        last = first + count
        while end < last and (chunk := next(source, None)) is not None:
            held.append((end, chunk))
            end += chunk.shape[-1]
        while held and held[0][0] + held[0][1].shape[-1] <= first:
            held.popleft()
        if held and held[0][0] == first and held[0][1].shape[-1] == count:
            return held[0][1]
        pieces = [chunk[..., max(first - at, 0) : last - at] for at, chunk in held if at < last]
        if not pieces:
            return torch.zeros(*channels, count, dtype=torch.complex64)
        if first < start:
            pieces.insert(0, pieces[0].new_zeros(*channels, start - first))
        if end < last:
            pieces.append(pieces[0].new_zeros(*channels, last - end))
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, -1)

    return read
