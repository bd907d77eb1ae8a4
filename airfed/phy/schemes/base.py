"""The interface of a scheme."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from airfed.core.components import Component
from airfed.core.errors import InputError
from airfed.core.progress import Progress
from airfed.phy.arrays import rms_of
from airfed.phy.channels.base import Channel
from airfed.phy.schemes.messages import NextExchange, Plan, Report
from airfed.phy.schemes.views import DeviceView, ServerView, Tables, Truth
from airfed.phy.setup import Setup
from airfed.phy.window import Csi

SCALAR_BITS = 32
"""What a real number costs on the control plane, unless its scheme says otherwise."""


class Scheme(Component):
    """A way to get the sum of the devices' weighted vectors to the server.

    An exchange runs `report` on each device, `select_senders` and `plan` on the server, `encode` on each device and
    `decode` on the server. Only the last two must be written. A round is one exchange, unless `decode` asks for more.
    Parameters are pydantic fields; state between rounds goes in ``view.state``.
    """

    family: ClassVar[str] = "scheme"
    """The scenario's key that chooses one."""
    default_kind: ClassVar[str] = "reed"
    """The scheme of a scenario that names none."""

    if TYPE_CHECKING:  # So that a subclass may give it as an attribute or as a property.

        @property
        def needs_covariance(self) -> bool:
            """Whether the server must know ``view.covariance``; by default not. It may be an attribute too."""

        @property
        def csi(self) -> Csi:
            """The fast fading that it must know, as ``view.channel``: ``"sounded"`` at the server before it plans,
            ``"sum"`` or ``"each"`` there once the payload has come, ``"transmit"`` at the devices, or by default
            ``"none"``. It may be a plain attribute or a property."""

    else:
        needs_covariance: ClassVar[bool] = False
        csi: ClassVar[Csi] = "none"

    over_the_air: ClassVar[bool] = True
    """If false, `decode` gets the grids' exact sum at one antenna, and no airtime is spent."""
    signs: ClassVar[bool] = False
    """Whether `decode` returns only the sum's signs."""
    turns: ClassVar[bool] = False
    """Whether devices send one after another. The server's grid then has each sender's slots in turn, with zeros
    where nothing was sent."""
    columns: ClassVar[tuple[str, ...]] = ()
    """Extra columns of ``metrics.csv``, which `decode` fills through ``view.metrics``."""
    separable: ClassVar[bool] = False
    """Whether any part of the vector may be aggregated by itself. With estimated CSI a long one is then cut into
    segments, each with fresh CSI and its own calls from `report` to `decode`, and their ``view.metrics`` are added up.
    A subclass does not inherit it, since it may keep state for each value outside ``view.memory``."""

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
        """The numbers and tensors that a device tells the server first. By default its weighted values' ``rms``."""
        return {"rms": rms_of(values)}

    def select_senders(self, view: ServerView) -> Tensor | Sequence[bool] | None:
        """Whether each sender may send, ``[senders]``; by default all may. It costs a bit for each.

        `decode` then estimates the sum over those that were selected, and airfed divides it by their total weight.
        """
        return None

    def plan(self, view: ServerView) -> Plan:
        """The server's answer to ``view.reports``. A number goes to all senders; a list or tensor has a row for each.

        By default it is the one ``scale`` by which all that send can divide their values to have an RMS of at most 1.
        """
        largest_rms = view.of_selected(view.reported("rms")).amax()
        return {"scale": torch.where(largest_rms > 0, largest_rms, 1)}

    def burst_elements(self, view: ServerView) -> int | Sequence[int] | None:
        """The elements in each slot of this exchange's grid, if the plan decides them; by default as `shape` says.

        With `turns` there may be a number for each sender, and 0 for one that has nothing to send this time. They cost
        no bits, so they must follow from the plan. They cannot follow from CSI that was given for another shape.
        """
        return None

    def precoders(self, view: ServerView) -> Tensor | None:
        """Factors that the senders put on payload and pilots alike, so that the server's CSI includes them.

        They are complex ``[senders, subcarriers or 1]``, with one magnitude in (0, 1] for each sender. They cost no
        bits, so they must follow from what a device knows: the plan, its link's power and the seed.
        """
        return None

    def bits(self, name: str) -> int:
        """What one real number of that name costs in a report, plan or broadcast; 32 by default. A complex is two."""
        return SCALAR_BITS

    @abstractmethod
    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        """Turn the weighted ``[length]`` values into a complex ``[slots, elements]`` or ``[elements]`` grid."""

    @abstractmethod
    def decode(self, grid: Tensor, view: ServerView) -> Tensor | NextExchange:
        """Estimate the real ``[length]`` sum from the received ``[antennas, slots, elements]`` grid, or go on."""

    def theory(self, view: ServerView, truth: Truth) -> float | Tensor | None:
        """The expected squared error per real value, where a closed form applies. It gives ``theory_mse``."""
        return None

    def migrate(self, view: ServerView) -> None:
        """Restate a round from a recording of format 1, so that `decode` reads it as it was sent."""
