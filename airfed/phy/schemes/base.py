"""The interface of a scheme."""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import torch
from torch import Tensor

from airfed.core.components import Component
from airfed.core.errors import InputError, suggest
from airfed.core.progress import Progress
from airfed.phy.arrays import energy_of
from airfed.phy.channels.base import Channel
from airfed.phy.schemes.views import DeviceView, Plan, Report, ServerView, Tables, Truth
from airfed.phy.setup import Prior, Setup
from airfed.phy.window import Csi

SCALAR_BITS = 32
"""What a number costs on the control plane, unless its scheme says otherwise."""


class Scheme(Component):
    """A way to get the sum of the devices' weighted vectors to the server.

    A round runs `report` on each device, `plan` on the server, `encode` on each device and `decode` on the server.
    Only the last two must be written. Parameters are pydantic fields; state between rounds goes in ``view.state``.
    """

    family: ClassVar[str] = "scheme"
    """The scenario's key that chooses one."""
    default_kind: ClassVar[str] = "reed"
    """The scheme of a scenario that names none."""

    if TYPE_CHECKING:  # So that a subclass may give it as an attribute or as a property.

        @property
        def csi(self) -> Csi:
            """The fast fading that it must know, as ``view.channel``: ``"sum"`` or ``"each"`` at the server,
            ``"transmit"`` at the devices, or by default ``"none"``. It may be a plain attribute or a property."""

    else:
        csi: ClassVar[Csi] = "none"

    over_the_air: ClassVar[bool] = True
    """If false, `decode` gets the grids' exact sum at one antenna, and no airtime is spent."""
    signs: ClassVar[bool] = False
    """Whether `decode` returns only the sum's signs."""
    turns: ClassVar[bool] = False
    """Whether devices send one after another. The server's grid then has each sender's slots in turn."""
    columns: ClassVar[tuple[str, ...]] = ()
    """Extra columns of ``metrics.csv``, which `decode` fills through ``view.metrics``."""
    separable: ClassVar[bool] = False
    """Whether any part of the vector may be aggregated by itself. With estimated CSI a long one is then cut into
    segments, each with fresh CSI and its own calls from `report` to `decode`, and their ``view.metrics`` are added up.
    A subclass does not inherit it, since it may keep state for each value."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        cls.separable = vars(cls).get("separable", False)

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
    slots, elements = torch.atleast_2d(torch.as_tensor(scheme.encode(values, device))).shape
    return slots, elements


def plain(scalars: dict[str, Any]) -> dict[str, Any]:
    """A report or plan with Python's numbers and lists in place of any arrays."""
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in scalars.items()}


def own_part(plan: Plan, sender: int) -> dict[str, float]:
    """What one sender is told of a plan."""
    return {name: float(value[sender] if isinstance(value, list) else value) for name, value in plan.items()}
