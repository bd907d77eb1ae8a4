"""The parameter server: it plans the uplink, decodes the sum and applies it."""

import copy
import itertools
import math
import time
from collections import Counter
from typing import Any

import msgspec
import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.config import StationConfig
from airfed.nodes.radios.base import READY_SECONDS, Inspection, Radio, Status
from airfed.nodes.receiver import Receiver
from airfed.nodes.remote import remote
from airfed.phy import calibration, ranging, sync, uplink_csi
from airfed.phy.arrays import is_finite, pack
from airfed.phy.calibration import Energy, Reciprocity
from airfed.phy.downlink import Scales
from airfed.phy.ranging import Ranged
from airfed.phy.resource_grid import MapperCache
from airfed.phy.schemes import checks
from airfed.phy.schemes.messages import NextExchange, Planned, Report, delivered
from airfed.phy.schemes.views import ServerView, Tables
from airfed.phy.segments import Segment
from airfed.phy.setup import State
from airfed.phy.uplink_csi import Sounded
from airfed.phy.whitening import sample_covariance
from airfed.phy.window import Window
from airfed.tasks import guarded


class ServerState(msgspec.Struct, frozen=True):
    """What the server keeps from round to round."""

    scheme: State = {}
    task: State = {}


class Senders(msgspec.Struct, omit_defaults=True):
    """An exchange's senders, as the control plane tells the server. The lists have an entry for each."""

    round: int
    devices: list[int]
    weights: list[float]
    link_powers: list[float]
    noise_power: float
    reports: list[Report]
    exchange: int = 0
    channel: Tensor | None = None
    """With `blocks`, the `UplinkCsi` of a scheme that asks for it."""
    blocks: Tensor | None = None
    channel_errors: Tensor | None = None
    covariance: Tensor | None = None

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
            exchange=self.exchange,
            _channel=self.channel,
            _blocks=self.blocks,
            _channel_errors=self.channel_errors,
            _covariance=self.covariance,
        )


class Received(msgspec.Struct, array_like=True):
    """How a window arrived, and for pilots what each of its turns showed."""

    status: Status
    rangings: list[Ranged | None] = []
    energies: list[Energy] = []
    reciprocities: list[Reciprocity] = []
    sounded: Sounded | None = None
    covariance: Tensor | None = None


class Decoded(msgspec.Struct, array_like=True):
    """How an exchange ended at the server."""

    events: dict[str, str]
    next_exchange: NextExchange | None = None
    scheme_state: State = {}
    """Once the segment has its estimate."""


class Aggregated(msgspec.Struct, array_like=True):
    """How a round ended at the server."""

    metrics: dict[str, float]
    state: ServerState
    model: Tensor | None
    """What is broadcast before the next round."""
    estimate: Tensor | None = None
    snapshot: Tensor | None = None
    """The start of the payload at the first antenna."""


class Server:
    """An exchange is any sounding, then `plan`, `listen`, `receive` and `decode`; `aggregate` ends a round."""

    def __init__(self, config: StationConfig, radio: Radio, tables: Tables, mappers: MapperCache) -> None:
        self.config = config
        self.scheme = config.scheme
        self.radio = radio
        self.tables = tables
        self.mappers = mappers
        self.aggregator = guarded.aggregator(config.task, config, config.scheme.signs)
        self.receiver = Receiver(radio)
        self.scheme_state: State = {}
        self.estimate: Tensor | None = None
        self.participants: set[int] = set()
        """The devices whose values are in the estimate."""
        self.metrics: Counter[str] = Counter()
        """The scheme's own, summed over the round's finished segments."""
        self.segment_metrics: Counter[str] = Counter()
        self.scratch: dict[str, Any] = {}
        self.broadcast: dict[str, Any] = {}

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
    def send_model(self, window: Window, segment: Segment, scales: Scales) -> Status:
        model = self.aggregator.broadcast()
        assert model is not None
        mapper = self.mappers.of(self.config, window)
        chunks = mapper.modulate(pack(scales.sent(segment, model)), device=0)
        self.radio.transmit(window, window.start, mapper.frame.length, chunks)
        return self.radio.flush()

    @remote
    def plan(self, senders: Senders, segment: Segment) -> Planned:
        self.senders = senders
        self.segment = segment
        self.receiver.payloads.clear()
        if not senders.exchange:
            self.segment_metrics.clear()
            self.scratch = {}
            self.broadcast = {}
        view = self.view = senders.view(self.config, segment, self.tables)
        view.state = self.scheme_state
        view.scratch = self.scratch
        view.broadcast = self.broadcast
        return checks.planned(self.scheme, view)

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
        elif window.purpose == "sounding":
            received.sounded = uplink_csi.measure(frame, self.receiver.symbols(frame))
        elif window.purpose == "silence":
            symbols = torch.cat([symbols for _, symbols in self.receiver.symbols(frame)], 1)
            received.covariance = sample_covariance(symbols)
        else:
            self.receiver.receive_payload(mapper)
        received.status = self.radio.flush()
        return received

    @remote
    def decode(self, exact_grid: Tensor | None) -> Decoded:
        """Decode what was received, or the ``exact_grid`` of a scheme that uses no air."""
        view = self.view
        if exact_grid is None:
            self._note_for_replay()
        grid = self.receiver.take_grid(view) if exact_grid is None else exact_grid
        outcome = checks.decoded(self.scheme, grid, view)
        self.segment_metrics.update(checks.own_metrics(self.scheme, view))
        events = {event: str(detail) for event, detail in view.events.items()}
        if isinstance(outcome, NextExchange):
            self.broadcast = delivered(outcome.broadcast)
            return Decoded(events, outcome)
        if not is_finite(outcome):
            raise RunError(f"the estimate of round {view.round} is not finite")
        self.estimate = self.segment.put(outcome, self.estimate)
        if self.segment.is_first:
            self.metrics.clear()
            self.participants.clear()
        self.metrics.update(self.segment_metrics)
        self.participants.update(itertools.compress(view.devices, view.selected.tolist()))
        return Decoded(events, None, copy.deepcopy(self.scheme_state))

    def _note_for_replay(self) -> None:
        facts = {"roster": self.senders, "plan": self.view.plan, "segment": self.segment}  # A roster is the senders.
        if self.view._selected is not None:
            facts["selected"] = self.view.selected.tolist()
        if len(self.receiver.payloads) > 1:
            facts["windows"] = len(self.receiver.payloads)
        self.radio.note(facts)

    @remote
    def aggregate(self, round_: int, last: bool, heard: bool) -> Aggregated:
        """End a round, and apply its estimate if any device was ``heard``."""
        if not heard:
            return Aggregated(self.aggregator.apply(round_, None, [], last), self.state(), self.model())
        metrics = dict(self.metrics) | self.aggregator.apply(round_, self.estimate, sorted(self.participants), last)
        return Aggregated(metrics, self.state(), self.model(), self.estimate, self.receiver.snapshot)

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
