"""The parameter server: it plans the uplink, decodes the sum and applies it."""

import copy
import math
import time
from collections import defaultdict

import msgspec
import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.config import StationConfig
from airfed.nodes.radios.base import READY_SECONDS, Inspection, Radio, Status
from airfed.nodes.receiver import Receiver, decoded
from airfed.nodes.remote import remote
from airfed.phy import calibration, ranging, sync
from airfed.phy.arrays import is_finite, power_of
from airfed.phy.calibration import Energy, Reciprocity
from airfed.phy.ranging import Ranged
from airfed.phy.resource_grid import MapperCache
from airfed.phy.schemes.base import plain
from airfed.phy.schemes.views import Plan, Report, ServerView, Tables
from airfed.phy.segments import Segment
from airfed.phy.setup import State
from airfed.phy.window import Window


class ServerState(msgspec.Struct, frozen=True):
    """What the server keeps from round to round."""

    scheme: State = {}
    task: State = {}


class Senders(msgspec.Struct):
    """A segment's senders, as the control plane tells the server. The lists have an entry for each."""

    round: int
    devices: list[int]
    weights: list[float]
    link_powers: list[float]
    noise_power: float
    reports: list[Report]

    def view(self, config: StationConfig, segment: Segment, tables: Tables) -> ServerView:
        return ServerView(
            setup=config,
            round=self.round,
            length=segment.count,
            devices=self.devices,
            weights=self.weights,
            link_powers=self.link_powers,
            noise_power=self.noise_power,
            tables=tables,
            reports=self.reports,
            prior=config.prior,
            segment=segment.number,
        )


class Planned(msgspec.Struct, array_like=True):
    plan: Plan
    precoders: Tensor | None


class Received(msgspec.Struct, array_like=True):
    """How a window arrived, and for pilots what each of its turns showed."""

    status: Status
    rangings: list[Ranged | None] = []
    energies: list[Energy] = []
    reciprocities: list[Reciprocity] = []


class Decoded(msgspec.Struct, array_like=True):
    """How a segment ended at the server."""

    scheme_state: State
    events: dict[str, str]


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
    """A segment is any sounding, then `plan`, `listen`, `receive` and `decode`; `aggregate` ends the last."""

    def __init__(self, config: StationConfig, radio: Radio, tables: Tables, mappers: MapperCache) -> None:
        self.config = config
        self.scheme = config.scheme
        self.radio = radio
        self.tables = tables
        self.mappers = mappers
        self.aggregator = config.task.aggregator(config, config.scheme.signs)
        self.receiver = Receiver(radio)
        self.scheme_state: State = {}
        self.estimate: Tensor | None = None
        self.metrics = defaultdict[str, float](float)
        """The scheme's own, summed over the round's segments."""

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
    def plan(self, senders: Senders, segment: Segment) -> Planned:
        self.senders = senders
        self.segment = segment
        self.view = senders.view(self.config, segment, self.tables)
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
        self.radio.listen(window, window.start, self.mappers.of(self.config, window).frame.length)

    @remote
    def listen_from_now(self, window: Window) -> None:
        """Until the window's end. It returns once the radio is listening."""
        start = min(self.radio.now() + round(READY_SECONDS * self.config.ofdm.sample_rate), window.start)
        end = window.start + self.mappers.of(self.config, window).frame.length
        self.radio.listen(window, start, end - start)
        time.sleep(READY_SECONDS)

    @remote
    def receive(self, window: Window) -> Received:
        mapper = self.mappers.of(self.config, window)
        frame = mapper.frame
        received = Received(Status())
        if window.purpose == "ranging":
            antennas = [chunk[: ranging.MOST_ANTENNAS] for chunk in self.radio.receive()]
            received.rangings = ranging.measure(frame, torch.cat(antennas, 1))
        elif window.purpose == "energy":
            received.energies = calibration.measure_energy(frame, self.receiver.symbols(frame))
        elif window.purpose == "reciprocity":
            received.reciprocities = calibration.measure_reciprocity(frame, self.receiver.symbols(frame))
        else:
            self.receiver.receive_payload(mapper)
        received.status = self.radio.flush()
        return received

    @remote
    def decode(self) -> Decoded:
        """Decode a segment that is not the round's last."""
        self._decode(None)
        return Decoded(copy.deepcopy(self.scheme_state), self._events())

    @remote
    def aggregate(self, round_: int, last: bool, exact_grid: Tensor | None) -> Aggregated:
        """Decode the last segment, or the ``exact_grid`` of a scheme that uses no air, and apply the estimate."""
        self._decode(exact_grid)
        metrics = self.metrics | self.aggregator.apply(round_, self.estimate, last)
        snapshot = self.receiver.snapshot if exact_grid is None else None
        return Aggregated(dict(metrics), self.state(), self.model(), self.estimate, snapshot, self._events())

    def _decode(self, exact_grid: Tensor | None) -> None:
        segment = self.segment
        if exact_grid is None:
            estimate = self.receiver.decode(self.scheme, self.view)
            # Recordings call the senders a roster.
            self.radio.note({"roster": self.senders, "plan": self.view.plan, "segment": segment})
        else:
            estimate = decoded(self.scheme, exact_grid, self.view)
        if not is_finite(estimate):
            raise RunError(f"the estimate of round {self.view.round} is not finite")
        self.estimate = segment.put(estimate, self.estimate)
        if segment.is_first:
            self.metrics.clear()
        for name, value in self._schemes_metrics().items():
            self.metrics[name] += value

    def _events(self) -> dict[str, str]:
        return {event: str(detail) for event, detail in self.view.events.items()}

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
    def inspect(self) -> Inspection:
        return self.radio.inspect()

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
