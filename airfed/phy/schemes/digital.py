"""The conventional uplink: quantize, code and take turns."""

import math
from functools import lru_cache, partial
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from airfed.core import rng
from airfed.core.threads import in_order
from airfed.phy.arrays import power_of
from airfed.phy.schemes.base import DeviceView, Plan, Report, Scheme, ServerView
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import sionna
from airfed.phy.window import Csi

CRC_BITS = 24
BITS_PER_SYMBOL = {"qpsk": 2, "16qam": 4, "64qam": 6, "256qam": 8}


class Code(NamedTuple):
    crc: Any
    encoder: Any
    decoders: tuple[Any, ...]
    mapper: Any
    demapper: Any


@lru_cache(maxsize=2)
def _code(information: int, coded: int, bits_per_symbol: int) -> Code:
    library, cpu = sionna(), {"device": "cpu"}
    encoder = library.fec.ldpc.LDPC5GEncoder(information, coded, bits_per_symbol, **cpu)
    code = Code(
        library.fec.crc.CRCEncoder("CRC24A", **cpu),
        encoder,
        tuple(library.fec.ldpc.LDPC5GDecoder(encoder, num_iter=count, **cpu) for count in (3, 20)),
        library.mapping.Mapper("qam", bits_per_symbol, **cpu),
        # For QPSK the cheaper rule is exact.
        library.mapping.Demapper("maxlog" if bits_per_symbol == 2 else "app", "qam", bits_per_symbol, **cpu),
    )
    # Sionna builds a block at its first call, which must not happen on two threads at once.
    _receive(code, torch.zeros(1, coded // bits_per_symbol, dtype=torch.complex64), torch.ones(1, 1))
    return code


class Digital(Scheme):
    """Each device in turn sends its quantized values with the 5G LDPC code and QAM. A failed block is dropped."""

    kind: str = "digital"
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

    def _sizes(self, length: int) -> tuple[int, int, int, int]:
        """Blocks, values in a block, and a block's bits before and after coding."""
        blocks = math.ceil(length / ((self.block_bits - CRC_BITS) // self.quantizer_bits))
        values = max(math.ceil(length / blocks), math.ceil(16 / self.quantizer_bits))
        information, symbol = values * self.quantizer_bits + CRC_BITS, BITS_PER_SYMBOL[self.modulation]
        return blocks, values, information, math.ceil(information / self.code_rate / symbol) * symbol

    def _blocks(self, length: int) -> tuple[int, int, Code, Tensor]:
        """Blocks, values in each, their code, and the whitening bits that make all symbols equally likely."""
        blocks, values, information, coded = self._sizes(length)
        whitening = torch.randint(2, (blocks, values * self.quantizer_bits), generator=rng.generator(0, "whitening"))
        return blocks, values, _code(information, coded, BITS_PER_SYMBOL[self.modulation]), whitening

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        blocks, _, _, coded = self._sizes(length)
        return 1, blocks * coded // BITS_PER_SYMBOL[self.modulation]

    def report(self, values: Tensor, view: DeviceView) -> Report:
        return {"peak": values.abs().max().item()}

    def plan(self, view: ServerView) -> Plan:
        return {}

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        blocks, size, code, whitening = self._blocks(len(values))
        top = 2 ** (self.quantizer_bits - 1) - 1
        levels = (values / (values.abs().max().item() or 1) * top).round().long() + top
        levels = torch.nn.functional.pad(levels, (0, blocks * size - len(values)))
        bits = (levels[:, None] >> torch.arange(self.quantizer_bits) & 1).view(blocks, -1) ^ whitening
        return code.mapper(code.encoder(code.crc(bits.float()))).flatten() * math.sqrt(view.setup.power)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        blocks, size, code, whitening = self._blocks(view.length)
        channel = view.channel * math.sqrt(view.setup.power)
        strength = power_of(channel).sum(0).clamp(min=1e-30)
        equalized = (channel.conj() * grid).sum(0) / strength
        # An estimate from pilots of the payload's power has about as much noise as the payload itself.
        noise = view.noise_power * (2 if view.setup.csi == "estimated" else 1)
        # Beyond 40 dB a device's own distortion outweighs the noise, and the demapper must not be surer than that.
        noises = (1e-4 * power_of(channel).mean((0, 2))).clamp(min=noise)
        top, total, heard = 2 ** (self.quantizer_bits - 1) - 1, torch.zeros(blocks, size), torch.zeros(blocks, 1)
        failed = 0
        jobs = [
            partial(_receive, code, y.view(blocks, -1), (own_noise / gain).view(blocks, -1))
            for y, gain, own_noise in zip(equalized, strength, noises, strict=True)
        ]
        decoded = in_order(jobs, parallel=blocks > 8)
        for (bits, good), report, weight in zip(decoded, view.reports, view.weights, strict=True):
            levels = ((bits.long() ^ whitening).view(blocks, size, -1) << torch.arange(self.quantizer_bits)).sum(-1)
            total += (levels - top) * good * (report["peak"] / top)
            heard += good * weight
            failed += int((~good).sum())
        sent = blocks * len(view.devices)
        view.metrics.update(blocks=sent, failed_blocks=failed)
        if failed:
            view.events["failed blocks"] = f"{failed} of {sent}"
        return torch.where(heard > 0, total / heard, 0).flatten()[: view.length]


def _receive(code: Code, symbols: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Each block's data bits, and whether its CRC holds. Only blocks that a few iterations miss get the full count."""
    ratios = code.demapper(symbols, noise)
    bits, good = torch.zeros(len(ratios), code.encoder.k - CRC_BITS), torch.zeros(len(ratios), dtype=torch.bool)
    for decoder in code.decoders:
        for pending in (~good).nonzero()[:, 0].split(64) if not good.all() else ():
            decoded = decoder(ratios[pending])
            bits[pending] = decoded[:, :-CRC_BITS]
            # A decoder that has heard nothing gives all zeros, whose CRC holds; whitened data is never all zeros.
            good[pending] = (code.crc(bits[pending]) == decoded).all(1) & decoded.any(1)
    return bits, good[:, None]
