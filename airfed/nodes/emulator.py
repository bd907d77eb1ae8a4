"""The channel emulator: the air between the stations, and the faults of their radios."""

import itertools
from collections.abc import Iterator

import msgspec
import torch
from torch import Tensor

from airfed.core import rng
from airfed.nodes.config import EmulatorConfig, remote
from airfed.nodes.transport.ports import BrokenStreamError, Chunk, Port, stream
from airfed.phy.arrays import power_of
from airfed.phy.channels.base import oracle_csi
from airfed.phy.frame import Frame, Window, frame_of
from airfed.phy.impairments.chain import SERVER
from airfed.phy.impairments.drift import DriftProcess
from airfed.phy.setup import State
from airfed.phy.stream import Signal, reader


class Survey(msgspec.Struct):
    """The oracle's slow knowledge."""

    link_powers: list[float]
    noise_power: float


class Carried(msgspec.Struct, array_like=True):
    """How a window went."""

    broken: dict[str, str]
    """The stations whose streams could not be used, and why."""
    rejected: int
    link_powers: list[float] | None
    """The true ones, if they are not those at the start."""
    state: State


class Emulator:
    """A window is `carry` and then `finish`. It has no clock of its own: time is what each window says."""

    def __init__(self, part: EmulatorConfig, port: Port) -> None:
        self.part, self.port = part, port
        self.medium, self.chains = part.channel.open(part), part.impairments.chains(part)
        self.drift = DriftProcess(part.drift, part) if part.drift.active else None
        self.steady = (torch.ones(part.devices, dtype=torch.complex64),) * 2
        self.noisy = {str(radio): chain for radio, chain in self.chains.items() if chain.faults.phase_noise_hz}
        self.broken: dict[str, str] = {}

    def _gains(self, time: int) -> tuple[Tensor, ...]:
        return self.drift.gains(time) if self.drift else self.steady

    @remote
    def survey(self, time: int) -> Survey:
        return Survey(self.medium.mean_powers(time).tolist(), self.part.channel.noise)

    @remote
    def oracle(self, window: Window, calibrated: list[int]) -> tuple[Tensor, Tensor]:
        """Transmit CSI for a window: as each device would know it, and as it is. Both ``[devices, slots or 1, ...]``.

        A device sees its downlink, and turns that into its uplink by the ratio of its chains when it was calibrated.
        """
        frame, devices = frame_of(self.part, window), list(window.devices)
        blocks = list(self.medium.preview(frame))
        if all(
            gains.shape[1:] == (1, 1) and (gains is blocks[0][1] or gains.equal(blocks[0][1])) for _, gains in blocks
        ):
            channels = blocks[0][1]
        else:
            channels = frame.arrange(blocks, len(devices)).contiguous()
        if window.turns and channels.shape[1] > 1:
            own_turn = torch.arange(len(devices))
            channels = channels.unflatten(1, (len(devices), -1))[own_turn, own_turn]
        if not self.drift:
            return channels, channels
        uplink, downlink = self.drift.gains(window.start)
        then = {time: torch.div(*self.drift.gains(time)) for time in set(calibrated)}
        ratios = torch.stack([then[time][device] for device, time in zip(devices, calibrated, strict=True)])
        return channels * (downlink[devices] * ratios).view(-1, 1, 1), channels * uplink[devices].view(-1, 1, 1)

    @remote
    def carry(self, window: Window, precoders: Tensor | None = None) -> None:
        """The oracle is told the senders' ``precoders``, because its CSI stands for what their pilots would show."""
        self.window, self.broken = window, {}
        frame = frame_of(self.part, window)
        if window.purpose == "beacon":
            self._downlink(frame)
        else:
            self.port.send("server", self._uplink(frame, precoders))

    def _uplink(self, frame: Frame, precoders: Tensor | None) -> Iterator[Chunk]:
        window, tag = frame.window, (frame.window.round, frame.window.index)
        sources = {device: self._source(f"device-{device}", window, frame.burst_length) for device in window.devices}
        bursts = {device: self._burst(device, window, frame.burst_length, source) for device, source in sources.items()}
        power = self.part.channel.noise + self.part.power * self.medium.link_powers.sum().item()
        samples, symbols = frame.length, frame.turns * frame.burst_symbols * (oracle_csi(self.part, frame) != "none")
        received = self.medium.uplink(frame, bursts, self._gains(window.start)[0], precoders)
        for number, (chunk, csi) in enumerate(received):
            chunk, time = chunk.cpu(), window.start + frame.length - samples
            if chunk.shape[1]:
                (chunk,) = self.chains[SERVER].digitize(window, time, [chunk], power)
            samples, symbols = samples - chunk.shape[1], symbols - (0 if csi is None else csi.shape[2])
            if last := not (samples or symbols):
                for _ in itertools.chain(*sources.values()):  # What a late burst sends past the window's end.
                    pass
            yield Chunk(
                "server", tag, number, last, window.start, frame.length, chunk, None if csi is None else csi.cpu()
            )

    def _burst(self, radio: int, window: Window, count: int, source: Iterator[Chunk]) -> Signal:
        first = next(source, None)
        chunks = itertools.chain([first] if first else [], source)
        samples = (chunk.samples for chunk in chunks if chunk.samples is not None)
        return self.chains[radio].transmit(window, first.start if first else window.start, count, samples)

    def _source(self, station: str, window: Window, count: int) -> Iterator[Chunk]:
        """A station's burst. One that breaks is noted, and is silent from there on."""
        try:
            for chunk in self.port.receive(station, (window.round, window.index)):
                if chunk.samples is None or chunk.samples.ndim != 1:
                    raise BrokenStreamError("a frame does not hold one channel of samples")
                count -= len(chunk.samples)
                if count < 0 or (chunk.last and count):
                    self.port.rejected += 1
                    raise BrokenStreamError("a burst does not have the announced length")
                yield chunk
        except BrokenStreamError as error:
            self.broken[station] = str(error)

    def _downlink(self, frame: Frame) -> None:
        part, window, tag = self.part, frame.window, (frame.window.round, frame.window.index)
        burst = self._burst(SERVER, window, frame.length, self._source("server", window, frame.length))
        start, faded = self.medium.downlink(frame, burst)
        gains = self._gains(window.start)[1]
        for device, clean in zip(window.devices, faded, strict=True):
            station, random = f"device-{device}", rng.generator(part.seed, "downlink noise", *tag, device)
            try:
                spec = next(self.port.receive(station, tag))
            except BrokenStreamError as error:
                self.broken[station] = str(error)
                continue
            signal = reader([clean * gains[device]], start)

            def air(first: int, count: int, signal: Signal = signal, random: torch.Generator = random) -> Tensor:
                return rng.complex_normal((count,), random, part.channel.noise).add_(signal(first, count))

            power = part.channel.noise + part.power * self.medium.link_powers[device].item()
            heard = self.chains[device].receive(window, spec.start, spec.count, air, power)
            self.port.send(station, stream(station, tag, spec.start, spec.count, [torch.cat(list(heard))[None]]))

    @remote
    def finish(self) -> Carried:
        try:
            self.port.flush()
        except BrokenStreamError as error:
            self.broken["emulator"] = str(error)
        true = self.medium.true_powers(self.window.start)
        if self.drift:
            true = true * power_of(self._gains(self.window.start)[0])
        powers = None if true.equal(self.medium.link_powers) else true.tolist()
        state = {
            "medium": dict(self.medium.state),
            "oscillators": {radio: chain.state for radio, chain in self.noisy.items()},
        }
        rejected, self.port.rejected = self.port.rejected, 0
        return Carried(self.broken, rejected, powers, state)

    @remote
    def restore(self, state: State) -> None:
        self.medium.state = dict(state.get("medium", {}))
        for radio, chain in self.noisy.items():
            chain.state = state.get("oscillators", {}).get(radio, {})

    def close(self) -> None:
        """It holds nothing to release."""
