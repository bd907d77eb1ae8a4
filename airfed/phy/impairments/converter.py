"""The converters' clipping and quantisation."""

import math

import torch
from torch import Tensor

from airfed.phy.impairments.keys import Analogue

DEFAULT_HEADROOM_DB = 12


def convert(samples: Tensor, level: float, faults: Analogue) -> Tensor:
    """Clip each branch and round it to the middle of its step, for samples whose nominal RMS is ``level``.

    A branch x within the full scale F becomes ``Δ·(⌊x/Δ⌋ + 1/2)``, where ``Δ = 2F / 2^bits``. The shape is kept.
    """
    if faults.clipping_db is None and faults.converter_bits is None:
        return samples
    headroom_db = DEFAULT_HEADROOM_DB if faults.clipping_db is None else faults.clipping_db
    full_scale = level / math.sqrt(2) * 10 ** (headroom_db / 20)
    branches = torch.view_as_real(samples).clamp(-full_scale, full_scale)
    if faults.converter_bits is not None:
        steps = 2 ** (faults.converter_bits - 1)  # On each side of zero.
        codes = branches.mul_(steps / full_scale).floor_().clamp_(max=steps - 1)
        branches = codes.add_(0.5).mul_(full_scale / steps)
    return torch.view_as_complex(branches)
