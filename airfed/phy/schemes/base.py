"""The interface of a scheme, and what each side knows in a round."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, get_args

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.components import Component
from airfed.core.errors import InputError, RunError, suggest
from airfed.core.progress import Progress
from airfed.phy.arrays import energy_of
from airfed.phy.channels import Channel
from airfed.phy.setup import Prior, Setup, State
from airfed.phy.window import Csi

Report = dict[str, float]
"""The scalars that a device sends to the server before its burst."""

Plan = dict[str, Any]
"""The server's answer. A number goes to all devices; a list holds one number for each sender."""

Tables = dict[str, Tensor]
"""What a scheme works out once, before the first round, such as a codebook."""


@dataclass(slots=True)
class DeviceView:
    """What a device knows in a round."""

    setup: Setup
    round: int
    device: int
    senders: int
    weight: float
    """Its share of the aggregate. The values that it is given are already multiplied by it."""
    link_power: float
    """As calibrated, which may be stale."""
    tables: Tables = field(default_factory=dict)
    state: State = field(default_factory=dict)
    plan: dict[str, float] = field(default_factory=dict)
    prior: Prior | None = None
    _channel: Tensor | None = None

    @property
    def channel(self) -> Tensor:
        """With ``csi = "transmit"``: its own gains, which broadcast against its grid."""
        if self._channel is None:
            raise RunError('view.channel: a device knows its channel only if the scheme has csi = "transmit"')
        return self._channel

    @channel.setter
    def channel(self, gains: Tensor) -> None:
        self._channel = gains

    def generator(self, purpose: str) -> torch.Generator:
        """Randomness of this device and round."""
        return rng.generator(self.setup.seed, purpose, self.round, self.device)


@dataclass(slots=True)
class ServerView:
    """What the server knows in a round. Lists have one entry for each sender."""

    setup: Setup
    round: int
    length: int
    devices: list[int]
    weights: list[float]
    link_powers: list[float]
    noise_power: float
    tables: Tables = field(default_factory=dict)
    state: State = field(default_factory=dict)
    reports: list[Report] = field(default_factory=list)
    plan: Plan = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    """Where `decode` puts the columns that the scheme declares."""
    events: dict[str, str] = field(default_factory=dict)
    """Where `decode` puts what went wrong, with a detail. Each is shown, and kept in ``events.csv``."""
    prior: Prior | None = None
    _channel: Tensor | None = None

    @property
    def channel(self) -> Tensor:
        """In `decode`: shaped like the grid for ``csi = "sum"``, and with the senders in front for ``"each"``."""
        if self._channel is None:
            raise RunError(
                'view.channel: the server knows the channel only in decode, and if the scheme has csi = "sum" or "each"'
            )
        return self._channel

    @channel.setter
    def channel(self, gains: Tensor) -> None:
        self._channel = gains

    def generator(self, purpose: str) -> torch.Generator:
        """Randomness of this round."""
        return rng.generator(self.setup.seed, purpose, self.round)


@dataclass(slots=True)
class Truth:
    """What no node knows, for a closed form."""

    values: Tensor
    """The weighted values, ``[senders, length]``."""
    link_powers: list[float]
    model: Channel
    channels: Tensor | None
    """With ``csi = "transmit"``: the senders' gains, ``[senders, slots or 1, elements or 1]``."""
    slot_symbols: int


class Scheme(Component):
    """A way to get the sum of the devices' weighted vectors to the server.

    A round runs `report` on each device, `plan` on the server, `encode` on each device and `decode` on the server.
    Only the last two must be written. Parameters are pydantic fields; state between rounds goes in ``view.state``.
    """

    family: ClassVar[str] = "scheme"
    default_kind: ClassVar[str] = "reed"

    csi: ClassVar[Csi] = "none"
    """The fast fading that it must know. Make it a property if it depends on the scheme's keys."""
    over_the_air: ClassVar[bool] = True
    """If false, `decode` gets the grids' exact sum at one antenna, and no airtime is spent."""
    signs: ClassVar[bool] = False
    """Whether `decode` returns only the sum's signs."""
    turns: ClassVar[bool] = False
    """Whether devices send one after another. The server's grid then has each sender's slots in turn."""
    columns: ClassVar[tuple[str, ...]] = ()
    """Extra columns of ``metrics.csv``."""

    def check(self, setup: Setup, channel: Channel | None) -> None:
        """Raise `InputError` if the scenario does not suit the scheme. There is no channel model on real radios."""
        if self.csi == "transmit" and setup.antennas > 1:
            raise InputError(
                f"antennas: {self.kind} aligns the devices at one antenna, not {setup.antennas}; set it to 1"
            )

    def prepare(self, setup: Setup, channel: Channel | None, progress: Progress) -> Tables:
        """Work out the tables that all nodes share."""
        return {}

    def preload(self) -> None:
        """Import what is slow to import. Local nodes are forked after this, and so share it."""

    def shape(self, setup: Setup, length: int) -> tuple[int, int] | None:
        """The slots and elements of a device's grid. If not stated, they are found by encoding a trial vector."""
        return None

    def report(self, values: Tensor, view: DeviceView) -> Report:
        return {"rms": math.sqrt(energy_of(values) / len(values))}

    def plan(self, view: ServerView) -> Plan:
        """By default the one ``scale`` by which all can divide their values to have an RMS of at most 1."""
        return {"scale": max(report["rms"] for report in view.reports) or 1.0}

    def precoders(self, view: ServerView) -> Tensor | None:
        """Factors that the senders put on payload and pilots alike, so that the server's CSI includes them.

        They are complex ``[senders, subcarriers or 1]``, with one magnitude in (0, 1] for each sender. They cost no
        bits, so they must follow from what a device knows: the plan, its link's power and the seed.
        """
        return None

    def bits(self, name: str) -> int:
        """What an entry of a report or plan costs on the control plane."""
        return 32

    @abstractmethod
    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        """Turn the weighted ``[length]`` values into a complex ``[slots, elements]`` or ``[elements]`` grid."""

    @abstractmethod
    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        """Estimate the ``[length]`` sum from the received ``[antennas, slots, elements]`` grid."""

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        """The expected squared error per real value, where a closed form applies."""
        return None

    def migrate(self, view: ServerView) -> None:
        """Restate a round from a recording of format 1, so that `decode` reads it as it was sent."""


def check_declarations(scheme: Scheme) -> None:
    """Refuse a scheme whose class says something that could not take effect."""
    if scheme.csi not in get_args(Csi):
        raise InputError(f"scheme: {scheme.kind} has csi = {scheme.csi!r}; {suggest(str(scheme.csi), get_args(Csi))}")
    if scheme.csi != "none" and not scheme.over_the_air:
        raise InputError(f'scheme: {scheme.kind} is not over the air, so it has no channel; give it csi = "none"')
    if isinstance(scheme.columns, str):
        raise InputError(f'scheme: the columns of {scheme.kind} must be a tuple, as in ("{scheme.columns}",)')


def trial_shape(scheme: Scheme, setup: Setup, length: int, tables: Tables, prior: Prior | None) -> tuple[int, int]:
    values = torch.ones(length)
    device = DeviceView(setup, 1, 0, 1, 1.0, 1.0, tables, prior=prior)
    if scheme.csi == "transmit":
        device.channel = torch.ones(1, 1, dtype=torch.complex64)
    report = plain(scheme.report(values, device))
    server = ServerView(setup, 1, length, [0], [1.0], [1.0], 1.0, tables, reports=[report], prior=prior)
    plan = plain(scheme.plan(server))
    device.plan = own_part(plan, 0)
    slots, elements = torch.atleast_2d(scheme.encode(values, device)).shape
    return slots, elements


def plain(scalars: dict[str, Any]) -> dict[str, Any]:
    """A report or plan with Python's numbers and lists in place of any arrays."""
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in scalars.items()}


def own_part(plan: Plan, sender: int) -> dict[str, float]:
    """What one sender is told of a plan."""
    return {name: float(value[sender] if isinstance(value, list) else value) for name, value in plan.items()}
