"""A device: it computes a vector, and sends it as the scheme says."""

import copy
import math
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.config import StationConfig, remote
from airfed.nodes.radios.base import Radio, Status
from airfed.phy.arrays import energy_of, is_finite
from airfed.phy.frame import Window, frame_of, known_symbol
from airfed.phy.schemes.base import DeviceView, Report, Tables
from airfed.phy.setup import State
from airfed.phy.tracking import Tracker


class Link(msgspec.Struct, array_like=True):
    """What calibration has found out about a device's link."""

    power: float = 1.0
    advance: int = 0
    """Samples by which to send early."""
    gain: tuple[float, float] = (1.0, 0.0)
    """Of the uplink over the downlink: real and imaginary part."""
    delay: float = 0.0
    """Likewise, in samples."""


class Heard(msgspec.Struct, array_like=True):
    """How a beacon arrived."""

    found: bool
    shift: int
    frequency: float
    status: Status
    tracker: State


class Sent(msgspec.Struct, array_like=True):
    """How a burst went."""

    status: Status
    energy: float
    papr_db: float
    level: float
    """RMS of the measured downlink channel."""
    state: State


class Grant(msgspec.Struct, array_like=True):
    """What a device is told before it sends its payload."""

    plan: dict[str, float]
    precoder: Tensor | None = None


class Encoded(msgspec.Struct, array_like=True):
    """A payload that takes the control plane."""

    grid: Tensor
    state: State


class Device:
    """Its round is `compute`, any sounding, `report`, `transmit` and `finish`."""

    def __init__(self, part: StationConfig, radio: Radio, index: int, tables: Tables) -> None:
        self.part, self.scheme, self.radio, self.index, self.tables = part, part.scheme, radio, index, tables
        self.worker, self.tracker = part.task.worker(part, index), Tracker(part)
        self.scheme_state: State = {}
        self.energy = self.level = 0.0

    @remote
    def compute(self, round_: int, model: Tensor | None) -> Tensor | None:
        """Compute the round's vector. The orchestrator gets a copy for its metrics, or None if it is not finite."""
        self.vector = self.worker(round_, model)
        return self.vector if is_finite(self.vector) else None

    @remote
    def describe(self) -> dict[str, str]:
        return self.radio.describe()

    @remote
    def listen(self, window: Window) -> None:
        self.radio.listen(window, *self.tracker.search(frame_of(self.part, window)))

    @remote
    def hear(self, window: Window) -> Heard:
        found = self.tracker.hear(frame_of(self.part, window), torch.cat(list(self.radio.receive()), 1)[0])
        return Heard(
            found, self.tracker.shift(window.start), self.tracker.frequency, self.radio.flush(), self.tracker.state
        )

    @remote
    def sound(self, window: Window, link: Link) -> None:
        """Send pilots: plain ones to measure the link's power, or phase-cancelled ones to measure reciprocity."""
        ofdm = self.part.ofdm
        symbol = known_symbol(ofdm.subcarriers) * math.sqrt(self.part.power)
        if window.purpose == "reciprocity":
            shape, self.level = self.tracker.uplink_shape(link.advance)
            symbol = symbol * shape.conj()
        self.energy = 0.0
        self._send(window, link, [ofdm.modulate(symbol[None]).repeat(window.slots)])

    @remote
    def report(self, window: Window, weight: float, link: Link, oracle: Tensor | None) -> Report:
        self.values, self.link = self.vector * weight, link
        view = self.view = DeviceView(
            self.part, window.round, self.index, len(window.devices), weight, link.power, self.tables, self.scheme_state
        )
        view.prior = self.part.prior
        if oracle is not None:
            view.channel = oracle
        elif window.csi == "transmit":
            shape, level = self.tracker.uplink_shape(link.advance)
            gains, frame = (
                shape * self.part.ofdm.delay(link.delay) * (level * complex(*link.gain)),
                frame_of(self.part, window),
            )
            blocks = ((block, gains) for block in frame.blocks(frame.chunk_symbols, only=0))
            view.channel = frame.arrange(blocks)[: window.slots]
        return {name: float(value) for name, value in self.scheme.report(self.values, view).items()}

    @remote
    def encode(self, plan: dict[str, float]) -> Encoded:
        """For a scheme that is not over the air."""
        self.view.plan = plan
        return Encoded(torch.atleast_2d(self.scheme.encode(self.values, self.view)), self._state())

    @remote
    def transmit(self, window: Window, grant: Grant) -> None:
        self.view.plan = grant.plan
        grid = self.scheme.encode(self.values, self.view)
        flat_or_whole = grid.squeeze().ndim <= 1 or grid.squeeze().shape == (window.slots, window.elements)
        if grid.numel() != window.slots * window.elements or not flat_or_whole:
            raise RunError(
                f"encode gave a grid of {list(grid.shape)}, and the frame has [{window.slots}, {window.elements}]"
            )
        grid = grid if grid.dtype == torch.complex64 else grid.to(torch.complex64)
        self.energy = energy_of(grid)
        if grant.precoder is not None:
            self.energy *= energy_of(grant.precoder) / len(grant.precoder)
        if not self.energy < 1e36:
            raise RunError(
                f"its signal has the energy {self.energy:g}, which no radio can send; check the scheme's gain"
            )
        self._send(window, self.link, frame_of(self.part, window).modulate(grid, self.index, grant.precoder))

    def _send(self, window: Window, link: Link, chunks: Iterable[Tensor]) -> None:
        frame = frame_of(self.part, window)
        start, chunks = self.tracker.correct(frame.burst_start(self.index), link.advance, chunks)
        self.peak, self.total, self.length = 0.0, 0.0, frame.burst_length
        self.radio.transmit(window, start, frame.burst_length, self._metered(chunks))

    def _metered(self, chunks: Iterable[Tensor]) -> Iterator[Tensor]:
        for chunk in chunks:
            power = np.square(np.abs(chunk.numpy()))  # NumPy's magnitude is many times faster than torch's.
            self.peak, self.total = max(self.peak, float(power.max())), self.total + float(power.sum())
            yield chunk

    @remote
    def finish(self) -> Sent:
        """Wait for the burst to leave."""
        status = self.radio.flush()
        papr_db = 10 * math.log10(self.peak * self.length / self.total) if self.total else math.nan
        return Sent(status, self.energy, papr_db, self.level, self._state())

    def _state(self) -> State:
        return {"scheme": copy.deepcopy(self.scheme_state) if self.scheme_state else {}, "tracker": self.tracker.state}

    @remote
    def restore(self, state: State) -> None:
        self.scheme_state, self.tracker.state = copy.deepcopy(state.get("scheme", {})), state.get("tracker", {})

    def close(self) -> None:
        self.radio.close()
