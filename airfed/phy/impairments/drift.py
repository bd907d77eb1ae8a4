"""Slow changes that make a calibration stale."""

import math
from typing import NamedTuple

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


class LinkGains(NamedTuple):
    """Each device's complex amplitude gain, ``[devices]``."""

    uplink: Tensor
    downlink: Tensor


class DriftProcess:
    """The drift of all links. It is a sum of sinusoids, and so a function of time with no state to keep.

    Each quantity is ``size · √(2/N) · Σ_n cos(ω_n·t + φ_n)``. Gaussian rates ω_n give it a Gaussian correlation.
    """

    SINUSOIDS = 64
    TRIAL_TIMES = 1618.034
    """So many times `Drift.time` lie between the stretches of two trials."""

    def __init__(self, drift: Drift, setup: Setup) -> None:
        nepers_per_db = math.log(10) / 20
        link_size = drift.power_db * nepers_per_db
        gain_size = drift.chain_gain_db * nepers_per_db
        phase_size = drift.chain_phase_deg * (math.pi / 180)
        sizes = torch.tensor([link_size, gain_size, phase_size, gain_size, phase_size])
        self.amplitudes = sizes[:, None] * math.sqrt(2 / self.SINUSOIDS)

        self.trial_samples = self.TRIAL_TIMES * drift.time * setup.ofdm.sample_rate
        shape = (len(sizes), self.SINUSOIDS)
        randoms = [rng.generator(setup.seed, "drift", device) for device in range(setup.devices)]
        rates = torch.stack([torch.randn(shape, generator=random) for random in randoms], 1)
        self.rates = rates.double() / (drift.time * setup.ofdm.sample_rate)
        """Radians per sample, ``[quantities, devices, sinusoids]``."""
        self.phases = 2 * math.pi * torch.stack([torch.rand(shape, generator=random) for random in randoms], 1)

    def gains(self, time: int, trial: Tensor | None = None) -> LinkGains:
        """At a time in samples. Each ``trial`` has its own stretch of the process."""
        shifted = time if trial is None else time + trial.double() * self.trial_samples
        quantities = (self.rates * shifted + self.phases).cos().sum(-1) * self.amplitudes
        link, tx_gain, tx_phase, rx_gain, rx_phase = quantities.float()
        return LinkGains(
            uplink=torch.polar((link + tx_gain).exp(), tx_phase),
            downlink=torch.polar((link + rx_gain).exp(), rx_phase),
        )
