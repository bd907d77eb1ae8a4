"""The default levels of the powers and of η, which suit the links' mean powers, ``[devices]``."""

import torch
from torch import Tensor

DEFAULT_LEVELS = 20
LEAST_POWER = 0.003
"""Of the largest, on equal links."""
LEAST_ETA = 0.01
"""Of what the weakest link delivers at full power."""
LARGEST_ETA = 3
"""Times what the median link delivers at full power."""


def least_power(link_powers: Tensor, max_power: float, noise_power: float) -> float:
    """The strongest device must be able to come down to the weakest, unless that one is lost in the noise."""
    weakest_heard = max(link_powers.min().item(), noise_power / max_power)
    spread = min(1.0, weakest_heard / link_powers.max().item())
    return LEAST_POWER * spread * max_power


def default_etas(link_powers: Tensor, max_power: float, noise_power: float) -> Tensor:
    """They reach at least the noise's power."""
    least = LEAST_ETA * link_powers.min().item() * max_power
    largest = max(LARGEST_ETA * link_powers.median().item(), noise_power / max_power) * max_power
    return log_spaced(least, largest)


def log_spaced(least: float, largest: float) -> Tensor:
    return least * (largest / least) ** torch.linspace(0, 1, DEFAULT_LEVELS, dtype=torch.float64)
