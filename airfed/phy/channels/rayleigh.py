"""Rayleigh fading."""

import torch
from torch import Tensor

from airfed.phy.channels.grid import GridChannel
from airfed.phy.channels.scatter import Scatter
from airfed.phy.setup import Setup


class Rayleigh(Scatter):
    """Rayleigh fading on each resource element, with any correlation in time, frequency and space."""

    kind: str = "rayleigh"

    @property
    def independent(self) -> bool:
        correlations = (self.time_correlation, self.frequency_correlation, self.antenna_correlation)
        return self.coherence == "symbol" and not any(correlations) and self._is_unshaped()

    def mean_powers(self, setup: Setup) -> Tensor:
        return torch.ones(setup.devices) if self._is_unshaped() else super().mean_powers(setup)

    def _is_unshaped(self) -> bool:
        """A subclass may turn the draws into another law."""
        return type(self).shape is GridChannel.shape
