"""The transmit amplifier's compression."""

from torch import Tensor

from airfed.phy.arrays import power_of
from airfed.phy.impairments.keys import Analogue


def amplify(samples: Tensor, level: float, faults: Analogue) -> Tensor:
    """Rapp's model, ``y = x / (1 + (|x|² / saturation)^p)^(1 / 2p)``, for samples whose nominal RMS is ``level``."""
    if faults.amplifier_backoff_db is None:
        return samples
    saturation = level**2 * 10 ** (faults.amplifier_backoff_db / 10)
    exponent = faults.amplifier_smoothness
    drive = power_of(samples) / saturation
    log_gain = drive.pow_(exponent).add_(1).log_().mul_(-0.5 / exponent)
    return samples * log_gain.exp_()
