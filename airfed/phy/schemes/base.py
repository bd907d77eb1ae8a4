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
from airfed.phy.channels.base import Channel
from airfed.phy.setup import Prior, Setup, State
from airfed.phy.window import Csi

Report = dict[str, float]
"""The scalars that a device sends to the server before its burst."""

Plan = dict[str, Any]
"""The server's answer. A number goes to all devices; a list holds one number for each sender."""

Tables = dict[str, Tensor]
"""What a scheme works out once, before the first round, such as a codebook."""

SCALAR_BITS = 32
"""What a number costs on the control plane, unless its scheme says otherwise."""


@dataclass(slots=True)
class DeviceView:
    """What a device knows in a round. `Scheme.report` and `Scheme.encode` get the same one.

    Every field is there in both, unless it says otherwise.
    """

    setup: Setup
    """The keys that all nodes share, such as ``power`` and ``ofdm``. The channel's are not among them."""
    round: int
    """The round's number, counted from 1."""
    device: int
    """This device's number, from 0 to ``setup.devices - 1``."""
    senders: int
    """How many devices send in this round, this one included."""
    weight: float
    """Its share of the aggregate; the senders' shares add up to 1. Its values come multiplied by it already."""
    link_power: float
    """Its link's mean power gain, as a ratio and not in dB. It is as calibrated, which may be stale."""
    tables: Tables = field(default_factory=dict)
    """The tensors that `Scheme.prepare` returned, by name. They are the same on all nodes, and only to be read."""
    state: State = field(default_factory=dict)
    """Where the scheme keeps this device's tensors, numbers and lists between rounds. It starts empty, is changed in
    place, and is checkpointed."""
    plan: dict[str, float] = field(default_factory=dict)
    """In `Scheme.encode`: the server's plan, with this device's own number in place of each list. Empty before."""
    prior: Prior | None = None
    """The ``mean`` and ``std`` of a device's values before weighting, if the task states them."""
    _channel: Tensor | None = None
    """Behind `channel`, which makes it an error to read what is not known."""

    @property
    def channel(self) -> Tensor:
        """Its own complex uplink gains, ``[slots or 1, elements or 1]``, which broadcast against its grid.

        They are known only to a scheme with ``csi = "transmit"``. For any other, reading them raises `RunError`.
        """
        if self._channel is None:
            raise RunError('view.channel: a device knows its channel only if the scheme has csi = "transmit"')
        return self._channel

    @channel.setter
    def channel(self, gains: Tensor) -> None:
        self._channel = gains

    def generator(self, purpose: str) -> torch.Generator:
        """Randomness of this device and round. Each call with the same ``purpose`` starts the same draws again."""
        return rng.generator(self.setup.seed, purpose, self.round, self.device)


@dataclass(slots=True)
class ServerView:
    """What the server knows in a round. `Scheme.plan`, `Scheme.precoders` and `Scheme.decode` get the same one.

    Every field is there in all three, unless it says otherwise. Lists have one entry for each sender, in the order of
    `devices`. `Scheme.theory` gets a view of its own, with the round's plan but no `state` or `channel`.
    """

    setup: Setup
    """The keys that all nodes share, such as ``power`` and ``antennas``. The channel's are not among them."""
    round: int
    """The round's number, counted from 1."""
    length: int
    """How many real values each device has, and so the estimate."""
    devices: list[int]
    """The numbers of the devices that send in this round, each from 0 to ``setup.devices - 1``."""
    weights: list[float]
    """Each sender's share of the aggregate. They add up to 1."""
    link_powers: list[float]
    """Each sender's mean power gain, as a ratio and not in dB. They are as calibrated, which may be stale."""
    noise_power: float
    """The complex noise variance per resource element and antenna, from the oracle or from calibration."""
    tables: Tables = field(default_factory=dict)
    """The tensors that `Scheme.prepare` returned, by name. They are the same on all nodes, and only to be read."""
    state: State = field(default_factory=dict)
    """Where the scheme keeps the server's tensors, numbers and lists between rounds. It starts empty, is changed in
    place, and is checkpointed."""
    reports: list[Report] = field(default_factory=list)
    """The named numbers that `Scheme.report` returned on each sender."""
    plan: Plan = field(default_factory=dict)
    """What `Scheme.plan` returned, with Python's numbers and lists in place of any arrays. Empty until then."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Where `Scheme.decode` puts a number for each of `Scheme.columns`. It starts each round empty."""
    events: dict[str, str] = field(default_factory=dict)
    """Where `Scheme.decode` puts what went wrong, as a name with a detail. Each is shown, and kept in ``events.csv``.
    It starts each round empty."""
    prior: Prior | None = None
    """The ``mean`` and ``std`` of a device's values before weighting, if the task states them."""
    _channel: Tensor | None = None
    """Behind `channel`, which makes it an error to read what is not known."""

    @property
    def channel(self) -> Tensor:
        """The complex uplink gains, from the oracle or from pilots. They include any `Scheme.precoders`.

        With ``csi = "sum"`` they are the senders' sum, ``[antennas, slots, elements]`` like the grid. With ``"each"``
        they are ``[senders, antennas, slots, elements]``. They are known only in `Scheme.decode`; anywhere else, or
        with any other ``csi``, reading them raises `RunError`.
        """
        if self._channel is None:
            raise RunError(
                'view.channel: the server knows the channel only in decode, and if the scheme has csi = "sum" or "each"'
            )
        return self._channel

    @channel.setter
    def channel(self, gains: Tensor) -> None:
        self._channel = gains

    def generator(self, purpose: str) -> torch.Generator:
        """Randomness of this round. Each call with the same ``purpose`` starts the same draws again."""
        return rng.generator(self.setup.seed, purpose, self.round)


@dataclass(slots=True)
class Truth:
    """What no node knows, for a closed form. Only `Scheme.theory` gets it, after a round over an emulated channel.

    The senders are in the order of `ServerView.devices`.
    """

    values: Tensor
    """The senders' weighted real values, ``[senders, length]``. Their sum is what the scheme estimates."""
    link_powers: list[float]
    """Each sender's true mean power gain in this round, as a ratio; NaN if it cannot be told from its fading."""
    model: Channel
    """The scenario's channel with its keys. Its ``noise`` is the true noise power."""
    channels: Tensor | None
    """The senders' true complex gains, ``[senders, slots or 1, elements or 1]``. They are there only if the scheme has
    ``csi = "transmit"`` and the scenario has ``csi: oracle``."""
    slot_symbols: int
    """How many OFDM symbols one slot of the grid took, pilots included."""


class Scheme(Component):
    """A way to get the sum of the devices' weighted vectors to the server.

    A round runs `report` on each device, `plan` on the server, `encode` on each device and `decode` on the server.
    Only the last two must be written. Parameters are pydantic fields; state between rounds goes in ``view.state``.
    """

    family: ClassVar[str] = "scheme"
    """The scenario's key that chooses one."""
    default_kind: ClassVar[str] = "reed"
    """The scheme of a scenario that names none."""

    csi: ClassVar[Csi] = "none"
    """The fast fading that it must know, which arrives as ``view.channel``: ``"sum"`` or ``"each"`` at the server, or
    ``"transmit"`` at the devices. Make it a property if it depends on the scheme's keys."""
    over_the_air: ClassVar[bool] = True
    """If false, `decode` gets the grids' exact sum at one antenna, and no airtime is spent."""
    signs: ClassVar[bool] = False
    """Whether `decode` returns only the sum's signs."""
    turns: ClassVar[bool] = False
    """Whether devices send one after another. The server's grid then has each sender's slots in turn."""
    columns: ClassVar[tuple[str, ...]] = ()
    """Extra columns of ``metrics.csv``, which `decode` fills through ``view.metrics``."""

    def check(self, setup: Setup, channel: Channel | None) -> None:
        """Raise `InputError` if the scenario does not suit the scheme. There is no channel model on real radios."""
        if self.csi == "transmit" and setup.antennas > 1:
            raise InputError(
                f"antennas: {self.kind} aligns the devices at one antenna, not {setup.antennas}; set it to 1"
            )

    def prepare(self, setup: Setup, channel: Channel | None, progress: Progress) -> Tables:
        """Work out, before the first round, the named tensors that all nodes get as ``view.tables``.

        Args:
            setup: The keys that all nodes share.
            channel: The channel model; none on real radios.
            progress: Shows how far long work has come, when called with a label, the steps done and their total.
        """
        return {}

    def preload(self) -> None:
        """Import what is slow to import. Local nodes are forked after this, and so share it."""

    def shape(self, setup: Setup, length: int) -> tuple[int, int] | None:
        """The slots and elements of a device's grid. If not stated, they are found by encoding a trial vector."""
        return None

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """The named numbers that a device tells the server first. By default the ``rms`` of its weighted values."""
        return {"rms": math.sqrt(energy_of(values) / len(values))}

    def plan(self, view: ServerView) -> Plan:
        """The server's answer to ``view.reports``. A number goes to all senders, and a list has one for each.

        By default it is the one ``scale`` by which all can divide their values to have an RMS of at most 1.
        """
        largest_rms = max(report["rms"] for report in view.reports)
        return {"scale": largest_rms or 1.0}

    def precoders(self, view: ServerView) -> Tensor | None:
        """Factors that the senders put on payload and pilots alike, so that the server's CSI includes them.

        They are complex ``[senders, subcarriers or 1]``, with one magnitude in (0, 1] for each sender. They cost no
        bits, so they must follow from what a device knows: the plan, its link's power and the seed.
        """
        return None

    def bits(self, name: str) -> int:
        """What one number of that name in a report or plan costs on the control plane; 32 by default."""
        return SCALAR_BITS

    @abstractmethod
    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        """Turn the weighted ``[length]`` values into a complex ``[slots, elements]`` or ``[elements]`` grid."""

    @abstractmethod
    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        """Estimate the real ``[length]`` sum from the received ``[antennas, slots, elements]`` grid."""

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        """The expected squared error per real value, where a closed form applies. It gives ``theory_mse``."""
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
    """The slots and elements that one device on a unit link makes of a vector of ones."""
    values = torch.ones(length)
    device = DeviceView(setup, round=1, device=0, senders=1, weight=1.0, link_power=1.0, tables=tables, prior=prior)
    if scheme.csi == "transmit":
        device.channel = torch.ones(1, 1, dtype=torch.complex64)
    server = ServerView(
        setup,
        round=1,
        length=length,
        devices=[0],
        weights=[1.0],
        link_powers=[1.0],
        noise_power=1.0,
        tables=tables,
        reports=[plain(scheme.report(values, device))],
        prior=prior,
    )
    device.plan = own_part(plain(scheme.plan(server)), sender=0)
    slots, elements = torch.atleast_2d(scheme.encode(values, device)).shape
    return slots, elements


def packed_elements(length: int) -> int:
    """How many complex elements `pack` makes of ``length`` real values."""
    return (length + 1) // 2


def plain(scalars: dict[str, Any]) -> dict[str, Any]:
    """A report or plan with Python's numbers and lists in place of any arrays."""
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in scalars.items()}


def own_part(plan: Plan, sender: int) -> dict[str, float]:
    """What one sender is told of a plan."""
    return {name: float(value[sender] if isinstance(value, list) else value) for name, value in plan.items()}
