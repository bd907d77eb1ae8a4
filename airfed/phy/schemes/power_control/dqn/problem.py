"""What the agent is to solve, and the choices that it has."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from airfed.phy.schemes.power_control.codebook import Codebook


@dataclass(frozen=True)
class Problem:
    """What a policy is trained for."""

    codebook: Codebook
    powers: Tensor
    """The levels that a device can send at, in rising order."""
    etas: Tensor
    """The levels of the server's factor η."""
    amplitudes: Tensor
    """Each device's RMS link gain, ``[devices]``."""
    noise_power: float


class Action(NamedTuple):
    """The agent's choice. Leading axes are episodes, if there are any."""

    levels: Tensor
    """Each device's index into the powers, ``[..., devices]``."""
    eta_level: Tensor
    """The index of η, ``[...]``."""
