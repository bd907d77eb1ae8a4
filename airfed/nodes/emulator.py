"""The channel emulator: the air between the stations, and the faults of their radios."""

import itertools
from collections.abc import Iterator

import msgspec
import torch
from torch import Tensor

from airfed.core import rng
from airfed.nodes.config import EmulatorConfig
from airfed.nodes.remote import remote
from airfed.nodes.transport.ports import BrokenStreamError, Chunk, Port, stream
from airfed.phy import uplink_csi
from airfed.phy.arrays import power_of
from airfed.phy.channels.medium import UplinkChunk, oracle_csi
from airfed.phy.frame import Frame
from airfed.phy.impairments.chain import SERVER, chains_of
from airfed.phy.impairments.drift import DriftProcess, LinkGains
from airfed.phy.impairments.oscillator import PhaseWalk
from airfed.phy.resource_grid import MapperCache
from airfed.phy.setup import State
from airfed.phy.stream import Signal, reader
from airfed.phy.window import Window

MOST_STRETCH = 2e-3
"""A device that corrects its sample clock makes its burst longer or shorter."""


class EmulatorState(msgspec.Struct, frozen=True):
    """What the emulator keeps from window to window."""

    medium: State = {}
    oscillators: dict[str, PhaseWalk] = {}
    """Of each radio that has phase noise, by its index."""


class Survey(msgspec.Struct):
    """The oracle's slow knowledge."""

    link_powers: list[float]
    noise_power: float


class TransmitCsi(msgspec.Struct, array_like=True):
    """The oracle's fast knowledge of a window. Both are ``[devices, slots or 1, elements or 1]``."""

    known: Tensor
    """As each device would know it."""
    true: Tensor


class Carried(msgspec.Struct, array_like=True):
    """How a window went."""

    broken: dict[str, str]
    """The stations whose streams could not be used, and why."""
    rejected: int
    link_powers: list[float] | None
    """The true ones, if they are not those at the start."""
    state: EmulatorState


class Emulator:
    """A window is `carry` and then `finish`. It has no clock of its own: time is what each window says."""

    def __init__(self, config: EmulatorConfig, port: Port, mappers: MapperCache) -> None:
        self.config = config
        self.port = port
        self.mappers = mappers
        self.medium = config.open_channel()
        self.interference = config.open_interference()
        self.chains = chains_of(config.impairments, config)
        self.noisy_oscillators = {
            str(radio): chain.oscillator for radio, chain in self.chains.items() if chain.faults.phase_noise_hz
        }
        self.drift = DriftProcess(config.drift, config) if config.drift.active else None
        ones = torch.ones(config.devices, dtype=torch.complex64)
        self.without_drift = LinkGains(ones, ones)
        self.broken: dict[str, str] = {}

    def _drift_gains(self, time: int) -> LinkGains:
        return self.drift.gains(time) if self.drift else self.without_drift

    @remote
    def survey(self, time: int) -> Survey:
        return Survey(self.medium.mean_powers(time).tolist(), self.config.channel.noise)

    @remote
    def oracle(self, window: Window, calibrated_at: list[int]) -> TransmitCsi:
        """A device sees its downlink, and turns that into its uplink by the ratio of its chains when calibrated."""
        channels = self._coming_channels(window)
        if not self.drift:
            return TransmitCsi(channels, channels)
        devices = list(window.devices)
        now = self.drift.gains(window.start)
        ratios_at = {}
        for time in set(calibrated_at):
            then = self.drift.gains(time)
            ratios_at[time] = then.uplink / then.downlink
        ratios = torch.stack([ratios_at[time][device] for device, time in zip(devices, calibrated_at, strict=True)])
        return TransmitCsi(
            known=channels * (now.downlink[devices] * ratios).view(-1, 1, 1),
            true=channels * now.uplink[devices].view(-1, 1, 1),
        )

    def _coming_channels(self, window: Window) -> Tensor:
        """Each sender's gains in its own burst, ``[devices, slots or 1, elements or 1]``."""
        mapper = self.mappers.of(self.config, window)
        blocks = [(block, gains[:, 0]) for block, gains in self.medium.preview(mapper.frame)]
        _, first = blocks[0]
        if window.turns:
            return mapper.arrange(blocks, 1).reshape(len(window.devices), window.slots, -1)
        if first.shape[1:] == (1, 1) and all(gains is first or gains.equal(first) for _, gains in blocks):
            return first
        return mapper.arrange(blocks, len(window.devices)).contiguous()

    @remote
    def uplink_gains(self, window: Window) -> Tensor:
        """What a perfect sounding would show of a payload's channels. See `uplink_csi.from_preview`."""
        frame = self.mappers.of(self.config, window).frame
        gains = uplink_csi.from_preview(self.medium.preview(frame), self.config.ofdm.subcarriers)
        return gains * self._drift_gains(window.start).uplink[list(window.devices), None, None]

    @remote
    def downlink_gains(self, window: Window) -> Tensor:
        """Those that the model will meet, ``[devices, elements or 1]``."""
        drift = self._drift_gains(window.start).downlink[list(window.devices), None]
        return self._coming_channels(window)[:, 0] * (drift * self._transmit_gain(window))

    @remote
    def covariance(self, round_: int) -> Tensor:
        """Of noise and interference at the server's antennas, averaged over a round."""
        covariance = self.config.channel.noise * torch.eye(self.config.antennas, dtype=torch.complex128)
        if self.interference:
            covariance += self.interference.covariance(self.interference.links_of_round(round_))
        return covariance

    @remote
    def carry(self, window: Window, precoders: Tensor | None = None) -> None:
        """The oracle is told the senders' ``precoders``, because its CSI stands for what their pilots would show."""
        self.window = window
        self.broken = {}
        frame = self.mappers.of(self.config, window).frame
        if window.is_downlink:
            self._downlink(frame)
        else:
            self.port.send("server", self._uplink(frame, precoders))

    def _uplink(self, frame: Frame, precoders: Tensor | None) -> Iterator[Chunk]:
        window = frame.window
        sources = {device: self._source(f"device-{device}", window, frame.burst_length) for device in window.devices}
        bursts = {device: self._burst(device, window, frame.burst_length, source) for device, source in sources.items()}
        nominal_power = self._nominal_power(self.medium.link_powers.sum().item())
        samples_sent = 0
        csi_symbols_owed = 0 if oracle_csi(self.config, frame) == "none" else frame.turns * frame.burst_symbols
        if window.devices:
            received = self.medium.uplink(frame, bursts, self._drift_gains(window.start).uplink, precoders)
        else:
            received = self._noise_alone(frame)
        if self.interference:
            received = self.interference.added_to(received, window)
        for number, (samples, csi) in enumerate(received):
            samples = samples.cpu()
            if samples.shape[1]:
                (samples,) = self.chains[SERVER].digitize(window, window.start + samples_sent, [samples], nominal_power)
                samples_sent += samples.shape[1]
            if csi is not None:
                csi = csi.cpu()
                csi_symbols_owed -= csi.shape[2]
            last = samples_sent == frame.length and not csi_symbols_owed
            if last:
                for _ in itertools.chain(*sources.values()):  # What a late burst sends past the window's end.
                    pass
            yield Chunk("server", window.tag, number, last, window.start, frame.length, samples, csi)

    def _noise_alone(self, frame: Frame) -> Iterator[UplinkChunk]:
        config = self.config
        random = rng.generator(config.seed, "noise", *frame.window.tag)
        yield UplinkChunk(rng.complex_normal((config.antennas, frame.length), random, config.channel.noise), None)

    def _nominal_power(self, link_power: float) -> float:
        """Per resource element at a receiver. Its impairments' levels are relative to this."""
        return self.config.channel.noise + self.config.power * link_power

    def _burst(self, radio: int, window: Window, count: int, source: Iterator[Chunk]) -> Signal:
        """A station's samples as they leave its antenna."""
        first = next(source, None)
        if first is None:
            return self.chains[radio].transmit(window, window.start, count, [])
        samples = (chunk.samples for chunk in itertools.chain([first], source) if chunk.samples is not None)
        return self.chains[radio].transmit(window, first.start, first.count, samples)

    def _source(self, station: str, window: Window, count: int) -> Iterator[Chunk]:
        """A station's burst. One that breaks is noted, and is silent from there on."""
        missing = 0
        try:
            for chunk in self.port.receive(station, window.tag):
                if chunk.samples is None or chunk.samples.ndim != 1:
                    raise BrokenStreamError("a frame does not hold one channel of samples")
                if not chunk.number:
                    missing = chunk.count
                missing -= chunk.samples.numel()
                is_plausible = abs(chunk.count - count) <= 2 + MOST_STRETCH * count
                if missing < 0 or (chunk.last and missing) or not is_plausible:
                    self.port.rejected += 1
                    raise BrokenStreamError("a burst does not have the announced length")
                yield chunk
        except BrokenStreamError as error:
            self.broken[station] = str(error)

    def _downlink(self, frame: Frame) -> None:
        window = frame.window
        burst = self._burst(SERVER, window, frame.length, self._source("server", window, frame.length))
        start, faded = self.medium.downlink(frame, burst)
        gains = self._drift_gains(window.start).downlink * self._transmit_gain(window)
        for device, samples in zip(window.devices, faded, strict=True):
            try:
                self._deliver(window, device, reader([samples * gains[device]], start))
            except BrokenStreamError as error:
                self.broken[f"device-{device}"] = str(error)

    def _transmit_gain(self, window: Window) -> float:
        """The server's. As in a real radio, it changes neither the samples nor how hard they drive its parts."""
        downlink = self.config.analog_downlink
        return downlink.amplitude if downlink and window.purpose == "model" else 1.0

    def _deliver(self, window: Window, device: int, signal: Signal) -> None:
        """Send a device the samples that it listens for, with its noise and its receiver's faults."""
        station = f"device-{device}"
        request = next(self.port.receive(station, window.tag))
        random = rng.generator(self.config.seed, "downlink noise", *window.tag, device)

        def noisy(first: int, count: int) -> Tensor:
            return rng.complex_normal((count,), random, self.config.channel.noise).add_(signal(first, count))

        nominal_power = self._nominal_power(self.medium.link_powers[device].item() * self._transmit_gain(window) ** 2)
        chunks = self.chains[device].receive(window, request.start, request.count, noisy, nominal_power)
        samples = torch.cat(list(chunks))[None]
        self.port.send(station, stream(station, window.tag, request.start, request.count, [samples]))

    @remote
    def finish(self) -> Carried:
        try:
            self.port.flush()
        except BrokenStreamError as error:
            self.broken["emulator"] = str(error)
        rejected = self.port.rejected
        self.port.rejected = 0
        walks = {radio: oscillator.walk for radio, oscillator in self.noisy_oscillators.items()}
        return Carried(self.broken, rejected, self._changed_link_powers(), EmulatorState(self.medium.state(), walks))

    def _changed_link_powers(self) -> list[float] | None:
        powers = self.medium.true_powers(self.window.start)
        if self.drift:
            powers = powers * power_of(self.drift.gains(self.window.start).uplink)
        return None if powers.equal(self.medium.link_powers) else powers.tolist()

    @remote
    def restore(self, state: EmulatorState) -> None:
        self.medium.restore(state.medium)
        for radio, oscillator in self.noisy_oscillators.items():
            oscillator.walk = state.oscillators.get(radio, PhaseWalk())

    def close(self) -> None:
        """It holds nothing to release."""
