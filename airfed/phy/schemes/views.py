"""What each side knows in a round, and what a closed form may know besides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import NotBatchedError
from airfed.core.errors import RunError
from airfed.phy.channels.base import Channel
from airfed.phy.schemes.messages import Plan, Report, StackedReports, stacked
from airfed.phy.setup import Prior, Setup, State

Tables = dict[str, Tensor]
"""What a scheme works out once, before the first round, such as a codebook."""


class _BatchGenerator(torch.Generator):
    def initial_seed(self) -> int:
        raise TypeError("a batch has one seed, so another library would give all its members the same draws")


def _generator(view: "DeviceView | ServerView", purpose: str, *device: int) -> torch.Generator:
    if view.segment:
        purpose += f", segment {view.segment}"
    if view.exchange:
        purpose += f", exchange {view.exchange}"
    seed = rng.key(view.setup.seed, purpose, view.round, *view._trials, *device)
    return (_BatchGenerator() if view._in_batch else torch.Generator()).manual_seed(seed)


def _known_blocks(blocks: Tensor | None) -> Tensor:
    if blocks is None:
        raise RunError('view.blocks: they come with the channels of a scheme that has csi = "sounded"')
    return blocks


@dataclass(slots=True)
class DeviceView:
    """What a device knows in an exchange. `Scheme.report` and `Scheme.encode` get the same one.

    Every field is there in both, unless it says otherwise.
    """

    setup: Setup
    """The keys that all nodes share, such as ``power`` and ``ofdm``. The channel's are not among them."""
    round: int
    """The round's number, counted from 1."""
    device: int
    """This device's number, from 0 to ``setup.devices - 1``."""
    senders: int
    """How many devices take part in this round, this one included, before the server selects any."""
    weight: float
    """Its share of the aggregate; the senders' shares add up to 1. Its values come multiplied by it already."""
    link_power: float
    """Its link's mean power gain, as a ratio and not in dB. It is as calibrated, which may be stale."""
    tables: Tables = field(default_factory=dict)
    """The tensors that `Scheme.prepare` returned, by name. They are the same on all nodes, and only to be read."""
    state: State = field(default_factory=dict)
    """Where the scheme keeps this device's tensors, numbers and lists between rounds. It starts empty, is changed in
    place, and is checkpointed."""
    plan: Plan = field(default_factory=dict)
    """In `Scheme.encode`: the server's plan, with this device's own entry in place of each list. Empty before."""
    prior: Prior | None = None
    """The ``mean`` and ``std`` of a device's values before weighting, if the task states them."""
    segment: int = 0
    """Counts the segments of a round from 0. Only a `Scheme.separable` one has more than one."""
    length: int = 0
    """How many real values it has in this segment."""
    exchange: int = 0
    """Counts the exchanges of a segment from 0. There is another whenever `Scheme.decode` returns `NextExchange`."""
    broadcast: dict[str, Any] = field(default_factory=dict)
    """What the server broadcast after the exchange before. It is empty in the first."""
    scratch: dict[str, Any] = field(default_factory=dict)
    """Where the scheme keeps anything from one call to the next, until the segment's last exchange. It starts empty."""
    _channel: Tensor | None = None
    """Behind `channel`, which makes it an error to read what is not known."""
    _blocks: Tensor | None = None
    _trials: tuple[int, ...] = ()
    """Tells its trials' random streams from those of others."""
    _stream: int | None = None
    """Does so for its devices on symbols, where there may be several, or others in each trial."""
    _in_batch: bool = False
    _together: bool = False
    """Whether it stands for several devices."""
    _values: Tensor | None = None
    """On symbols, so that a new memory is in the same batch and a scheme can add to it in place."""
    _committed_memory: Tensor | None = None
    _memory: Tensor | None = None
    """None until the scheme touches it."""

    @property
    def memory(self) -> Tensor:
        """This device's error memory: ``[length]`` real values, one for each of its values, that start as zeros.

        Assign to it or change it in place. A change is kept for later rounds only if the device was selected and the
        round's estimate was used. It is checkpointed, and follows its values into any segment.
        """
        if self._memory is None:
            committed = self._committed_memory
            zeros = torch.zeros if self._values is None else self._values.new_zeros
            self._memory = zeros(self.length) if committed is None else committed.clone()
        return self._memory

    @memory.setter
    def memory(self, errors: Tensor) -> None:
        if errors.shape != (self.length,) or errors.is_complex():
            raise RunError(
                f"view.memory holds {self.length} real values, not {errors.dtype} of shape {list(errors.shape)}; "
                "keep anything else in view.state"
            )
        self._memory = errors.float()

    @property
    def blocks(self) -> Tensor:
        """With ``csi = "sounded"``: the block of the server's ``view.channel`` that each element lies in.

        It is ``[slots or 1, elements or 1]``, so ``factors[view.blocks]`` broadcasts against the grid.
        """
        return _known_blocks(self._blocks)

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
        """Randomness that only this device has, new in each round and exchange. One ``purpose`` gives one stream."""
        return _generator(self, purpose, self.device if self._stream is None else self._stream)

    def shared_generator(self, purpose: str) -> torch.Generator:
        """Like `generator`, but every device and the server get the same draws for the same ``purpose``."""
        if self._together:
            raise NotBatchedError("devices that are run together would each get other draws")
        return _generator(self, f"shared {purpose}")


@dataclass(slots=True)
class ServerView:
    """What the server knows in an exchange. Its methods of the scheme all get the same one.

    Every field is there in all of them, unless it says otherwise. Lists have one entry for each sender, in the order of
    `devices`. `Scheme.theory` gets a view of its own, that of the last exchange, without `state` and `scratch`.
    """

    setup: Setup
    """The keys that all nodes share, such as ``power`` and ``antennas``. The channel's are not among them."""
    round: int
    """The round's number, counted from 1."""
    length: int
    """How many real values each device has in this segment, and so the estimate."""
    devices: list[int]
    """The numbers of the senders, each from 0 to ``setup.devices - 1``. They include those that are not `selected`."""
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
    reports: Sequence[Report] = field(default_factory=list)
    """What `Scheme.report` returned on each sender. `reported` gives one name's entries as a tensor."""
    plan: Plan = field(default_factory=dict)
    """What `Scheme.plan` returned, without any `ToAll` and `Private` around its entries. Empty until then."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Where `Scheme.decode` puts a number for each of `Scheme.columns`. It starts each exchange empty, and they
    are added up."""
    events: dict[str, str] = field(default_factory=dict)
    """Where `Scheme.decode` puts what went wrong, as a name with a detail. Each is shown, and kept in ``events.csv``.
    It starts each exchange empty."""
    prior: Prior | None = None
    """The ``mean`` and ``std`` of a device's values before weighting, if the task states them."""
    segment: int = 0
    """Counts the segments of a round from 0. Only a `Scheme.separable` one has more than one."""
    exchange: int = 0
    """Counts the exchanges of a segment from 0. There is another whenever `Scheme.decode` returns `NextExchange`."""
    broadcast: dict[str, Any] = field(default_factory=dict)
    """What the server broadcast after the exchange before. It is empty in the first."""
    scratch: dict[str, Any] = field(default_factory=dict)
    """Where the scheme keeps anything from one call to the next, until the segment's last exchange. It starts empty."""
    _channel: Tensor | None = None
    """Behind `channel`, which makes it an error to read what is not known."""
    _blocks: Tensor | None = None
    _channel_errors: Tensor | None = None
    _covariance: Tensor | None = None
    _selected: Tensor | None = None
    _in_batch: bool = False
    _trials: tuple[int, ...] = ()

    @property
    def selected(self) -> Tensor:
        """Whether each sender may send, ``[senders]``. All may, until `Scheme.select_senders` has said otherwise."""
        return torch.ones(len(self.devices), dtype=torch.bool) if self._selected is None else self._selected

    @property
    def channel(self) -> Tensor:
        """The complex uplink gains, from the oracle or from pilots.

        With ``csi = "sounded"`` they are ``[senders, antennas, blocks]``, and known before anything is planned. With
        ``"sum"`` they are the senders' sum, ``[antennas, slots, elements]`` like the grid, and with ``"each"`` they are
        ``[senders, antennas, slots, elements]``; those two come with the payload, so they include any
        `Scheme.precoders` and are known only in `Scheme.decode`. Reading what is not known raises `RunError`.
        """
        if self._channel is None:
            raise RunError(
                'view.channel: the server knows the channel only in decode, and if the scheme has csi = "sum" or '
                '"each"; to know it before the plan, give the scheme csi = "sounded"'
            )
        return self._channel

    @channel.setter
    def channel(self, gains: Tensor) -> None:
        self._channel = gains

    @property
    def blocks(self) -> Tensor:
        """With ``csi = "sounded"``: the block of `channel` that each element lies in, ``[slots or 1, elements or 1]``.

        A block is a set of elements with one gain: all on a flat channel, a subcarrier's on one that holds still, and
        otherwise a single element. So ``view.channel[:, :, view.blocks]`` broadcasts against the grid.
        """
        return _known_blocks(self._blocks)

    @property
    def channel_errors(self) -> Tensor:
        """With ``csi = "sounded"``: the variance that the pilots' noise leaves in each sender's gains, ``[senders]``.

        It is zero for the oracle's. How far a channel moves between pilots and payload is not in it.
        """
        if self._channel_errors is None:
            return torch.zeros(len(self.devices), dtype=torch.float64)
        return self._channel_errors

    @property
    def covariance(self) -> Tensor:
        """With `Scheme.needs_covariance`: that of noise and interference on an element, ``[antennas, antennas]``.

        The oracle's is the mean over the round. Otherwise it is measured in a silence before each exchange.
        """
        if self._covariance is None:
            raise RunError("view.covariance: the server measures it only for a scheme with needs_covariance = True")
        return self._covariance

    def reported(self, name: str) -> Tensor:
        """What all senders reported under one name, ``[senders, ...]``. Numbers come in double precision."""
        if name not in self.reports[0]:
            raise RunError(
                f"the senders have not reported {name!r}; the default plan needs the rms of the default report, "
                "so a scheme that has its own report needs its own plan"
            )
        if isinstance(self.reports, StackedReports):
            return self.reports.columns[name]
        entries = [report[name] for report in self.reports]
        if isinstance(entries[0], Tensor) and len({getattr(entry, "shape", ()) for entry in entries}) > 1:
            raise RunError(f"the senders' {name!r} differ in shape; read them one by one from view.reports")
        return stacked(entries)

    def of_selected(self, numbers: Tensor) -> Tensor:
        """The ``[senders]`` numbers, with zeros for the senders that are not `selected`."""
        return numbers if self._selected is None else numbers * self._selected

    def generator(self, purpose: str) -> torch.Generator:
        """Randomness that only the server has, new in each round and exchange. One ``purpose`` gives one stream."""
        return _generator(self, purpose)

    def shared_generator(self, purpose: str) -> torch.Generator:
        """Like `generator`, but every device and the server get the same draws for the same ``purpose``."""
        return _generator(self, f"shared {purpose}")


@dataclass(slots=True)
class Truth:
    """What no node knows, for a closed form. Only `Scheme.theory` gets it, after a round over an emulated channel.

    The senders are in the order of `ServerView.devices`.
    """

    values: Tensor
    """The senders' weighted real values, ``[senders, length]``. Their sum is what the scheme estimates, so those of a
    sender that was not selected are zeros."""
    link_powers: list[float]
    """Each sender's true mean power gain in this round, as a ratio; NaN if it cannot be told from its fading."""
    model: Channel
    """The scenario's channel with its keys. Its ``noise`` is the true noise power."""
    channels: Tensor | None
    """The senders' true complex gains, if the scenario has ``csi: oracle``. With ``csi = "transmit"`` they are
    ``[senders, slots or 1, elements or 1]``, with ``"sounded"`` ``[senders, antennas, blocks]``, and otherwise none."""
    slot_symbols: int
    """How many OFDM symbols one slot of the grid took, pilots included."""
    _memory: Tensor | None = None

    @property
    def memory(self) -> Tensor:
        """The senders' ``view.memory`` as this round found it, ``[senders, length]``; zeros where not selected."""
        return torch.zeros_like(self.values) if self._memory is None else self._memory
