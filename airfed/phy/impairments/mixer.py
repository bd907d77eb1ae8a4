"""The quadrature mixer's IQ imbalance and carrier leak."""

import math

from torch import Tensor

from airfed.phy.impairments.keys import Analogue


def mix(samples: Tensor, level: float, faults: Analogue) -> Tensor:
    """``y = (1 + g)/2 · x + (1 - g)/2 · x* + leak``, for samples whose nominal RMS is ``level``.

    g is the complex gain of the quadrature branch over the in-phase branch.
    """
    if faults.iq_gain_db or faults.iq_phase_deg:
        angle = math.radians(faults.iq_phase_deg)
        imbalance = 10 ** (faults.iq_gain_db / 20) * complex(math.cos(angle), math.sin(angle))
        wanted = samples * ((1 + imbalance) / 2)
        samples = wanted.add_(samples.conj_physical(), alpha=(1 - imbalance) / 2)
    if faults.dc_offset_db is not None:
        samples = samples + level * 10 ** (faults.dc_offset_db / 20)
    return samples
