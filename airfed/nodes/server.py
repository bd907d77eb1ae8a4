"""The parameter server: it plans the uplink, decodes the sum and applies it."""

import copy
import math

import msgspec
import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.config import StationConfig, remote
from airfed.nodes.radios.base import Radio, Status
from airfed.nodes.receiver import Receiver, decoded
from airfed.phy import sync
from airfed.phy.arrays import is_finite, power_of
from airfed.phy.estimation import Sounding
from airfed.phy.frame import Window
from airfed.phy.schemes.base import Plan, Report, ServerView, Tables, plain
from airfed.phy.setup import State


class Senders(msgspec.Struct):
    """A round's senders, as the control plane tells the server."""

    round: int
    devices: list[int]
    weights: list[float]
    link_powers: list[float]
    noise_power: float
    reports: list[Report]


class Planned(msgspec.Struct, array_like=True):
    plan: Plan
    precoders: Tensor | None


class Received(msgspec.Struct, array_like=True):
    status: Status
    sounding: Sounding | None = None


class Aggregated(msgspec.Struct, array_like=True):
    estimate: Tensor | None
    metrics: dict[str, float]
    state: State
    samples: Tensor | None
    """The start of the payload at the first antenna."""
    events: dict[str, str]


class Server:
    """Its round is any sounding, then `plan`, `listen`, `receive` and `aggregate`."""

    def __init__(self, part: StationConfig, radio: Radio, length: int, tables: Tables) -> None:
        self.part, self.scheme, self.radio, self.length, self.tables = part, part.scheme, radio, length, tables
        self.aggregator = part.task.aggregator(part, part.scheme.signs)
        self.scheme_state: State = {}
        self.receiver = Receiver(part, radio)

    @remote
    def now(self) -> int:
        return self.radio.now()

    @remote
    def describe(self) -> dict[str, str]:
        return self.radio.describe()

    @remote
    def beacon(self, window: Window) -> Status:
        """Send the beacon, and after it pilots if the window has a second slot."""
        ofdm, symbols = self.part.ofdm, self.part.sync.beacon_symbols
        slots = [sync.beacon(ofdm, symbols), ofdm.modulate(sync.downlink_pilots(ofdm.subcarriers, symbols))]
        samples = torch.cat(slots[: window.slots]) * math.sqrt(self.part.power)
        self.radio.transmit(window, window.start, len(samples), [samples])
        return self.radio.flush()

    @remote
    def plan(self, roster: Senders) -> Planned:
        self.roster, self.view = roster, view_of(self.part, roster, self.length, self.tables)
        self.view.state = self.scheme_state
        self.view.plan = plain(self.scheme.plan(self.view))
        senders = len(roster.devices)
        for name, entry in self.view.plan.items():
            if isinstance(entry, list) and len(entry) != senders:
                raise RunError(f"plan gave {len(entry)} numbers as {name!r}, and there are {senders} senders")
        precoders = self.scheme.precoders(self.view)
        if precoders is not None:
            precoders = precoders.to(torch.complex64)
            _check_precoders(precoders, senders, self.part.ofdm.subcarriers)
        return Planned(self.view.plan, precoders)

    @remote
    def listen(self, window: Window) -> None:
        self.receiver.listen(window)

    @remote
    def receive(self, window: Window) -> Received:
        sounding = self.receiver.receive(window)
        return Received(self.radio.flush(), sounding)

    @remote
    def aggregate(self, round_: int, heard: bool, exact: Tensor | None, last: bool) -> Aggregated:
        """Decode what was heard, or the ``exact`` grid of a scheme that uses no air, and apply the estimate."""
        if heard:
            estimate = self.receiver.decode(self.scheme, self.view)
            self.radio.note({"roster": self.roster, "plan": self.view.plan, "length": self.length})
        elif exact is not None:
            estimate = decoded(self.scheme, exact, self.view)
        else:
            return Aggregated(None, self.aggregator.apply(round_, None, last), self.state(), None, {})
        if not is_finite(estimate):
            raise RunError(f"the estimate of round {round_} is not finite")
        if undeclared := self.view.metrics.keys() - set(self.scheme.columns):
            raise RunError(
                f"view.metrics holds {', '.join(sorted(undeclared))}, which would be lost; "
                f"give the scheme's class columns = {(*self.scheme.columns, *sorted(undeclared))}"
            )
        metrics = {name: float(value) for name, value in self.view.metrics.items()}
        metrics |= self.aggregator.apply(round_, estimate, last)
        events = {event: str(detail) for event, detail in self.view.events.items()}
        return Aggregated(estimate, metrics, self.state(), self.receiver.glimpse if heard else None, events)

    @remote
    def state(self) -> State:
        return {"scheme": copy.deepcopy(self.scheme_state), "task": self.aggregator.state()}

    @remote
    def restore(self, state: State) -> None:
        self.scheme_state = copy.deepcopy(state.get("scheme", {}))
        self.aggregator.restore(state.get("task", {}))

    def close(self) -> None:
        self.radio.close()


def view_of(part: StationConfig, roster: Senders, length: int, tables: Tables) -> ServerView:
    known = roster.devices, roster.weights, roster.link_powers, roster.noise_power
    return ServerView(part, roster.round, length, *known, tables, reports=roster.reports, prior=part.prior)


def _check_precoders(precoders: Tensor, senders: int, subcarriers: int) -> None:
    if precoders.shape not in ((senders, 1), (senders, subcarriers)):
        raise RunError(f"precoders gave the shape {list(precoders.shape)}, not [{senders}, 1 or {subcarriers}]")
    least, most = power_of(precoders).aminmax(dim=1)
    if not ((least > 0.999 * most) & (most < 1.001)).all():
        raise RunError("precoders must give each sender one magnitude on all subcarriers, above 0 and at most 1")
