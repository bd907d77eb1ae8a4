"""Blind transmitters and a server with many antennas (Amiri, Duman and Gündüz, arXiv 1907.03909)."""

import math
from functools import cached_property
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import BadKeyError, InputError
from airfed.core.progress import Progress
from airfed.phy.arrays import energy_of, pack, power_of, unpack
from airfed.phy.channels import Channel
from airfed.phy.channels.awgn import Awgn
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.schemes.base import DeviceView, Plan, Report, Scheme, ServerView, Tables, Truth
from airfed.phy.setup import Setup
from airfed.phy.window import Csi


class Blind(Scheme):
    """Devices send their values uncoded and know no channel; the server's antennas average the fading out."""

    kind: str = "blind"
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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.alpha_slope and self.alpha is None:
            raise BadKeyError("alpha_slope", "it adds to a fixed alpha; give scheme.alpha too")
        if self.dither and self.combiner == "lmmse":
            raise BadKeyError("dither", "lmmse knows each device's channel, so phases change nothing; leave it out")
        return self

    @cached_property
    def csi(self) -> Csi:  # type: ignore[override]
        return "each" if self.combiner == "lmmse" else "sum"

    def check(self, setup: Setup, channel: Channel | None) -> None:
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
        return 1, (length + 1) // 2

    def report(self, values: Tensor, view: DeviceView) -> Report:
        if self.alpha and self.combiner != "lmmse":
            return {}
        return {"rms": view.senders * math.sqrt(energy_of(values) / ((len(values) + 1) // 2))}

    def plan(self, view: ServerView) -> Plan:
        """The mean power that all links are brought down to, which is the weakest one's, and the gain α."""
        mean_power = min(view.link_powers)
        if self.alpha:
            return {"mean_power": mean_power, "alpha": self.alpha + self.alpha_slope * view.round}
        need = max(
            report["rms"] * math.sqrt(mean_power / power)
            for report, power in zip(view.reports, view.link_powers, strict=True)
        )
        return {"mean_power": mean_power, "alpha": math.sqrt(view.setup.power) / need if need else math.inf}

    def precoders(self, view: ServerView) -> Tensor | None:
        """√(Ω/Ω_k) and the dither. On the pilots too, they make the links look equal and uncorrelated."""
        if self.combiner == "lmmse":
            return None  # Each device has a pilot of its own, which is best sent at full power.
        amplitudes = _levelling(view).to(torch.complex64)[:, None]
        if "dither" not in view.tables:
            return amplitudes if (amplitudes != 1).any() else None
        senders, subcarriers = len(view.devices), view.setup.ofdm.subcarriers
        return amplitudes * rng.phasors(senders * subcarriers, view.generator("dither")).view(senders, subcarriers)

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        gain = view.plan["alpha"] * view.senders if view.plan["alpha"] < math.inf else 0.0
        if self.combiner == "lmmse":
            gain *= math.sqrt(view.plan["mean_power"] / view.link_power)
        return pack(values * gain)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        alpha, channel = view.plan["alpha"], view.channel
        if alpha == math.inf:
            return torch.zeros(view.length)
        if self.csi_error:
            channel = channel + rng.complex_normal(channel.shape, view.generator("csi error"), self.csi_error)
        if self.combiner == "lmmse":
            return unpack(self._lmmse(grid[:, 0], channel[:, :, 0], view), view.length) / alpha
        # In pieces, so that many antennas stay in cache.
        pieces = list(zip(channel.split(size := max(1, 2**16 // len(grid)), -1), grid.split(size, -1), strict=True))
        matched = torch.cat([(h.conj_physical().mul_(y)).sum((0, 1)) for h, y in pieces])
        if self.combiner == "normalized":
            return unpack(matched / torch.cat([power_of(h).sum((0, 1)) for h, _ in pieces]), view.length) / alpha
        return unpack(matched, view.length) / (len(grid) * alpha * len(view.devices) * view.plan["mean_power"])

    def _lmmse(self, received: Tensor, channels: Tensor, view: ServerView) -> Tensor:
        """The mean of the devices' LMMSE estimates, each with the power that it reported as its prior."""
        sizes = torch.tensor([view.plan["alpha"] * report["rms"] for report in view.reports], dtype=torch.float64)
        scales = sizes * _levelling(view)
        noise = view.noise_power + self.csi_error * energy_of(scales)
        devices, antennas, _ = channels.shape
        size, estimates = max(1, 2**18 // (devices * antennas)), []
        for h, y in zip(channels.permute(2, 1, 0).split(size), received.T[..., None].split(size), strict=True):
            h, y = h.to(torch.complex128) * scales, y.to(torch.complex128)
            gram = h.mH @ h if antennas >= devices else h @ h.mH
            diagonal = gram.diagonal(dim1=1, dim2=2)
            diagonal += diagonal * 1e-12 + (noise + 1e-300)  # Solvable also without noise.
            units = torch.linalg.solve(gram, h.mH @ y) if antennas >= devices else h.mH @ torch.linalg.solve(gram, y)
            estimates.append((units[..., 0] * sizes).mean(1))
        return torch.cat(estimates).to(torch.complex64)

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        model, power = truth.model, view.plan["mean_power"]
        calibrated = all(
            math.isclose(true, believed, rel_tol=1e-5)
            for true, believed in zip(truth.link_powers, view.link_powers, strict=True)
        )
        if not isinstance(model, Rayleigh) or model.antenna_correlation or not calibrated or self.combiner == "lmmse":
            return None
        devices, antennas = len(view.devices), view.setup.antennas
        noise = model.noise / (view.plan["alpha"] ** 2 * power)
        signal = devices**2 * energy_of(truth.values) / ((view.length + 1) // 2)
        if self.combiner == "paper":
            return (signal + noise) / (2 * antennas * devices) * (1 + self.csi_error / (devices * power))
        mean = energy_of(truth.values.sum(0)) / ((view.length + 1) // 2)
        return None if self.csi_error else (signal - devices * mean + noise) / (2 * (antennas - 1) * devices)

    def migrate(self, view: ServerView) -> None:
        """Format 1 has payloads scaled by Ω/Ω_k, which is the levelling of links with the power Ω_k²/Ω."""
        view.link_powers = [power**2 / view.plan["mean_power"] for power in view.link_powers]


def _levelling(view: ServerView) -> Tensor:
    """The amplitudes that give all links the planned mean power, ``[senders]``."""
    return (view.plan["mean_power"] / torch.tensor(view.link_powers, dtype=torch.float64)).sqrt()
