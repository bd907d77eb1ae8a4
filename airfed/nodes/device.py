"""A device: it computes a vector, and sends it as the scheme says."""

import copy
from collections.abc import Iterable
from typing import Any

import msgspec
import torch
from torch import Tensor

from airfed.core.batching import map_tensors
from airfed.nodes.config import StationConfig
from airfed.nodes.radios.base import READY_SECONDS, Inspection, Radio, Status
from airfed.nodes.remote import remote
from airfed.phy import calibration, downlink, ranging
from airfed.phy.arrays import is_finite
from airfed.phy.attacks import Attack
from airfed.phy.calibration import Link
from airfed.phy.frame import Frame
from airfed.phy.peak_meter import PeakMeter
from airfed.phy.resource_grid import MapperCache
from airfed.phy.schemes.messages import Plan, Report, delivered
from airfed.phy.schemes.views import DeviceView, Tables
from airfed.phy.segments import Segment
from airfed.phy.sender import Sender
from airfed.phy.setup import State
from airfed.phy.tracking import ChannelChange, Span, Tracker, TrackerState
from airfed.phy.window import Window
from airfed.tasks import guarded

STREAM_SECONDS = 0.05
"""The longest that samples take from a radio to its host."""


class DeviceState(msgspec.Struct, frozen=True):
    """What a device keeps from round to round."""

    scheme: State = {}
    tracker: TrackerState = TrackerState()


class Computed(msgspec.Struct, array_like=True):
    """What the orchestrator gets of a device's work: the vector for its metrics, and the task's state to hold."""

    vector: Tensor
    state: State


class Heard(msgspec.Struct, array_like=True):
    """How a beacon arrived."""

    found: bool
    status: Status
    tracker: TrackerState
    change: ChannelChange | None


class DownlinkCsi(msgspec.Struct, array_like=True):
    """For a window with the model."""

    gains: Tensor
    """``[elements or 1]``."""
    noise_power: float


class Copy(msgspec.Struct, array_like=True):
    """A segment of the model as a device has received it. The orchestrator holds it until the device computes."""

    values: Tensor
    status: Status


class Kept(msgspec.Struct, array_like=True):
    """What a device has after an exchange, for the orchestrator to hold."""

    state: DeviceState
    memory: Tensor | None
    """The error memory of the segment's values, if the scheme has touched it."""


class Sent(msgspec.Struct, array_like=True):
    """How a burst went."""

    status: Status
    energy: float
    """Of a payload's grid; zero for pilots."""
    papr_db: float
    downlink_level: float
    """RMS of the channel that the latest reciprocity pilot cancelled."""
    kept: Kept | None
    """After a payload."""


class Opening(msgspec.Struct, array_like=True):
    """What all devices are told as an exchange opens."""

    segment: Segment
    exchange: int
    broadcast: dict[str, Any]
    blocks: Tensor | None = None


class Assignment(msgspec.Struct, array_like=True):
    """What one device is told besides."""

    weight: float
    link: Link
    oracle_channel: Tensor | None
    memory: Tensor | None
    """That of the segment's values, as earlier rounds have left it."""


class Grant(msgspec.Struct, array_like=True):
    """What a device is told before it sends its payload."""

    plan: Plan
    precoder: Tensor | None = None
    delay: float = 0.0
    """Samples by which a sounding has found it late."""


class Encoded(msgspec.Struct, array_like=True):
    """A payload that takes the control plane."""

    grid: Tensor
    kept: Kept


class Device:
    """Its round is `compute`, and for each exchange any sounding, `report`, `transmit` and `finish`."""

    def __init__(
        self,
        config: StationConfig,
        radio: Radio,
        index: int,
        tables: Tables,
        mappers: MapperCache,
        attack: Attack | None = None,
    ) -> None:
        self.sender = Sender(config.scheme, attack)
        self.config = config
        self.radio = radio
        self.index = index
        self.tables = tables
        self.mappers = mappers
        self.worker = guarded.worker(config.task, config, index)
        self.tracker = Tracker(config)
        self.scheme_state: State = {}
        self.energy = 0.0
        self.downlink_level = 0.0

    @remote
    def compute(self, round_: int, model: Tensor | None, state: State) -> Computed | None:
        """Compute the round's vector from the task's state as earlier rounds have left it. None if it is not finite."""
        state = map_tensors(torch.clone, state)  # In one process, the orchestrator holds the same tensors.
        self.vector = self.worker(round_, model, state)
        return Computed(self.vector, state) if is_finite(self.vector) else None

    @remote
    def substitute(self, vector: Tensor) -> None:
        """This round's vector from outside: a `Testbed`'s, or the one on which attackers have agreed."""
        self.vector = vector

    @remote
    def listen(self, window: Window) -> None:
        """For a beacon that is where the last ones let the device expect it."""
        self._listen(window, self.tracker.search(self._frame(window)))

    @remote
    def acquire(self, window: Window, lead: int) -> None:
        """Listen for a beacon with no idea of the server's clock. It was announced ``lead`` samples ahead."""
        rate = self.config.ofdm.sample_rate
        self.tracker = Tracker(self.config)
        start = self.radio.now() + round(READY_SECONDS * rate)
        self._listen(window, Span(start, lead + self._frame(window).length + round(STREAM_SECONDS * rate)))

    def _listen(self, window: Window, span: Span) -> None:
        self.listening = span
        self.radio.listen(window, span.start, span.samples)

    @remote
    def hear(self, window: Window) -> Heard:
        samples = torch.cat(list(self.radio.receive()), 1)[0]
        status = self.radio.flush()
        frame = self._frame(window)
        is_cold = self.tracker.state.latest is None
        is_worth_searching = not status.spoiled or (is_cold and bool(status.gaps))
        found = is_worth_searching and self.tracker.hear(frame, self.listening.start, samples)
        if found and (beacon := self.tracker.state.latest):
            # A cold start listens for long. A beacon that was cut by a gap could be found up to its length away.
            arrival = beacon.time + beacon.shift
            status = status.within(arrival - frame.length, arrival + 2 * frame.length)
        return Heard(found and not status.spoiled, status, self.tracker.state, self.tracker.change)

    @remote
    def listen_for_model(self, window: Window) -> None:
        self._listen(window, self.tracker.listening_for(window.start, self._frame(window).length))

    @remote
    def hear_model(self, window: Window, segment: Segment, scales: downlink.Scales, oracle: DownlinkCsi | None) -> Copy:
        samples = torch.cat(list(self.radio.receive()), 1)[0]
        status = self.radio.flush()
        mapper = self.mappers.of(self.config, window)
        received, gains = downlink.demodulated(mapper, self.tracker.retimed(window.start, mapper.frame.length, samples))
        csi = oracle if gains is None else DownlinkCsi(gains, self.tracker.noise_power())
        assert csi
        values = downlink.equalized(received, csi.gains, csi.noise_power, self.config)
        return Copy(scales.received(segment, values), status)

    @remote
    def sound(self, window: Window, link: Link) -> None:
        """Send the pilots of a ranging, energy, reciprocity or sounding window."""
        self.energy = 0.0
        if window.purpose == "ranging":
            self._send(window, link, [ranging.burst(self.config, self.index)])
            return
        if window.purpose == "reciprocity":
            measured = self.tracker.downlink(link.advance)
            self.downlink_level = measured.level
            pilot = measured.reciprocity_pilot(self.config)
        else:
            pilot = calibration.energy_pilot(self.config)
        self._send(window, link, [self.config.ofdm.modulate(pilot[None]).repeat(window.slots)])

    @remote
    def report(self, window: Window, opening: Opening, assignment: Assignment) -> Report:
        segment = opening.segment
        self.values = segment.of(self.vector) * assignment.weight
        self.link = assignment.link
        view = DeviceView(
            setup=self.config,
            round=window.round,
            device=self.index,
            senders=len(window.devices),
            weight=assignment.weight,
            link_power=self.link.power,
            tables=self.tables,
            state=self.scheme_state,
            prior=self.config.prior,
            segment=segment.number,
            length=segment.count,
            exchange=opening.exchange,
            _channel=assignment.oracle_channel,
            _blocks=opening.blocks,
            _committed_memory=assignment.memory,
        )
        if opening.exchange:
            view.broadcast = delivered(opening.broadcast)
            view.scratch = self.view.scratch
            view._memory = self.view._memory
        if window.csi == "transmit" and assignment.oracle_channel is None:
            view.channel = self._measured_channel(window, self.link)
        self.view: DeviceView = view
        return self.sender.report(self.values, view)

    def _measured_channel(self, window: Window, link: Link) -> Tensor:
        """The uplink's gain on each element, ``[slots, elements]``."""
        gains = self.tracker.downlink(link.advance).uplink_gains(link, self.config.ofdm)
        mapper = self.mappers.of(self.config, window)
        blocks = mapper.frame.blocks_of_turn(0, mapper.frame.chunk_symbols)
        return mapper.arrange((block, gains) for block in blocks)[: window.slots]

    @remote
    def encode(self, plan: Plan) -> Encoded:
        """For a scheme that is not over the air."""
        return Encoded(self.sender.exact_grid(self.values, self.view, plan), self.kept())

    @remote
    def transmit(self, window: Window, grant: Grant) -> None:
        precoder = grant.precoder
        shape = (window.slots, window.elements)
        grid, self.energy = self.sender.burst(self.values, self.view, grant.plan, shape, precoder)
        if grant.delay:
            ramp = self.config.ofdm.delay(-grant.delay)
            precoder = ramp if precoder is None else precoder * ramp
        chunks = self.mappers.of(self.config, window).modulate(grid, self.index, precoder)
        self._send(window, self.link, chunks)

    def _send(self, window: Window, link: Link, chunks: Iterable[Tensor]) -> None:
        frame = self._frame(window)
        burst = self.tracker.corrected(frame.burst_start(self.index), frame.burst_length, link.advance, chunks)
        self.is_payload = window.purpose == "payload"
        self.meter = PeakMeter(burst.span.samples)
        self.radio.transmit(window, burst.span.start, burst.span.samples, self.meter.watch(burst.chunks))

    @remote
    def finish(self) -> Sent:
        """Wait for the burst to leave."""
        status = self.radio.flush()
        kept = self.kept() if self.is_payload else None
        return Sent(status, self.energy, self.meter.papr_db, self.downlink_level, kept)

    def _frame(self, window: Window) -> Frame:
        return self.mappers.of(self.config, window).frame

    @remote
    def kept(self) -> Kept:
        scheme_state = copy.deepcopy(self.scheme_state) if self.scheme_state else {}
        return Kept(DeviceState(scheme_state, self.tracker.state), self.view._memory)

    @remote
    def restore(self, state: DeviceState) -> None:
        self.scheme_state = copy.deepcopy(state.scheme)
        self.tracker.state = state.tracker

    @remote
    def inspect(self) -> Inspection:
        return self.radio.inspect()

    def close(self) -> None:
        self.radio.close()
