"""The conventional uplink: quantize, code and take turns."""

import math
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.threads import in_order
from airfed.phy.arrays import power_of
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.block_code import CRC_BITS, BlockCode, DecodedBlocks, block_code
from airfed.phy.schemes.messages import Plan, Report
from airfed.phy.schemes.views import DeviceView, ServerView
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import sionna
from airfed.phy.window import Csi

BITS_PER_SYMBOL = {"qpsk": 2, "16qam": 4, "64qam": 6, "256qam": 8}
LEAST_DATA_BITS = 16
"""A shorter block is padded."""
LEAST_CHANNEL_ENERGY = 1e-30
"""Keeps the equalizer from dividing by zero."""
DISTORTION = 1e-4
"""Beyond 40 dB a device's own distortion outweighs the noise, and the demapper must not be surer than that."""
FEW_BLOCKS = 8
"""With more blocks than this for each sender, the senders are decoded on several threads."""


class _Layout(NamedTuple):
    """How a device's vector is cut into blocks of equal size."""

    blocks: int
    values_per_block: int
    data_bits: int
    """Of one block, before its CRC."""
    coded_bits: int
    bits_per_symbol: int

    def code(self) -> BlockCode:
        return block_code(self.data_bits + CRC_BITS, self.coded_bits, self.bits_per_symbol)

    def whitening(self) -> Tensor:
        """Bits that are added to the data to make all symbols equally likely, ``[blocks, data bits]``."""
        return torch.randint(2, (self.blocks, self.data_bits), generator=rng.generator(0, "whitening"))


class Digital(Scheme):
    """Each device in turn sends its quantized values with the 5G LDPC code and QAM. A failed block is dropped."""

    kind: str = "digital"
    separable: ClassVar[bool] = True
    csi: ClassVar[Csi] = "sum"  # In a device's own turn, the sum is its channel.
    turns: ClassVar[bool] = True
    columns: ClassVar[tuple[str, ...]] = ("blocks", "failed_blocks")

    quantizer_bits: int = Field(8, ge=2, le=16)
    """Bits per value, on a uniform scale up to the device's largest."""
    modulation: Literal["qpsk", "16qam", "64qam", "256qam"] = "qpsk"
    """The constellation."""
    code_rate: float = Field(0.5, ge=0.34, le=0.9)
    """Of the LDPC code."""
    block_bits: int = Field(1024, ge=64, le=8448)
    """The most bits in a block before coding, its 24-bit CRC included."""

    def preload(self) -> None:
        sionna()

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        layout = self._layout(length)
        return 1, layout.blocks * layout.coded_bits // layout.bits_per_symbol

    def report(self, values: Tensor, view: DeviceView) -> Report:
        return {"peak": values.abs().max().item()}

    def plan(self, view: ServerView) -> Plan:
        return {}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        layout = self._layout(len(values))
        bits = self._quantize(values, layout) ^ layout.whitening()
        return layout.code().encode(bits).flatten() * math.sqrt(view.setup.power)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        """In each block, the weighted mean of the senders whose CRC holds; zero if there is none."""
        layout = self._layout(view.length)
        whitening = layout.whitening()
        total = torch.zeros(layout.blocks, layout.values_per_block)
        weight_heard = torch.zeros(layout.blocks, 1)
        failed_blocks = 0
        for decoded, report, weight in zip(_receive(grid, view, layout), view.reports, view.weights, strict=True):
            passed = decoded.passed[:, None]
            steps = self._signed_steps(decoded.bits.long() ^ whitening, layout)
            step_size = report["peak"] / self._peak_steps()
            total += steps * passed * step_size
            weight_heard += passed * weight
            failed_blocks += int((~passed).sum())
        sent_blocks = layout.blocks * len(view.devices)
        view.metrics.update(blocks=sent_blocks, failed_blocks=failed_blocks)
        if failed_blocks:
            view.events["failed blocks"] = f"{failed_blocks} of {sent_blocks}"
        means = torch.where(weight_heard > 0, total / weight_heard, 0)
        return means.flatten()[: view.length]

    def _layout(self, length: int) -> _Layout:
        most_values = (self.block_bits - CRC_BITS) // self.quantizer_bits
        least_values = math.ceil(LEAST_DATA_BITS / self.quantizer_bits)
        blocks = math.ceil(length / most_values)
        values_per_block = max(math.ceil(length / blocks), least_values)
        data_bits = values_per_block * self.quantizer_bits
        bits_per_symbol = BITS_PER_SYMBOL[self.modulation]
        symbols = math.ceil((data_bits + CRC_BITS) / self.code_rate / bits_per_symbol)
        return _Layout(blocks, values_per_block, data_bits, symbols * bits_per_symbol, bits_per_symbol)

    def _peak_steps(self) -> int:
        """The quantizer's steps from zero to a device's largest magnitude."""
        return 2 ** (self.quantizer_bits - 1) - 1

    def _quantize(self, values: Tensor, layout: _Layout) -> Tensor:
        """From ``[length]`` values to ``[blocks, data bits]``: offset binary, with the least significant bit first."""
        peak = values.abs().max().item() or 1
        steps = (values / peak * self._peak_steps()).round().long()
        padding = layout.blocks * layout.values_per_block - len(values)
        levels = torch.nn.functional.pad(steps + self._peak_steps(), (0, padding))
        bits = (levels[:, None] >> torch.arange(self.quantizer_bits)) & 1
        return bits.view(layout.blocks, -1)

    def _signed_steps(self, bits: Tensor, layout: _Layout) -> Tensor:
        """From the bits of `_quantize` to each value's steps from zero, ``[blocks, values per block]``."""
        bits = bits.view(layout.blocks, layout.values_per_block, -1)
        levels = (bits << torch.arange(self.quantizer_bits)).sum(-1)
        return levels - self._peak_steps()


def _receive(grid: Tensor, view: ServerView, layout: _Layout) -> Iterator[DecodedBlocks]:
    """Each sender's blocks from ``[antennas, senders, elements]``, by maximum-ratio combining: ``hᴴ·y / hᴴ·h``."""
    channel = view.channel * math.sqrt(view.setup.power)
    channel_powers = power_of(channel)
    channel_energies = channel_powers.sum(0).clamp(min=LEAST_CHANNEL_ENERGY)
    equalized = (channel.conj() * grid).sum(0) / channel_energies
    noise_power = view.noise_power
    if view.setup.csi == "estimated":
        noise_power *= 2  # An estimate from pilots of the payload's power has about as much noise as the payload.
    noise_or_distortion = (DISTORTION * channel_powers.mean((0, 2))).clamp(min=noise_power)
    code = layout.code()
    jobs = []
    for symbols, energies, noise in zip(equalized, channel_energies, noise_or_distortion, strict=True):
        equalized_noise = noise / energies
        jobs.append(partial(code.decode, symbols.view(layout.blocks, -1), equalized_noise.view(layout.blocks, -1)))
    return in_order(jobs, parallel=layout.blocks > FEW_BLOCKS)
