"""Over-the-air computation with power control from quantized CSI (doi 10.1155/2023/8559701)."""

import math
from functools import cached_property, partial
from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core.batching import entry, number, reciprocal
from airfed.core.errors import BadKeyError, InputError
from airfed.core.progress import Progress
from airfed.phy.arrays import energy_of, packed_elements, paired, power_of, unpack
from airfed.phy.channels.base import Channel
from airfed.phy.channels.grid import GridChannel
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.schemes.base import SCALAR_BITS, Scheme
from airfed.phy.schemes.messages import Plan, Report
from airfed.phy.schemes.power_control import policies
from airfed.phy.schemes.power_control.codebook import Codebook, magnitudes_of
from airfed.phy.schemes.power_control.dqn import policy_file
from airfed.phy.schemes.power_control.dqn.keys import Dqn
from airfed.phy.schemes.power_control.dqn.network import NetworkCache, QNetwork
from airfed.phy.schemes.power_control.dqn.problem import Problem
from airfed.phy.schemes.power_control.dqn.training import train
from airfed.phy.schemes.power_control.levels import DEFAULT_LEVELS, default_etas, least_power, log_spaced
from airfed.phy.schemes.power_control.scaling import shared_scale
from airfed.phy.schemes.views import DeviceView, ServerView, Tables, Truth
from airfed.phy.setup import Prior, Setup
from airfed.phy.window import Csi

Levels = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=1024)]
MOST_RIPPLE = 0.1
"""The variance of |h| across the band, over its mean power, up to which a channel counts as flat. Rayleigh fading that
is independent across subcarriers has 0.21."""
RIPPLE_DRAWS = 256
CODEBOOK_DRAWS = 10_000


class PowerControl(Scheme):
    """Coherent, for flat fading: devices cancel their channel's phase, and the server picks their powers.

    Sender k arrives with the gain ``√(p_k/η)·|h_k|``, which should be 1. The plan holds η, and each p_k either as a
    ``power`` or as a ``level``, which is an index into the table ``powers``.
    """

    kind: str = "power-control"
    separable: ClassVar[bool] = True
    csi: ClassVar[Csi] = "transmit"
    policy: Literal["optimal", "plug-in", "exact", "dqn"] = "optimal"
    """`optimal` knows each magnitude exactly; the others know only its cell."""
    csi_bits: int = Field(2, ge=1, le=8)
    """Feedback per device; there are 2^bits cells."""
    power_levels: Levels | None = None
    """The powers that a device can send. Default: none for `plug-in`, else 20 from 0.003 to 1 times `power`, and
    from lower on unequal links."""
    eta_levels: Levels | None = None
    """The server's factors η. Default: none for `plug-in`, else 20 that suit the links."""
    mean: float | None = Field(None, ge=-1e30, le=1e30)
    """What devices take off their values, and the server adds again. Default: the task's stated mean, else 0."""
    std: float | None = Field(None, gt=0, le=1e30)
    """The values' RMS about that mean. Default: as the task states it, else each device reports its own."""
    dqn: Dqn = Dqn()

    @model_validator(mode="after")
    def _distinct_levels(self) -> Self:
        for name, levels in (("power_levels", self.power_levels), ("eta_levels", self.eta_levels)):
            if levels and len(set(levels)) < len(levels):
                raise BadKeyError(name, "a level is given twice; remove one")
        return self

    def check(self, setup: Setup, channel: Channel | None) -> None:
        super().check(setup, channel)
        if self.power_levels and max(self.power_levels) > setup.power:
            raise InputError(
                f"scheme.power_levels: {max(self.power_levels):g} exceeds power, {setup.power:g}; raise that"
            )
        if channel is not None:
            _check_flat(channel, setup)

    def prepare(self, setup: Setup, channel: Channel | None, progress: Progress) -> Tables:
        """The codebook, any levels, and for `dqn` the trained network."""
        if self.policy == "optimal":
            return {}
        channel = channel or Rayleigh(frequency_correlation=1)  # Real radios have no model to learn from.
        # The codebook is that of the channel's law, so one policy serves every seed with the same link powers.
        fixed_seed = setup.model_copy(update={"seed": 0})
        magnitudes = magnitudes_of(channel.open(fixed_seed).sample(CODEBOOK_DRAWS))
        link_powers = channel.open(setup).link_powers.double()
        codebook = Codebook.fit(magnitudes, 2**self.csi_bits)
        tables = codebook.tables() | self._level_tables(link_powers[link_powers > 0], setup.power, channel.noise)
        if self.policy != "dqn":
            return tables
        problem = Problem(codebook, tables["powers"], tables["etas"], link_powers.sqrt(), channel.noise)
        purpose = policy_file.purpose_of(problem, link_powers, self.csi_bits)
        training = partial(train, self.dqn, problem, magnitudes)
        learned = policy_file.load_or_train(self.dqn, purpose, training, progress)
        return tables | learned | {"amplitudes": problem.amplitudes}

    def _level_tables(self, link_powers: Tensor, max_power: float, noise_power: float) -> Tables:
        """The powers and the factors η to choose from: those given, or log-spaced ones that suit the links."""
        needs_levels = self.policy != "plug-in"
        tables = {}
        if self.power_levels:
            tables["powers"] = torch.tensor(sorted(self.power_levels), dtype=torch.float64)
        elif needs_levels:
            least = self._trained_least_power() or least_power(link_powers, max_power, noise_power)
            tables["powers"] = log_spaced(least, max_power)
        if self.eta_levels:
            tables["etas"] = torch.tensor(sorted(self.eta_levels), dtype=torch.float64)
        elif needs_levels:
            tables["etas"] = default_etas(link_powers, max_power, noise_power)
        return tables

    def _trained_least_power(self) -> float | None:
        """A policy in the user's file keeps the power levels that it was trained with."""
        if self.policy != "dqn" or not self.dqn.file:
            return None
        return policy_file.least_power(self.dqn.file)

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, packed_elements(length)

    def bits(self, name: str) -> int:
        if name == "cell":
            return self.csi_bits
        if name == "level":
            levels = len(self.power_levels) if self.power_levels else DEFAULT_LEVELS
            return math.ceil(math.log2(levels))
        if name in ("eta", "mean"):
            return 0  # Only the server needs η, and all know the mean beforehand.
        return SCALAR_BITS

    def _mean(self, prior: Prior | None) -> float:
        """It must be known beforehand: means that the devices reported would hand the server the answer."""
        if self.mean is not None:
            return self.mean
        return prior.mean if prior else 0.0

    def _std(self, prior: Prior | None) -> float | None:
        """The values' RMS about `_mean`, if it is known beforehand."""
        if self.std is not None or prior is None:
            return self.std
        return math.hypot(prior.std, prior.mean - self._mean(prior))

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The channel's magnitude or its cell, and the values' RMS if that is not known beforehand."""
        channel = _own_channel(view)
        magnitude = magnitudes_of(channel)[0] if isinstance(channel, Tensor) else abs(channel)
        if self.policy == "optimal":
            report = {"magnitude": magnitude}
        else:
            codebook = Codebook.from_tables(view.tables)
            report = {"cell": codebook.cells(torch.as_tensor(magnitude / view.link_power**0.5))}
        if self._std(view.prior) is None:
            centred = values - view.weight * self._mean(view.prior)
            report["rms"] = view.senders * (energy_of(centred) / len(values)) ** 0.5
        return report

    def plan(self, view: ServerView) -> Plan:
        choice = self._choose_powers(view)
        powers = _powers(choice, view.tables)
        std = self._std(view.prior)
        if std is None:
            rms_values = view.reported("rms")
        else:
            rms_values = torch.as_tensor(view.weights, dtype=torch.float64) * (len(view.devices) * std)
        return choice | {"mean": self._mean(view.prior), "scale": shared_scale(view, rms_values, powers)}

    def _choose_powers(self, view: ServerView) -> Plan:
        """The policy's part of the plan: ``eta``, and each sender's ``power`` or ``level``."""
        if self.policy == "optimal":
            return _choose_optimal(view)
        cells = view.reported("cell").long()
        link_powers = torch.as_tensor(view.link_powers, dtype=torch.float64)
        if self.policy == "plug-in":
            return _choose_plug_in(view, cells, link_powers)
        if self.policy == "exact":
            return _choose_exact(view, cells, link_powers)
        return _choose_learned(view, cells, link_powers, self._network_cache.of(view.tables))

    @cached_property
    def _network_cache(self) -> NetworkCache:
        return NetworkCache()

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        """The centred values at the planned power, with the channel's phase taken off."""
        plan = view.plan
        power = entry(view.tables["powers"], plan["level"]) if "level" in plan else plan["power"]
        gain = view.senders * power**0.5 * reciprocal(plan["scale"])
        centred = values - view.weight * plan["mean"] if self._mean(view.prior) else values
        channel = _own_channel(view)
        turn = channel.sgn().conj() if isinstance(channel, Tensor) else abs(channel) * reciprocal(channel)
        return paired(centred) * (turn * gain)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        plan = view.plan
        gain = plan["scale"] / (len(view.devices) * plan["eta"] ** 0.5)
        return unpack(grid[0, 0], view.length) * gain + plan["mean"]

    def theory(self, view: ServerView, truth: Truth) -> float | Tensor | None:
        """Given the round's channels and values: misalignment plus noise."""
        if truth.channels is None:
            return None
        plan = view.plan
        amplitudes = (_powers(plan, view.tables) / plan["eta"]).sqrt().float()
        gain_errors = power_of(truth.channels[:, 0]).sqrt() * amplitudes[:, None] - 1
        centred = truth.values
        if plan["mean"]:
            centred = centred - torch.as_tensor(view.weights, dtype=torch.float32)[:, None] * plan["mean"]
        if gain_errors.shape[1] > 1:
            gain_errors = gain_errors.repeat_interleave(2, dim=1)[:, : view.length]  # Two values share an element.
        misalignment = (centred * gain_errors).sum(0)
        noise = truth.model.noise / (2 * plan["eta"]) * (plan["scale"] / len(view.devices)) ** 2
        return energy_of(misalignment) / view.length + noise


def _own_channel(view: DeviceView) -> Tensor | complex:
    """A single gain is much quicker to work with as a Python number."""
    return number(view.channel) if view.channel.numel() == 1 else view.channel


def _powers(plan: Plan, tables: Tables) -> Tensor:
    """Each sender's, ``[senders]``."""
    return tables["powers"][plan["level"]] if "level" in plan else plan["power"]


def _check_flat(channel: Channel, setup: Setup) -> None:
    """A grid channel says by its keys whether it is flat. Any other is sampled."""
    if isinstance(channel, GridChannel):
        if channel.coherence == "symbol" or channel.frequency_correlation < 1:
            raise InputError(
                "channel: power-control needs flat fading that holds for the round; set channel.coherence: round "
                "and channel.frequency_correlation: 1, or use the scheme inversion"
            )
        return
    magnitudes = channel.open(setup).sample(RIPPLE_DRAWS).abs()
    ripple = magnitudes.var(-1, correction=0).mean().item()
    if ripple > MOST_RIPPLE:
        raise InputError(
            f"channel: power-control needs flat fading, and this channel's magnitude varies across the band "
            f"(by {ripple:.2f} of its power; the limit is {MOST_RIPPLE}); narrow the band or use inversion"
        )


def _choose_optimal(view: ServerView) -> Plan:
    powers, eta = policies.optimal(view.reported("magnitude"), view.setup.power, view.noise_power)
    return {"power": powers, "eta": eta}


def _choose_plug_in(view: ServerView, cells: Tensor, link_powers: Tensor) -> Plan:
    """The optimum if each magnitude were its cell's mean, rounded to any levels."""
    tables = view.tables
    magnitudes = tables["means"][cells] * link_powers.sqrt()
    powers, eta = policies.optimal(magnitudes, view.setup.power, view.noise_power)
    if "etas" in tables:
        eta = entry(tables["etas"], (tables["etas"] - eta).abs().argmin())
    if "powers" not in tables:
        return {"power": powers, "eta": eta}
    levels = (powers[:, None] - tables["powers"]).abs().argmin(1)
    return {"level": levels, "eta": eta}


def _choose_exact(view: ServerView, cells: Tensor, link_powers: Tensor) -> Plan:
    tables = view.tables
    means = tables["means"][cells] * link_powers.sqrt()
    squares = tables["squares"][cells] * link_powers
    levels, eta_level = policies.exact(means, squares, tables["powers"], tables["etas"], view.noise_power)
    return {"level": levels, "eta": entry(tables["etas"], eta_level)}


def _choose_learned(view: ServerView, cells: Tensor, link_powers: Tensor, network: QNetwork) -> Plan:
    """The network also sees the level at which each device last sent, which is kept in ``view.state``."""
    last_levels = view.state.get("levels", torch.zeros(view.setup.devices, dtype=torch.int64))
    devices = torch.as_tensor(view.devices)
    state = network.observe(cells, last_levels[devices], link_powers.sqrt())
    levels, eta_level = network.act(state)
    view.state["levels"] = last_levels.scatter(0, devices, levels)
    return {"level": levels, "eta": entry(view.tables["etas"], eta_level)}
