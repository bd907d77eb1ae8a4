"""Slow changes that make a calibration stale."""

import math

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.options import Options
from airfed.phy.setup import Setup


class Drift(Options):
    """Each quantity wanders about its mean, independently for every device. Sizes are standard deviations."""

    power_db: float = Field(0.0, ge=0, le=30)
    """Of a link's mean power, alike in both directions."""
    chain_gain_db: float = Field(0.0, ge=0, le=30)
    """Of a device's transmit chain, and apart from it of its receive chain."""
    chain_phase_deg: float = Field(0.0, ge=0)
    """Likewise for their phases."""
    time: float = Field(10.0, gt=0)
    """Seconds. Values t apart have the correlation exp(-t² / 2·time²)."""

    @property
    def active(self) -> bool:
        return bool(self.power_db or self.chain_gain_db or self.chain_phase_deg)


class DriftProcess:
    """The drift of all links. It is a sum of sinusoids, and so a function of time with no state to keep."""

    SINUSOIDS = 64

    def __init__(self, drift: Drift, setup: Setup) -> None:
        randoms = [rng.generator(setup.seed, "drift", device) for device in range(setup.devices)]
        rates = torch.stack([torch.randn(5, self.SINUSOIDS, generator=random) for random in randoms], 1)
        self.rates = rates.double() / (drift.time * setup.ofdm.sample_rate)
        self.phases = 2 * math.pi * torch.stack([torch.rand(5, self.SINUSOIDS, generator=r) for r in randoms], 1)
        neper, radian = math.log(10) / 20, math.pi / 180
        sizes = [drift.power_db * neper, *[drift.chain_gain_db * neper, drift.chain_phase_deg * radian] * 2]
        self.sizes = torch.tensor(sizes)[:, None] * math.sqrt(2 / self.SINUSOIDS)

    def gains(self, time: int) -> tuple[Tensor, Tensor]:
        """Each device's complex amplitude gain at a time in samples: for the uplink, and for the downlink."""
        link, tx_gain, tx_phase, rx_gain, rx_phase = (
            (self.rates * time + self.phases).cos().sum(-1) * self.sizes
        ).float()
        return torch.polar((link + tx_gain).exp(), tx_phase), torch.polar((link + rx_gain).exp(), rx_phase)
