"""Blind transmitters and a server with many antennas (Amiri, Duman and Gündüz, arXiv 1907.03909)."""

import math
from functools import cached_property
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import number, of_all, reciprocal
from airfed.core.errors import BadKeyError, InputError
from airfed.core.progress import Progress
from airfed.phy.arrays import energy_of, packed_elements, paired, unpack
from airfed.phy.channels.awgn import Awgn
from airfed.phy.channels.base import Channel
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.combiners import channel_energy, lmmse_mean, matched_filter
from airfed.phy.schemes.messages import Plan, Report
from airfed.phy.schemes.views import DeviceView, ServerView, Tables, Truth
from airfed.phy.setup import Setup
from airfed.phy.whitening import Whitening
from airfed.phy.window import Csi

SAME_POWER = 1e-5
"""Link powers that differ by less than this share count as equal."""


class Blind(Scheme):
    """Devices send their values uncoded and know no channel; the server's antennas average the fading out.

    Below, K is the number of senders and Ω_k is a link's mean power. Sender k sends α·x_k, where x_k is K times its
    weighted values, two to an element. All links are levelled to the one mean power Ω.
    """

    kind: str = "blind"
    separable: ClassVar[bool] = True
    combiner: Literal["paper", "normalized", "lmmse"] = "paper"
    """Matched filter on the summed channel; the same over its measured power; or LMMSE on each device's channel."""
    alpha: float | None = Field(None, gt=0)
    """A fixed transmit gain, that of the weakest link. By default the device that needs most sends at `power`."""
    alpha_slope: float = Field(0.0, ge=0)
    """Added to `alpha` for each round."""
    csi_error: float = Field(0.0, ge=0)
    """Variance of an error added to the server's CSI, to study imperfect CSI apart from any pilots."""
    dither: bool | None = None
    """Give each device fresh random phases in each round, so that the devices' channels are uncorrelated. By default
    it is on unless the channel or the combiner makes it needless."""
    reject_interference: bool = False
    """Whiten the antennas by the covariance of noise and interference first. Not for the `paper` combiner."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.alpha_slope and self.alpha is None:
            raise BadKeyError("alpha_slope", "it adds to a fixed alpha; give scheme.alpha too")
        if self.dither and self.combiner == "lmmse":
            raise BadKeyError("dither", "lmmse knows each device's channel, so phases change nothing; leave it out")
        if self.reject_interference and self.combiner == "paper":
            raise BadKeyError("reject_interference", "it would bias the paper's combiner; use normalized or lmmse")
        return self

    @property
    def needs_covariance(self) -> bool:
        return self.reject_interference

    @cached_property
    def csi(self) -> Csi:
        return "each" if self.combiner == "lmmse" else "sum"

    def check(self, setup: Setup, channel: Channel | None) -> None:
        if self.reject_interference and setup.antennas == 1:
            raise InputError("scheme.reject_interference: one antenna has no directions; remove it, or raise antennas")
        if self.combiner == "normalized" and setup.antennas == 1:
            raise InputError(
                "scheme.combiner: normalized has an unbounded error with one antenna; raise antennas or use lmmse"
            )

    def prepare(self, setup: Setup, channel: Channel | None, progress: Progress) -> Tables:
        dither = self._needs_dither(channel) if self.dither is None else self.dither
        return {"dither": torch.tensor(True)} if dither else {}

    def _needs_dither(self, channel: Channel | None) -> bool:
        if self.combiner == "lmmse":
            return False  # It knows each device's channel, whatever that is.
        if self.combiner == "normalized" and isinstance(channel, Awgn):
            return False  # The channels are all alike, so dividing by their sum is exact.
        phases_are_fresh = isinstance(channel, Rayleigh) and not channel.time_correlation
        return not phases_are_fresh

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, packed_elements(length)

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The RMS of x_k, from which the server chooses α, and which is the prior of lmmse."""
        if self.alpha and self.combiner != "lmmse":
            return {}
        return {"rms": view.senders * (energy_of(values) / packed_elements(len(values))) ** 0.5}

    def plan(self, view: ServerView) -> Plan:
        """The mean power Ω that all links are brought down to, which is the weakest one's, and the gain α."""
        link_powers = torch.as_tensor(view.link_powers, dtype=torch.float64)
        mean_power = link_powers.min()
        if self.alpha:
            return {"mean_power": mean_power, "alpha": self.alpha + self.alpha_slope * view.round}
        largest_rms = number((view.reported("rms") * (mean_power / link_powers).sqrt()).max())
        # With nothing to send the gain is zero, and so is the estimate.
        return {"mean_power": mean_power, "alpha": math.sqrt(view.setup.power) * reciprocal(largest_rms)}

    def precoders(self, view: ServerView) -> Tensor | None:
        """√(Ω/Ω_k) and the dither. On the pilots too, they make the links look equal and uncorrelated."""
        if self.combiner == "lmmse":
            return None  # Each device has a pilot of its own, which is best sent at full power.
        amplitudes = _levelling(view).to(torch.complex64)[:, None]
        if "dither" not in view.tables:
            return amplitudes if of_all(amplitudes != 1).any() else None
        senders = len(view.devices)
        subcarriers = view.setup.ofdm.subcarriers
        phases = rng.phasors(senders * subcarriers, view.generator("dither"))
        return amplitudes * phases.view(senders, subcarriers)

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        gain = view.plan["alpha"] * view.senders
        if self.combiner == "lmmse":  # It has no precoders, so only its payload is levelled.
            gain = gain * (view.plan["mean_power"] / view.link_power) ** 0.5
        return paired(values * gain)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        """With the summed channel h: ``hᴴ·y / (antennas·α·K·Ω)`` as in the paper, or ``hᴴ·y / (α·hᴴ·h)``."""
        scale = reciprocal(view.plan["alpha"])
        channel = view.channel
        if self.csi_error:
            channel = channel + rng.complex_normal(channel.shape, view.generator("csi error"), self.csi_error)
        noise_power = view.noise_power
        if self.reject_interference:
            whitening = Whitening.of(view.covariance)
            grid = whitening.apply(grid, axis=0)
            channel = whitening.apply(channel, axis=-3)
            noise_power = whitening.noise_power
        if self.combiner == "lmmse":
            return unpack(self._lmmse(grid, channel, noise_power, view), view.length) * scale
        matched = matched_filter(channel, grid)
        if self.combiner == "normalized":
            return unpack(matched / channel_energy(channel), view.length) * scale
        antennas = len(grid)
        return unpack(matched, view.length) * (scale / (antennas * len(view.devices) * view.plan["mean_power"]))

    def _lmmse(self, grid: Tensor, channels: Tensor, noise_power: float, view: ServerView) -> Tensor:
        """The mean of the estimates of α·x_k, each with the power that its sender reported as its prior."""
        wanted_rms = view.plan["alpha"] * view.reported("rms")
        sent_rms = wanted_rms * _levelling(view)
        noise_power = noise_power + self.csi_error * energy_of(sent_rms)
        return lmmse_mean(grid[:, 0], channels[:, :, 0], sent_rms, wanted_rms, noise_power)

    def theory(self, view: ServerView, truth: Truth) -> float | Tensor | None:
        """For Rayleigh fading that is independent across the antennas, on links whose powers are known."""
        model = truth.model
        if not isinstance(model, Rayleigh) or model.antenna_correlation or self.combiner == "lmmse":
            return None
        if self.combiner == "normalized" and self.csi_error:
            return None
        stale = torch.as_tensor(truth.link_powers) / torch.as_tensor(view.link_powers) - 1
        error = torch.as_tensor(self._error(view, truth), dtype=torch.float64)
        return torch.where(stale.abs().max() < SAME_POWER, error, math.nan)

    def _error(self, view: ServerView, truth: Truth) -> float | Tensor:
        senders = len(view.devices)
        antennas = view.setup.antennas
        elements = packed_elements(view.length)
        mean_power = view.plan["mean_power"]
        noise = truth.model.noise * reciprocal(view.plan["alpha"] ** 2 * mean_power)
        sum_of_powers = senders**2 * energy_of(truth.values) / elements  # Σ |x_k|²
        if self.combiner == "paper":
            error_with_true_csi = (sum_of_powers + noise) / (2 * antennas * senders)
            return error_with_true_csi * (1 + self.csi_error / (senders * mean_power))
        power_of_mean = energy_of(truth.values.sum(0)) / elements
        spread = sum_of_powers - senders * power_of_mean  # Σ |x_k - mean|²
        return (spread + noise) / (2 * (antennas - 1) * senders)

    def migrate(self, view: ServerView) -> None:
        """Format 1 has payloads scaled by Ω/Ω_k, which is the levelling of links with the power Ω_k²/Ω."""
        view.link_powers = [power**2 / view.plan["mean_power"] for power in view.link_powers]
        if view.plan["alpha"] == math.inf:  # Its gain for a round with nothing to send.
            view.plan["alpha"] = 0.0


def _levelling(view: ServerView) -> Tensor:
    """The amplitudes √(Ω/Ω_k) that give all links the planned mean power, ``[senders]``."""
    link_powers = torch.as_tensor(view.link_powers, dtype=torch.float64)
    return (view.plan["mean_power"] / link_powers).sqrt()
