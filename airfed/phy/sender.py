"""What a device makes of its values, whether it is honest or attacks."""

from typing import NamedTuple

import torch
from torch import Tensor

from airfed.core.batching import Number, of_all
from airfed.core.errors import RunError
from airfed.phy.arrays import energy_of
from airfed.phy.attacks.base import Attack
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.checks import fitted
from airfed.phy.schemes.messages import Plan, Report, delivered, sendable
from airfed.phy.schemes.views import DeviceView

MOST_ENERGY = 1e36


class Burst(NamedTuple):
    grid: Tensor
    """``[slots, elements]``, before any precoder."""
    energy: Number
    """With it."""


class Sender(NamedTuple):
    """A device's side of a scheme."""

    scheme: Scheme
    attack: Attack | None

    def report(self, values: Tensor, view: DeviceView) -> Report:
        report = self.scheme.report(values, view)
        if self.attack:
            report = self.attack.report(report, view)
        return sendable(report, "report")

    def exact_grid(self, values: Tensor, view: DeviceView, plan: Plan) -> Tensor:
        """For a scheme that is not over the air."""
        grid = torch.atleast_2d(self._encode(values, view, plan))
        return self.attack.burst(grid, view) if self.attack else grid

    def burst(
        self, values: Tensor, view: DeviceView, plan: Plan, shape: tuple[int, int], precoder: Tensor | None
    ) -> Burst:
        """An attacker's is turned down to what its radio can send."""
        grid = fitted(self._encode(values, view, plan), shape, "encode")
        if self.attack:
            grid = fitted(torch.as_tensor(self.attack.burst(grid, view)), shape, "the attack's burst")
            limit = view.setup.power * 10 ** (self.attack.power_db / 10) * grid.numel()
            excess = torch.as_tensor(_energy(grid, precoder) / limit, dtype=torch.float64).clamp(min=1)
            grid = grid * excess.rsqrt().float()
        energy = _energy(grid, precoder)
        largest = of_all(energy).amax().item() if isinstance(energy, Tensor) else energy
        if not largest < MOST_ENERGY:
            raise RunError(f"its signal has the energy {largest:g}, which no radio can send; check the scheme's gain")
        return Burst(grid, energy)

    def _encode(self, values: Tensor, view: DeviceView, plan: Plan) -> Tensor:
        view.plan = delivered(plan)
        return torch.as_tensor(self.scheme.encode(values, view))


def _energy(grid: Tensor, precoder: Tensor | None) -> Number:
    if precoder is None:
        return energy_of(grid)
    return energy_of(grid) * (energy_of(precoder) / len(precoder))
