"""A device: it computes a vector, and sends it as the scheme says."""

import copy
import math
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.config import StationConfig
from airfed.nodes.radios.base import READY_SECONDS, Inspection, Radio, Status
from airfed.nodes.remote import remote
from airfed.phy import calibration, ranging
from airfed.phy.arrays import energy_of, is_finite
from airfed.phy.calibration import Link
from airfed.phy.frame import Frame
from airfed.phy.resource_grid import MapperCache
from airfed.phy.schemes.views import DeviceView, Report, Tables
from airfed.phy.segments import Segment
from airfed.phy.setup import State
from airfed.phy.tracking import ChannelChange, Span, Tracker, TrackerState
from airfed.phy.window import Window

MOST_ENERGY = 1e36
STREAM_SECONDS = 0.05
"""The longest that samples take from a radio to its host."""


class DeviceState(msgspec.Struct, frozen=True):
    """What a device keeps from round to round."""

    scheme: State = {}
    tracker: TrackerState = TrackerState()


class Heard(msgspec.Struct, array_like=True):
    """How a beacon arrived."""

    found: bool
    status: Status
    tracker: TrackerState
    change: ChannelChange | None


class Sent(msgspec.Struct, array_like=True):
    """How a burst went."""

    status: Status
    energy: float
    """Of a payload's grid; zero for pilots."""
    papr_db: float
    downlink_level: float
    """RMS of the channel that the latest reciprocity pilot cancelled."""
    state: DeviceState


class Assignment(msgspec.Struct, array_like=True):
    """What a device is told before it reports."""

    weight: float
    link: Link
    oracle_channel: Tensor | None


class Grant(msgspec.Struct, array_like=True):
    """What a device is told before it sends its payload."""

    plan: dict[str, float]
    precoder: Tensor | None = None


class Encoded(msgspec.Struct, array_like=True):
    """A payload that takes the control plane."""

    grid: Tensor
    state: DeviceState


class PeakMeter:
    """Measures a burst's peak-to-average power ratio as its chunks pass."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.peak = 0.0
        self.total = 0.0

    def watch(self, chunks: Iterable[Tensor]) -> Iterator[Tensor]:
        for chunk in chunks:
            power = np.square(np.abs(chunk.numpy()))  # NumPy's magnitude is many times faster than torch's.
            self.peak = max(self.peak, float(power.max()))
            self.total += float(power.sum())
            yield chunk

    @property
    def papr_db(self) -> float:
        return 10 * math.log10(self.peak * self.length / self.total) if self.total else math.nan


class Device:
    """Its round is `compute`, any sounding, `report`, `transmit` and `finish`."""

    def __init__(self, config: StationConfig, radio: Radio, index: int, tables: Tables, mappers: MapperCache) -> None:
        self.config = config
        self.scheme = config.scheme
        self.radio = radio
        self.index = index
        self.tables = tables
        self.mappers = mappers
        self.worker = config.task.worker(config, index)
        self.tracker = Tracker(config)
        self.scheme_state: State = {}
        self.energy = 0.0
        self.downlink_level = 0.0

    @remote
    def compute(self, round_: int, model: Tensor | None) -> Tensor | None:
        """Compute the round's vector. The orchestrator gets a copy for its metrics, or None if it is not finite."""
        self.vector = self.worker(round_, model)
        return self.vector if is_finite(self.vector) else None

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
        found = not status.spoiled and self.tracker.hear(self._frame(window), self.listening.start, samples)
        return Heard(found, status, self.tracker.state, self.tracker.change)

    @remote
    def sound(self, window: Window, link: Link) -> None:
        """Send the pilots of a ranging, energy or reciprocity window."""
        self.energy = 0.0
        if window.purpose == "ranging":
            self._send(window, link, [ranging.burst(self.config, self.index)])
            return
        if window.purpose == "reciprocity":
            downlink = self.tracker.downlink(link.advance)
            self.downlink_level = downlink.level
            pilot = downlink.reciprocity_pilot(self.config)
        else:
            pilot = calibration.energy_pilot(self.config)
        self._send(window, link, [self.config.ofdm.modulate(pilot[None]).repeat(window.slots)])

    @remote
    def report(self, window: Window, segment: Segment, assignment: Assignment) -> Report:
        self.values = segment.of(self.vector) * assignment.weight
        self.link = assignment.link
        self.view = DeviceView(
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
        )
        if assignment.oracle_channel is not None:
            self.view.channel = assignment.oracle_channel
        elif window.csi == "transmit":
            self.view.channel = self._measured_channel(window, self.link)
        report = self.scheme.report(self.values, self.view)
        return {name: float(value) for name, value in report.items()}

    def _measured_channel(self, window: Window, link: Link) -> Tensor:
        """The uplink's gain on each element, ``[slots, elements]``."""
        gains = self.tracker.downlink(link.advance).uplink_gains(link, self.config.ofdm)
        mapper = self.mappers.of(self.config, window)
        blocks = mapper.frame.blocks_of_turn(0, mapper.frame.chunk_symbols)
        return mapper.arrange((block, gains) for block in blocks)[: window.slots]

    @remote
    def encode(self, plan: dict[str, float]) -> Encoded:
        """For a scheme that is not over the air."""
        return Encoded(torch.atleast_2d(self._encode(plan)), self._state())

    def _encode(self, plan: dict[str, float]) -> Tensor:
        self.view.plan = plan
        return torch.as_tensor(self.scheme.encode(self.values, self.view))

    @remote
    def transmit(self, window: Window, grant: Grant) -> None:
        grid = _fitted(self._encode(grant.plan), window)
        self.energy = energy_of(grid)
        if grant.precoder is not None:
            self.energy *= energy_of(grant.precoder) / len(grant.precoder)
        if not self.energy < MOST_ENERGY:
            raise RunError(
                f"its signal has the energy {self.energy:g}, which no radio can send; check the scheme's gain"
            )
        chunks = self.mappers.of(self.config, window).modulate(grid, self.index, grant.precoder)
        self._send(window, self.link, chunks)

    def _send(self, window: Window, link: Link, chunks: Iterable[Tensor]) -> None:
        frame = self._frame(window)
        burst = self.tracker.corrected(frame.burst_start(self.index), frame.burst_length, link.advance, chunks)
        self.meter = PeakMeter(burst.span.samples)
        self.radio.transmit(window, burst.span.start, burst.span.samples, self.meter.watch(burst.chunks))

    @remote
    def finish(self) -> Sent:
        """Wait for the burst to leave."""
        status = self.radio.flush()
        return Sent(status, self.energy, self.meter.papr_db, self.downlink_level, self._state())

    def _frame(self, window: Window) -> Frame:
        return self.mappers.of(self.config, window).frame

    def _state(self) -> DeviceState:
        scheme_state = copy.deepcopy(self.scheme_state) if self.scheme_state else {}
        return DeviceState(scheme_state, self.tracker.state)

    @remote
    def restore(self, state: DeviceState) -> None:
        self.scheme_state = copy.deepcopy(state.scheme)
        self.tracker.state = state.tracker

    @remote
    def inspect(self) -> Inspection:
        return self.radio.inspect()

    def close(self) -> None:
        self.radio.close()


def _fitted(grid: Tensor, window: Window) -> Tensor:
    """What `encode` gave as complex64, if it is flat or has the frame's shape."""
    long_axes = tuple(size for size in grid.shape if size > 1)
    is_flat_or_whole = len(long_axes) <= 1 or long_axes == (window.slots, window.elements)
    if grid.numel() != window.slots * window.elements or not is_flat_or_whole:
        raise RunError(
            f"encode gave a grid of {list(grid.shape)}, and the frame has [{window.slots}, {window.elements}]"
        )
    return grid if grid.dtype == torch.complex64 else grid.to(torch.complex64)
