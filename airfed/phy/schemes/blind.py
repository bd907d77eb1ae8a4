"""Blind transmitters and a server with many antennas (Amiri, Duman and Gündüz, arXiv 1907.03909)."""

import math
from statistics import fmean
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.phy import keyed
from airfed.phy.arrays import energy_of, pack, power_of, unpack
from airfed.phy.channels import Channel
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.errors import InputError
from airfed.phy.frame import Csi
from airfed.phy.options import BadKeyError
from airfed.phy.schemes.base import DeviceView, Plan, Report, Scheme, ServerView, Truth
from airfed.phy.setup import Setup


class Blind(Scheme):
    """Devices send their values uncoded and know no channel; the server's antennas average the fading out."""

    kind: str = "blind"
    combiner: Literal["paper", "normalized", "lmmse"] = "paper"
    """Matched filter on the summed channel; the same over its measured power; or LMMSE on each device's channel."""
    alpha: float | None = Field(None, gt=0)
    """A fixed transmit gain. By default the device that needs most sends at `power`."""
    alpha_slope: float = Field(0.0, ge=0)
    """Added to `alpha` for each round."""
    csi_error: float = Field(0.0, ge=0)
    """Variance of an error added to the server's CSI, to study imperfect CSI apart from any pilots."""

    @model_validator(mode="after")
    def _slope_needs_alpha(self) -> Self:
        if self.alpha_slope and self.alpha is None:
            raise BadKeyError("alpha_slope", "it adds to a fixed alpha; give scheme.alpha too")
        return self

    @property
    def csi(self) -> Csi:
        return "each" if self.combiner == "lmmse" else "sum"

    def check(self, setup: Setup, channel: Channel | None) -> None:
        if self.combiner == "normalized" and setup.antennas == 1:
            raise InputError(
                "scheme.combiner: normalized has an unbounded error with one antenna; raise antennas or use lmmse"
            )

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, (length + 1) // 2

    def report(self, values: Tensor, view: DeviceView) -> Report:
        if self.alpha and self.combiner != "lmmse":
            return {}
        return {"rms": view.senders * math.sqrt(energy_of(values) / ((len(values) + 1) // 2))}

    def plan(self, view: ServerView) -> Plan:
        mean_power = fmean(view.link_powers)
        if self.alpha:
            return {"mean_power": mean_power, "alpha": self.alpha + self.alpha_slope * view.round}
        need = max(report["rms"] / power for report, power in zip(view.reports, view.link_powers, strict=True))
        return {
            "mean_power": mean_power,
            "alpha": math.sqrt(view.setup.power) / (need * mean_power) if need else math.inf,
        }

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        alpha = view.plan["alpha"] if view.plan["alpha"] < math.inf else 0.0
        return pack(values * (alpha * view.senders * view.plan["mean_power"] / view.link_power))

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        alpha, channel = view.plan["alpha"], view.channel
        if alpha == math.inf:
            return torch.zeros(view.length)
        if self.csi_error:
            channel = channel + keyed.complex_normal(channel.shape, view.generator("csi error"), self.csi_error)
        if self.combiner == "lmmse":
            return unpack(self._lmmse(grid[:, 0], channel[:, :, 0], view), view.length) / alpha
        # In pieces, so that many antennas stay in cache.
        pieces = list(zip(channel.split(size := max(1, 2**16 // len(grid)), -1), grid.split(size, -1), strict=True))
        matched = torch.cat([(h.conj_physical().mul_(y)).sum((0, 1)) for h, y in pieces])
        if self.combiner == "normalized":
            return unpack(matched / torch.cat([power_of(h).sum((0, 1)) for h, _ in pieces]), view.length) / alpha
        return unpack(matched, view.length) / (len(grid) * alpha * sum(view.link_powers))

    def _lmmse(self, received: Tensor, channels: Tensor, view: ServerView) -> Tensor:
        """The mean of the devices' LMMSE estimates, each with the power that it reported as its prior."""
        sizes = torch.tensor([view.plan["alpha"] * report["rms"] for report in view.reports], dtype=torch.float64)
        scales = sizes * view.plan["mean_power"] / torch.tensor(view.link_powers, dtype=torch.float64)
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
        model, power = truth.model, view.link_powers[0]
        equal = all(math.isclose(other, power, rel_tol=1e-5) for other in [*truth.link_powers, *view.link_powers])
        if not isinstance(model, Rayleigh) or model.antenna_correlation or not equal or self.combiner == "lmmse":
            return None
        devices, antennas = len(view.devices), view.setup.antennas
        noise = model.noise / (view.plan["alpha"] ** 2 * power)
        signal = devices**2 * energy_of(truth.values) / ((view.length + 1) // 2)
        if self.combiner == "paper":
            return (signal + noise) / (2 * antennas * devices) * (1 + self.csi_error / (devices * power))
        mean = energy_of(truth.values.sum(0)) / ((view.length + 1) // 2)
        return None if self.csi_error else (signal - devices * mean + noise) / (2 * (antennas - 1) * devices)
