"""Receive beamforming with device selection (Yang, Jiang, Shi and Ding, arXiv 1812.11750)."""

import importlib
import math
from typing import ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.linalg import vector_norm

from airfed.core.errors import InputError
from airfed.core.progress import Progress
from airfed.phy.arrays import pack, rms_of, unpack
from airfed.phy.channels.base import Channel
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.messages import Plan, Private, Report
from airfed.phy.schemes.views import DeviceView, ServerView, Tables, Truth
from airfed.phy.setup import Setup
from airfed.phy.whitening import Whitening
from airfed.phy.window import Csi

LARGEST_RMS_RATIO = 1e9
"""For the solver, no sender's values are further below the largest, so that its numbers do not overflow."""
SELECTION_SOLVES = 12
"""The most sets of devices for which selection finds combiners."""


class Selection(NamedTuple):
    """Some of the senders, and how well they can be received together."""

    selected: Tensor
    """Flags, ``[senders]``."""
    combiners: Tensor
    """``[blocks, antennas]``."""
    mse: Tensor
    """The expected error of their weighted mean, per real value."""


class Beamforming(Scheme):
    """The server combines its antennas to suit the weakest device, and each device inverts what is left of its channel.

    With a unit combiner m for each block, device k sends ``√η·u_k / (mᴴh_k)``. The estimate ``mᴴy / √η`` is then the
    sum, with the error σ²/η per element. η is the largest that keeps every device within `power`.
    """

    kind: str = "beamforming"
    separable: ClassVar[bool] = True
    csi: ClassVar[Csi] = "sounded"
    target_mse: float | None = Field(None, gt=0)
    """Keep as many devices as can have their weighted mean arrive with this squared error per value, which is the
    column `mse` of a task that takes the mean. By default all send."""
    starts: int = Field(32, ge=1)
    """From how many random points the solver looks for each block's combiner."""
    iterations: int = Field(60, ge=1)
    """The solver's steps from each start."""
    reject_interference: bool = False
    """Whiten the antennas by the covariance of noise and interference first."""

    @property
    def needs_covariance(self) -> bool:
        return self.reject_interference

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        """With a target, ``missed_target`` counts the segments in which no set of devices met it."""
        return () if self.target_mse is None else ("missed_target",)

    def check(self, setup: Setup, channel: Channel | None) -> None:
        if self.reject_interference and setup.antennas == 1:
            raise InputError("scheme.reject_interference: one antenna has no directions; remove it, or raise antennas")
        for key in ("starts", "iterations"):
            value = getattr(self, key)
            if setup.antennas == 1 and value != type(self).model_fields[key].default:
                raise InputError(
                    f"scheme.{key}: {value} has no effect, since one antenna needs no solver; "
                    "remove it, or raise antennas"
                )

    def prepare(self, setup: Setup, channel: Channel | None, progress: Progress) -> Tables:
        """Compile the solver into Numba's cache, so that the first round need not wait for that."""
        if setup.antennas > 1:
            self.preload()
        return {}

    def preload(self) -> None:
        importlib.import_module("airfed.phy.schemes.beamforming_solver")

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, math.ceil(length / 2)

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The ``rms`` of its elements."""
        _, elements = self.shape(view.setup, len(values))
        rms = torch.as_tensor(rms_of(values) * math.sqrt(len(values) / elements), dtype=torch.float64)
        view.scratch["rms"] = rms
        return {"rms": rms}

    def select_senders(self, view: ServerView) -> Tensor | None:
        """The largest set found that meets `target_mse`, or failing that the one with the least error.

        Devices are dropped step by step, and the combiners are solved anew for those that remain. Each solution is
        also tried on sets of every other size, so hundreds of devices need no more solves than a dozen.
        """
        if self.target_mse is None:
            return None
        channels, noise_power = self._channels_and_noise(view)
        rms = view.reported("rms")
        costs_alone = _costs(vector_norm(channels, dim=2), channels, rms, view.blocks)
        order = costs_alone.argsort()
        selections = []
        for size in _sizes_to_solve(len(rms), view.setup.antennas):
            remaining = order[:size]
            combiners = self._combiners(channels[:, remaining], rms[remaining], view)
            costs = _costs(_combined(channels, combiners).abs(), channels, rms, view.blocks)
            selections.append(_select_cheapest(costs, combiners, view, noise_power, self.target_mse))
            # The devices that limit a combiner all cost the same under it. Of those, the weak should go first.
            order = (costs * costs_alone).argsort()
        selected, combiners, mses = (torch.stack(parts) for parts in zip(*selections, strict=True))
        best = _best_set(selected.sum(1), mses, self.target_mse)
        view.scratch["selection"] = Selection(_row(selected, best), _row(combiners, best), _row(mses, best))
        return view.scratch["selection"].selected

    def plan(self, view: ServerView) -> Plan:
        """Each sender's complex ``factors``, one for each block, for its values scaled to unit RMS.

        The server keeps the ``combiners``, the ``scale`` 1/√η and, with a target, the ``mse`` that it expects.
        """
        channels, _ = self._channels_and_noise(view)
        rms = view.reported("rms") * view.selected
        plan: Plan = {}
        if self.target_mse is None:
            combiners = self._combiners(channels, rms, view)
        else:
            combiners = view.scratch["selection"].combiners
            plan["mse"] = Private(view.scratch["selection"].mse)
        gains = _combined(channels, combiners)
        largest_cost = _costs(gains.abs(), channels, rms, view.blocks).max()
        scale = (largest_cost / view.setup.power).sqrt()
        amplitudes = _divided(rms, scale).float()
        factors = _divided(amplitudes, gains)
        return plan | {"factors": factors.T, "combiners": Private(combiners), "scale": Private(scale)}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        rms = view.scratch["rms"].float()
        elements = pack(values / torch.where(rms > 0, rms, 1))
        return elements * view.plan["factors"][view.blocks]

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        if self.target_mse is not None:
            view.metrics["missed_target"] = view.plan["mse"] > self.target_mse
        if self.reject_interference:
            grid = Whitening.of(view.covariance).apply(grid, axis=0)
        combiners = view.plan["combiners"].T[:, view.blocks]
        combined = (combiners.conj() * grid).sum(0)
        return unpack(combined, view.length) * view.plan["scale"]

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        """σ²/(2η). With estimated CSI there is none, since the devices then arrive a little misaligned."""
        if truth.channels is None:
            return None
        return truth.model.noise / 2 * view.plan["scale"] ** 2

    def _channels_and_noise(self, view: ServerView) -> tuple[Tensor, float]:
        """As the combiners meet them. The channels are ``[blocks, senders, antennas]``."""
        if not self.reject_interference:
            return _by_block(view.channel), view.noise_power
        whitening = Whitening.of(view.covariance)
        return _by_block(whitening.apply(view.channel, axis=1)), whitening.noise_power

    def _combiners(self, channels: Tensor, rms: Tensor, view: ServerView) -> Tensor:
        """The ``[blocks, antennas]`` that maximise ``min_k |mᴴh_k| / rms_k`` on ``[blocks, senders, antennas]``."""
        blocks, _, antennas = channels.shape
        if antennas == 1:
            return torch.ones(blocks, 1, dtype=channels.dtype)
        from airfed.phy.schemes.beamforming_solver import max_min_combiners  # Nothing else needs Numba.

        # Smaller values are as good as a stronger channel. A sender with none gets zero, which the solver leaves out.
        advantages = _divided(rms.max(), rms).clamp(max=LARGEST_RMS_RATIO).float()
        scaled = channels * advantages[:, None]
        return max_min_combiners(scaled, self.starts, self.iterations, view.generator("starts"))


def _by_block(channel: Tensor) -> Tensor:
    """From ``[senders, antennas, blocks]`` to ``[blocks, senders, antennas]``."""
    return channel.permute(2, 0, 1).contiguous()


def _combined(channels: Tensor, combiners: Tensor) -> Tensor:
    """Each ``mᴴh``, ``[blocks, senders]``."""
    return (channels * combiners.conj()[:, None]).sum(2)


def _costs(magnitudes: Tensor, channels: Tensor, rms: Tensor, blocks: Tensor) -> Tensor:
    """The mean power that each sender needs for η = 1, which is ``rms²`` times the mean of ``1/|mᴴh|²``.

    The interleaver puts any value on any block, so the server need not know where a sender's energy lies.

    Args:
        magnitudes: ``|mᴴh|``, ``[blocks, senders]``.
        channels: ``[blocks, senders, antennas]``. Where one is zero at all antennas, its sender stays silent.
        rms: ``[senders]``.
        blocks: The block of each element.
    """
    ones = torch.ones(blocks.numel(), dtype=torch.float64)
    elements_per_block = ones.new_zeros(len(magnitudes)).index_add(0, blocks.flatten(), ones)
    shares = elements_per_block / blocks.numel()
    is_audible = (channels != 0).any(2)
    inverse_powers = torch.where(is_audible, magnitudes.double().square().reciprocal(), 0)
    return torch.where(rms > 0, rms.square() * (shares @ inverse_powers), 0)


def _sizes_to_solve(senders: int, antennas: int) -> list[int]:
    """Evenly spaced from all the senders downward. One antenna has the same combiner for any set."""
    if antennas == 1:
        return [senders]
    solves = min(senders, SELECTION_SOLVES)
    return [math.ceil(senders * step / solves) for step in range(solves, 0, -1)]


def _select_cheapest(
    costs: Tensor, combiners: Tensor, view: ServerView, noise_power: float, target_mse: float
) -> Selection:
    """The best set for given combiners, under which the senders have these `_costs`.

    The costliest sender of a set decides η, so a cheaper one can always join it. That leaves one set of each size. Its
    error is σ²/(2η·W²), since the sum is divided by the set's weight W. An error e_k in a sender's CSI misaligns it,
    which adds e_k times its cost to σ²/η.
    """
    sorted_costs, order = costs.sort()
    weights = torch.as_tensor(view.weights, dtype=torch.float64)[order].cumsum(0)
    errors = view.channel_errors[order]
    misalignment = torch.where(errors > 0, errors * sorted_costs, 0).cumsum(0)
    mses = (noise_power * sorted_costs / view.setup.power + misalignment) / (2 * weights.square())
    # Senders with nothing to send would meet any target by themselves, and hide that no other does.
    leaves_only_zeros = (sorted_costs == 0) & (sorted_costs[-1] > 0)
    mses = torch.where(leaves_only_zeros | (weights == 0), torch.inf, mses)
    sizes = torch.arange(1, len(costs) + 1)
    last = _best_set(sizes, mses, target_mse)
    ranks = order.argsort()
    return Selection(ranks <= last, combiners, _row(mses, last))


def _best_set(sizes: Tensor, mses: Tensor, target_mse: float) -> Tensor:
    """The index of the largest set that meets the target. Among equals, and if none does, the least error decides."""
    useful_sizes = torch.where(mses <= target_mse, sizes, 0)
    return torch.where(useful_sizes == useful_sizes.max(), mses, torch.inf).argmin()


def _row(rows: Tensor, index: Tensor) -> Tensor:
    """``rows[index]``, without turning the index into a Python number."""
    return rows[index[None]][0]


def _divided(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Zero where the denominator is."""
    is_zero = denominator == 0
    return torch.where(is_zero, 0, numerator / torch.where(is_zero, 1, denominator))
