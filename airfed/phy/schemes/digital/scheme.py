"""The keys of `digital`, and its exchanges."""

import importlib
import math
from functools import partial
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core.errors import BadKeyError
from airfed.core.progress import Progress
from airfed.core.threads import in_order
from airfed.phy.channels.base import Channel
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.schemes.base import Scheme
from airfed.phy.schemes.digital import forecast, link_adaptation
from airfed.phy.schemes.digital.block_code import BlockCode, DecodedBlocks
from airfed.phy.schemes.digital.equalizer import equalize
from airfed.phy.schemes.digital.harq import Attempt, Reception, Transmission
from airfed.phy.schemes.digital.link_adaptation import HIGHEST_CODE_RATE, Demand, Format
from airfed.phy.schemes.digital.qam import BITS_PER_SYMBOL
from airfed.phy.schemes.digital.quantizer import Quantizer
from airfed.phy.schemes.messages import NextExchange, Plan, Report
from airfed.phy.schemes.views import DeviceView, ServerView, Tables
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import sionna
from airfed.phy.window import Csi

MODULATIONS = tuple(BITS_PER_SYMBOL.values())
DEFAULT_REPEATS = 4
DEFAULT_USES_PER_BIT = 32.0
OUTAGE_WITH_REPEATS = 0.5
"""A repeat makes up for a deep fade, but nothing wins back the symbols that a good one did not need."""
OUTAGE_WITHOUT_REPEATS = 0.02
LAST_MARGIN = 1.15
"""On the information of an attempt that no other may follow."""
FIRST_INCREMENT = 0.1
"""The least information in the first repeat, as a share of a block's bits. It doubles with each further one."""
FEW_BLOCKS = 8
"""With more blocks than this for each sender, the senders are decoded on several threads."""


class Digital(Scheme):
    """Each device in turn sends its quantized values with the 5G LDPC code and QAM, as fast as its link allows.

    Failed blocks are repeated, and dropped if they keep failing.
    """

    kind: str = "digital"
    separable: ClassVar[bool] = True
    csi: ClassVar[Csi] = "sum"  # In a device's own turn, the sum is its channel.
    turns: ClassVar[bool] = True

    quantizer_bits: int = Field(8, ge=2, le=16)
    """Bits per value, on a uniform scale up to the device's largest."""
    modulation: Literal["qpsk", "16qam", "64qam", "256qam"] | None = None
    """The constellation. By default it is chosen for each device and attempt."""
    code_rate: float | None = Field(None, ge=0.34, le=HIGHEST_CODE_RATE)
    """Of the LDPC code in a block's first attempt. By default it is chosen for each device."""
    block_bits: int = Field(1024, ge=64, le=8448)
    """The most bits in a block before coding, its 24-bit CRC included."""
    repeats: int | None = Field(None, ge=0, le=16)
    """The most attempts after a block's first. By default 4, or none if `modulation` and `code_rate` are both given."""
    most_uses_per_bit: float = Field(DEFAULT_USES_PER_BIT, ge=2, le=1024)
    """The channel uses that all attempts of a block may take for each of its bits. One that needs more is dropped."""

    @model_validator(mode="after")
    def _limit_takes_effect(self) -> Self:
        if self.most_uses_per_bit != DEFAULT_USES_PER_BIT and self.code_rate and not self._most_repeats:
            raise BadKeyError(
                "most_uses_per_bit",
                f"{self.most_uses_per_bit:g} limits nothing with a fixed code_rate and no repeats; "
                "remove it or code_rate, or give repeats",
            )
        return self

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("blocks", "failed_blocks", "repeated_blocks") if self._most_repeats else ("blocks", "failed_blocks")

    @property
    def _is_stated(self) -> bool:
        """Whether the keys leave nothing to choose for a first attempt."""
        return self.modulation is not None and self.code_rate is not None

    @property
    def _most_repeats(self) -> int:
        if self.repeats is not None:
            return self.repeats
        return 0 if self._is_stated else DEFAULT_REPEATS

    @property
    def _adapts(self) -> bool:
        return not self._is_stated or self._most_repeats > 0

    @property
    def _modulations(self) -> tuple[int, ...]:
        """The bits per symbol of those that may be used."""
        return (BITS_PER_SYMBOL[self.modulation],) if self.modulation else MODULATIONS

    def preload(self) -> None:
        sionna()
        importlib.import_module("airfed.phy.schemes.digital.belief_propagation")

    def prepare(self, setup: Setup, channel: Channel | None, progress: Progress) -> Tables:
        if self._is_stated:
            return {}
        channel = channel or Rayleigh(frequency_correlation=1)  # Real radios have no model.
        return {"fades": forecast.typical_fades(setup, channel)}

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        quantizer = self._quantizer(length)
        return 1, quantizer.blocks * self._nominal_format(quantizer).symbols

    def bits(self, name: str) -> int:
        in_plan = {"modulation": 2, "symbols": self._most_symbols(self.block_bits).bit_length(), "failed": 1}
        return in_plan.get(name) or super().bits(name)

    def report(self, values: Tensor, view: DeviceView) -> Report:
        return {} if view.exchange else {"peak": values.abs().max().item()}

    def plan(self, view: ServerView) -> Plan:
        """Each sender's ``modulation`` and ``symbols`` per block; in a repeat also which have ``failed``."""
        if view.exchange:
            return view.scratch["repeat"]
        if self._is_stated:
            return {}
        return self._told([self._first_format(view, place) for place in range(len(view.devices))])

    def burst_elements(self, view: ServerView) -> list[int] | None:
        if not view.plan:
            return None
        blocks = self._quantizer(view.length).blocks
        sent_blocks = view.plan["failed"].sum(1) if view.exchange else blocks
        return (sent_blocks * torch.tensor(view.plan["symbols"])).tolist()

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        quantizer = self._quantizer(len(values))
        attempt = self._attempt(view.plan, quantizer, view)
        if not view.exchange:
            view.scratch["transmission"] = Transmission(_code(quantizer, attempt.format), quantizer.to_bits(values))
        return view.scratch["transmission"].send(attempt) * math.sqrt(view.setup.power)

    def decode(self, grid: Tensor, view: ServerView) -> Tensor | NextExchange:
        """In each block, the weighted mean of the senders whose CRC holds; zero if there is none."""
        quantizer = self._quantizer(view.length)
        own_plans = [{name: row[place] for name, row in view.plan.items()} for place in range(len(view.devices))]
        attempts = [self._attempt(plan, quantizer, view) for plan in own_plans]
        if not view.exchange:
            view.scratch["peaks"] = [report["peak"] for report in view.reports]
            view.scratch["receptions"] = [self._reception(quantizer, attempt.format) for attempt in attempts]
        receptions: list[Reception] = view.scratch["receptions"]
        self._receive(grid, view, attempts, receptions)

        if self._most_repeats:
            repeated = [len(attempt.blocks) for attempt in attempts] if view.exchange else []
            view.metrics["repeated_blocks"] = sum(repeated)
        if view.exchange < self._most_repeats and (repeat := self._plan_repeat(receptions)):
            view.scratch["repeat"] = repeat
            return NextExchange()

        if not self._is_stated:
            for place, reception in enumerate(receptions):
                forecast.remember(view, place, reception.link(reception.bursts[0]))
        _count_losses(receptions, view)
        return _weighted_mean(receptions, view.scratch["peaks"], view.weights, quantizer)[: view.length]

    def _quantizer(self, length: int) -> Quantizer:
        return Quantizer.for_length(length, self.quantizer_bits, self.block_bits)

    # Choosing formats

    def _nominal_format(self, quantizer: Quantizer) -> Format:
        """That of the keys, with QPSK and the rate 1/2 for what they leave open. Segments are cut to suit it."""
        return Format.at_rate(quantizer.information_bits, self._modulations[0], self.code_rate or 0.5)

    def _first_format(self, view: ServerView, place: int) -> Format:
        information_bits = self._quantizer(view.length).information_bits
        link = forecast.forecast(view, place, OUTAGE_WITH_REPEATS if self._most_repeats else OUTAGE_WITHOUT_REPEATS)
        demand = Demand(information_bits, self._margin(repeats=0))
        if self.code_rate:
            return link_adaptation.densest(demand, link, self._modulations, self.code_rate)
        best = link_adaptation.shortest(demand, link, self._modulations, self._most_symbols(information_bits))
        # A link that seems hopeless gets a short burst, from which the server sees whether it is.
        return best or Format.at_rate(information_bits, self._modulations[0], HIGHEST_CODE_RATE)

    def _plan_repeat(self, receptions: list[Reception]) -> Plan | None:
        """None if no sender has a failed block that is worth it."""
        formats = [self._repeat_format(reception) for reception in receptions]
        if not any(formats):
            return None
        failed = torch.stack([~reception.decoded.passed for reception in receptions])
        is_silent = torch.tensor([format_ is None for format_ in formats])
        failed[is_silent] = False
        silence = Format(self._modulations[0], symbols=0)
        return self._told([format_ or silence for format_ in formats]) | {"failed": failed}

    def _repeat_format(self, reception: Reception) -> Format | None:
        """One that brings what is missing, over the channel that the latest burst has shown."""
        if not len(reception.failed):
            return None
        information_bits = reception.code.information_bits
        repeats_so_far = len(reception.bursts) - 1
        demand = Demand(
            information_bits,
            margin=self._margin(repeats_so_far + 1),
            sent_bits=reception.sent_bits,
            gathered=reception.gathered(),
            least=FIRST_INCREMENT * 2**repeats_so_far * information_bits,
        )
        latest = reception.bursts[-1]
        modulations = self._modulations
        if reception.distortion or repeats_so_far:
            # The link is worse than its noise explains. A sparser constellation bears that better, and shows it better.
            sparser = tuple(bits for bits in modulations if bits < latest.attempt.format.bits_per_symbol)
            modulations = sparser or modulations[:1]
        symbols_left = self._most_symbols(information_bits) - reception.sent_symbols
        return link_adaptation.shortest(demand, reception.link(latest), modulations, symbols_left)

    def _margin(self, repeats: int) -> float:
        """For the attempt with which a block has had so many repeats."""
        return LAST_MARGIN if repeats == self._most_repeats else 1.0

    def _most_symbols(self, information_bits: int) -> int:
        return math.floor(self.most_uses_per_bit * information_bits)

    def _told(self, formats: list[Format]) -> Plan:
        """The senders' formats as entries of a plan."""
        plan = {"symbols": [format_.symbols for format_ in formats]}
        if not self.modulation:
            plan["modulation"] = [MODULATIONS.index(format_.bits_per_symbol) for format_ in formats]
        return plan

    # Sending and receiving

    def _attempt(self, plan: Plan, quantizer: Quantizer, view: DeviceView | ServerView) -> Attempt:
        """What a sender's own part of the plan tells it to send."""
        format_ = self._nominal_format(quantizer)
        if "modulation" in plan:
            format_ = format_._replace(bits_per_symbol=MODULATIONS[int(plan["modulation"])])
        if "symbols" in plan:
            format_ = format_._replace(symbols=int(plan["symbols"]))
        blocks = plan["failed"].nonzero()[:, 0] if view.exchange else torch.arange(quantizer.blocks)
        scrambling = torch.zeros(len(blocks), format_.coded_bits, dtype=torch.bool)
        if self._adapts:  # Otherwise values that never change would keep the same few symbols, whatever their power.
            scrambling.random_(generator=view.shared_generator("scrambling"))
        return Attempt(format_, blocks, scrambling)

    def _reception(self, quantizer: Quantizer, first: Format) -> Reception:
        bits = torch.zeros(quantizer.blocks, quantizer.data_bits)
        passed = torch.zeros(quantizer.blocks, dtype=torch.bool)
        return Reception(_code(quantizer, first), DecodedBlocks(bits, passed), self._adapts)

    def _receive(self, grid: Tensor, view: ServerView, attempts: list[Attempt], receptions: list[Reception]) -> None:
        elements = [len(attempt.blocks) * attempt.format.symbols for attempt in attempts]
        equalized = equalize(grid, view, elements, self._adapts)
        jobs = []
        for reception, attempt, heard in zip(receptions, attempts, equalized, strict=True):
            if heard:
                jobs.append(partial(reception.receive, attempt, heard))
        most_blocks = max(len(attempt.blocks) for attempt in attempts)
        list(in_order(jobs, parallel=most_blocks > FEW_BLOCKS))


def _code(quantizer: Quantizer, first: Format) -> BlockCode:
    return BlockCode.for_rate(quantizer.information_bits, quantizer.information_bits / first.coded_bits)


def _count_losses(receptions: list[Reception], view: ServerView) -> None:
    blocks = sum(len(reception.decoded.passed) for reception in receptions)
    failed_blocks = sum(len(reception.failed) for reception in receptions)
    view.metrics.update(blocks=blocks, failed_blocks=failed_blocks)
    if failed_blocks:
        view.events["failed blocks"] = f"{failed_blocks} of {blocks}"


def _weighted_mean(
    receptions: list[Reception], peaks: list[float], weights: list[float], quantizer: Quantizer
) -> Tensor:
    """Of the senders whose block has passed, ``[blocks · values per block]``."""
    total = torch.zeros(quantizer.blocks, quantizer.values_per_block)
    weight_heard = torch.zeros(quantizer.blocks, 1)
    for reception, peak, weight in zip(receptions, peaks, weights, strict=True):
        passed = reception.decoded.passed[:, None]
        step_size = peak / quantizer.peak_steps
        total += quantizer.to_steps(reception.decoded.bits) * passed * step_size
        weight_heard += passed * weight
    return torch.where(weight_heard > 0, total / weight_heard, 0).flatten()
