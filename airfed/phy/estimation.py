"""What a receiver measures from known symbols."""

import math
from collections.abc import Iterable, Iterator

import msgspec
import torch
from torch import Tensor

from airfed.phy.arrays import energy_of, power_of
from airfed.phy.frame import Block, Frame, known_symbol

Symbols = Iterable[tuple[Block, Tensor]]


class Sounding(msgspec.Struct):
    """One measurement for each turn of a window."""

    power: list[float] = []
    """Received energy per element, noise included."""
    gain: list[tuple[float, float]] = []
    """Real and imaginary part."""
    delay: list[float] = []
    """In samples."""


def measure_energy(frame: Frame, symbols: Symbols) -> Sounding:
    """Each turn's power, and its mean delay from the phase step between neighbouring subcarriers."""
    ofdm = frame.ofdm
    energy, steps = [0.0] * frame.turns, [0j] * frame.turns
    for block, received in symbols:
        gains = received * known_symbol(ofdm.subcarriers).conj()
        energy[block.turn] += energy_of(gains)
        steps[block.turn] += complex((gains[..., 1:] * gains[..., :-1].conj()).sum().item())
    count = frame.setup.antennas * frame.burst_symbols * ofdm.subcarriers
    # Where neighbours fade independently, or noise prevails, the step says nothing about delay.
    delays = [
        -math.atan2(step.imag, step.real) / (2 * math.pi) * ofdm.fft_size if abs(step) > 0.5 * total else 0.0
        for step, total in zip(steps, energy, strict=True)
    ]
    return Sounding(power=[total / count for total in energy], delay=delays)


def measure_reciprocity(frame: Frame, symbols: Symbols) -> Sounding:
    """The gain and delay that remain when each device cancels the phase of its downlink channel."""
    ofdm, fine = frame.ofdm, 16
    received = torch.stack([block[0, 0] for _, block in symbols]) * known_symbol(ofdm.subcarriers).conj()
    bins = torch.zeros(len(received), fine * ofdm.fft_size, dtype=torch.complex64)
    bins[:, (ofdm.frequencies * ofdm.fft_size).round().long()] = received
    profile = power_of(torch.fft.ifft(bins)).double()
    peak = profile.argmax(1, keepdim=True)
    before, top, after = profile.gather(1, (peak + torch.tensor([-1, 0, 1])) % profile.shape[1]).unbind(1)
    vertex = ((before - after) / (2 * (before - 2 * top + after))).nan_to_num(0, 0, 0)
    delays = (peak[:, 0] + vertex) / fine
    gains = (received * ofdm.delay(-delays)).mean(1) / math.sqrt(frame.setup.power)
    return Sounding(gain=[(gain.real, gain.imag) for gain in gains.tolist()], delay=delays.tolist())


class ChannelEstimator:
    """Least-squares CSI at the pilots of a payload frame, interpolated linearly in time between them."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.pilots: list[Tensor] = []

    def observe(self, block: Block, symbols: Tensor) -> None:
        within = torch.arange(block.first, block.first + block.symbols) % self.frame.slot_symbols
        self.pilots.append(symbols[:, torch.isin(within, self.frame.pilot_positions)])

    def gains(self) -> Iterator[tuple[Block, Tensor]]:
        """Blocks of ``[group, antennas, symbols, subcarriers]``: one sum, or one channel for each device."""
        frame, setup = self.frame, self.frame.setup
        groups, group = frame.pilot_positions.shape
        measured = torch.cat(self.pilots, 1) * (known_symbol(frame.ofdm.subcarriers).conj() / math.sqrt(setup.power))
        measured = measured.view(setup.antennas, frame.turns, -1, group, frame.ofdm.subcarriers).permute(1, 3, 2, 0, 4)
        positions, member = frame.pilot_positions.T, torch.arange(group)[:, None]
        for block in frame.blocks(frame.block_symbols(group * setup.antennas)):
            symbol = torch.arange(block.first, block.first + block.symbols)
            within = symbol % frame.slot_symbols
            left = (torch.searchsorted(positions[0].contiguous(), within, right=True) - 1).clamp(max=groups - 2)
            share = (within - positions[:, left]) / (positions[:, left + 1] - positions[:, left])
            index = symbol // frame.slot_symbols * groups + left
            start, end = measured[block.turn][member, index], measured[block.turn][member, index + 1]
            yield block, (start + (end - start) * share[..., None, None]).transpose(1, 2)
