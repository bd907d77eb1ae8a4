"""The parameter server: it plans the uplink, decodes the sum and applies it."""

import copy
import math

import msgspec
import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.config import StationConfig
from airfed.nodes.radios.base import Radio, Status
from airfed.nodes.receiver import Receiver, decoded
from airfed.nodes.remote import remote
from airfed.phy import calibration, sync
from airfed.phy.arrays import is_finite, power_of
from airfed.phy.calibration import Energy, Reciprocity
from airfed.phy.resource_grid import MapperCache
from airfed.phy.schemes.base import Plan, Report, ServerView, Tables, plain
from airfed.phy.setup import State
from airfed.phy.window import Window


class ServerState(msgspec.Struct, frozen=True):
    """What the server keeps from round to round."""

    scheme: State = {}
    task: State = {}


class Senders(msgspec.Struct):
    """A round's senders, as the control plane tells the server. The lists have an entry for each."""

    round: int
    devices: list[int]
    weights: list[float]
    link_powers: list[float]
    noise_power: float
    reports: list[Report]

    def view(self, config: StationConfig, length: int, tables: Tables) -> ServerView:
        return ServerView(
            setup=config,
            round=self.round,
            length=length,
            devices=self.devices,
            weights=self.weights,
            link_powers=self.link_powers,
            noise_power=self.noise_power,
            tables=tables,
            reports=self.reports,
            prior=config.prior,
        )


class Planned(msgspec.Struct, array_like=True):
    plan: Plan
    precoders: Tensor | None


class Received(msgspec.Struct, array_like=True):
    """How a window arrived, and for pilots what each of its turns showed."""

    status: Status
    energies: list[Energy] = []
    reciprocities: list[Reciprocity] = []


class Aggregated(msgspec.Struct, array_like=True):
    """How a round ended at the server."""

    metrics: dict[str, float]
    state: ServerState
    model: Tensor | None
    """What is broadcast before the next round."""
    estimate: Tensor | None = None
    snapshot: Tensor | None = None
    """The start of the payload at the first antenna."""
    events: dict[str, str] = {}


class Server:
    """Its round is any sounding, then `plan`, `listen`, `receive` and `aggregate`."""

    def __init__(self, config: StationConfig, radio: Radio, length: int, tables: Tables, mappers: MapperCache) -> None:
        self.config = config
        self.scheme = config.scheme
        self.radio = radio
        self.length = length
        self.tables = tables
        self.mappers = mappers
        self.aggregator = config.task.aggregator(config, config.scheme.signs)
        self.receiver = Receiver(radio)
        self.scheme_state: State = {}

    @remote
    def now(self) -> int:
        return self.radio.now()

    @remote
    def model(self) -> Tensor | None:
        return self.aggregator.broadcast()

    @remote
    def beacon(self, window: Window) -> Status:
        """Send the beacon, and after it pilots if the window has a second slot."""
        ofdm = self.config.ofdm
        symbols = self.config.sync.beacon_symbols
        slots = [sync.beacon(ofdm, symbols)]
        if window.slots > 1:
            slots.append(ofdm.modulate(sync.downlink_pilots(ofdm.subcarriers, symbols)))
        samples = torch.cat(slots) * math.sqrt(self.config.power)
        self.radio.transmit(window, window.start, len(samples), [samples])
        return self.radio.flush()

    @remote
    def plan(self, senders: Senders) -> Planned:
        self.senders = senders
        self.view = senders.view(self.config, self.length, self.tables)
        self.view.state = self.scheme_state
        self.view.plan = plain(self.scheme.plan(self.view))
        _check_plan(self.view.plan, len(senders.devices))
        precoders = self.scheme.precoders(self.view)
        if precoders is not None:
            precoders = precoders.to(torch.complex64)
            _check_precoders(precoders, len(senders.devices), self.config.ofdm.subcarriers)
        return Planned(self.view.plan, precoders)

    @remote
    def listen(self, window: Window) -> None:
        self.receiver.listen(self.mappers.of(self.config, window).frame)

    @remote
    def receive(self, window: Window) -> Received:
        mapper = self.mappers.of(self.config, window)
        frame = mapper.frame
        energies = []
        reciprocities = []
        if window.purpose == "energy":
            energies = calibration.measure_energy(frame, self.receiver.symbols(frame))
        elif window.purpose == "reciprocity":
            reciprocities = calibration.measure_reciprocity(frame, self.receiver.symbols(frame))
        else:
            self.receiver.receive_payload(mapper)
        return Received(self.radio.flush(), energies, reciprocities)

    @remote
    def aggregate(self, round_: int, last: bool, exact_grid: Tensor | None) -> Aggregated:
        """Decode the payload, or the ``exact_grid`` of a scheme that uses no air, and apply the estimate."""
        snapshot = None
        if exact_grid is None:
            estimate = self.receiver.decode(self.scheme, self.view)
            snapshot = self.receiver.snapshot
            self.radio.note({"roster": self.senders, "plan": self.view.plan, "length": self.length})
        else:
            estimate = decoded(self.scheme, exact_grid, self.view)
        if not is_finite(estimate):
            raise RunError(f"the estimate of round {round_} is not finite")
        metrics = self._schemes_metrics() | self.aggregator.apply(round_, estimate, last)
        events = {event: str(detail) for event, detail in self.view.events.items()}
        return Aggregated(metrics, self.state(), self.model(), estimate, snapshot, events)

    @remote
    def skip(self, round_: int, last: bool) -> Aggregated:
        """End a round in which no device was heard."""
        metrics = self.aggregator.apply(round_, None, last)
        return Aggregated(metrics, self.state(), self.model())

    def _schemes_metrics(self) -> dict[str, float]:
        if undeclared := sorted(self.view.metrics.keys() - set(self.scheme.columns)):
            raise RunError(
                f"view.metrics holds {', '.join(undeclared)}, which would be lost; "
                f"give the scheme's class columns = {(*self.scheme.columns, *undeclared)}"
            )
        return {name: float(value) for name, value in self.view.metrics.items()}

    @remote
    def state(self) -> ServerState:
        return ServerState(copy.deepcopy(self.scheme_state), self.aggregator.state())

    @remote
    def restore(self, state: ServerState) -> None:
        self.scheme_state = copy.deepcopy(state.scheme)
        self.aggregator.restore(state.task)

    @remote
    def describe(self) -> dict[str, str]:
        return self.radio.describe()

    def close(self) -> None:
        self.radio.close()


def _check_plan(plan: Plan, senders: int) -> None:
    for name, entry in plan.items():
        if isinstance(entry, list) and len(entry) != senders:
            raise RunError(f"plan gave {len(entry)} numbers as {name!r}, and there are {senders} senders")


def _check_precoders(precoders: Tensor, senders: int, subcarriers: int) -> None:
    if precoders.shape not in ((senders, 1), (senders, subcarriers)):
        raise RunError(f"precoders gave the shape {list(precoders.shape)}, not [{senders}, 1 or {subcarriers}]")
    least, most = power_of(precoders).aminmax(dim=1)
    if not ((least > 0.999 * most) & (most < 1.001)).all():
        raise RunError("precoders must give each sender one magnitude on all subcarriers, above 0 and at most 1")
