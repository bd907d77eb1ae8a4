"""What each side knows in a round, and what a closed form may know besides."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.errors import RunError
from airfed.phy.channels.base import Channel
from airfed.phy.setup import Prior, Setup, State

Report = dict[str, float]
"""The scalars that a device sends to the server before its burst."""

Plan = dict[str, Any]
"""The server's answer. A number goes to all devices; a list holds one number for each sender."""

Tables = dict[str, Tensor]
"""What a scheme works out once, before the first round, such as a codebook."""


def _in_segment(purpose: str, segment: int) -> str:
    return f"{purpose}, segment {segment}" if segment else purpose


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
    segment: int = 0
    """Counts the segments of a round from 0. Only a `Scheme.separable` one has more than one."""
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
        """Randomness of this device, round and segment. Each call with one ``purpose`` starts the same draws again."""
        return rng.generator(self.setup.seed, _in_segment(purpose, self.segment), self.round, self.device)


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
    """How many real values each device has in this segment, and so the estimate."""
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
    """Where `Scheme.decode` puts a number for each of `Scheme.columns`. It starts each segment empty."""
    events: dict[str, str] = field(default_factory=dict)
    """Where `Scheme.decode` puts what went wrong, as a name with a detail. Each is shown, and kept in ``events.csv``.
    It starts each segment empty."""
    prior: Prior | None = None
    """The ``mean`` and ``std`` of a device's values before weighting, if the task states them."""
    segment: int = 0
    """Counts the segments of a round from 0. Only a `Scheme.separable` one has more than one."""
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
        """Randomness of this round and segment. Each call with the same ``purpose`` starts the same draws again."""
        return rng.generator(self.setup.seed, _in_segment(purpose, self.segment), self.round)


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
