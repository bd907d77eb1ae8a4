"""All of a scenario's interferers together, as the server's antennas receive them."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.channels.medium import UplinkChunk
from airfed.phy.interferers.base import Interferer, Source
from airfed.phy.setup import Setup
from airfed.phy.site.link_budget import LinkBudget
from airfed.phy.symbol_layout import SymbolLayout
from airfed.phy.window import Window


class Interference:
    def __init__(self, interferers: list[Interferer], budget: LinkBudget | None, setup: Setup) -> None:
        self.interferers = interferers
        self.setup = setup
        self.amplitudes = torch.tensor([math.sqrt(interferer.power(budget)) for interferer in interferers])
        self.seeds = [rng.key(setup.seed, "interferer", number) for number in range(len(interferers))]

    @cached_property
    def sources(self) -> list[Source]:
        return [own.source(self.setup, seed) for own, seed in zip(self.interferers, self.seeds, strict=True)]

    def links(self, random: torch.Generator) -> Tensor:
        """One round's gains with the interferers' levels in them, ``[antennas, interferers]``."""
        return torch.stack([own.link(self.setup.antennas, random) for own in self.interferers], 1) * self.amplitudes

    def links_of_round(self, round_: int) -> Tensor:
        """Those that waveforms meet."""
        return self.links(rng.generator(self.setup.seed, "interferers' links", round_))

    def covariance(self, links: Tensor) -> Tensor:
        """Across the antennas and averaged over time, ``[antennas, antennas]`` in double precision."""
        duty_cycles = torch.tensor([interferer.duty_cycle for interferer in self.interferers])
        precise = links.to(torch.complex128)
        return (precise * duty_cycles) @ precise.mH

    def added_to(self, received: Iterator[UplinkChunk], window: Window) -> Iterator[UplinkChunk]:
        links = self.links_of_round(window.round)
        time = window.start
        for samples, csi in received:
            if count := samples.shape[1]:
                sent = torch.stack([self._sent(number, time, count) for number in range(len(self.interferers))])
                samples = samples.cpu().addmm(links, sent)
                time += count
            yield UplinkChunk(samples, csi)

    def _sent(self, number: int, first: int, count: int) -> Tensor:
        interferer = self.interferers[number]
        samples = self.sources[number](first, count)
        if interferer.duty_cycle == 1:
            return samples
        bursts = self._bursts(interferer, first + torch.arange(count))
        numbers, places = bursts.unique_consecutive(return_inverse=True)
        lots = torch.tensor([abs(rng.uniform(self.seeds[number], "burst", burst)) for burst in numbers.tolist()])
        return samples * (lots < interferer.duty_cycle)[places]

    def _bursts(self, interferer: Interferer, times: Tensor) -> Tensor:
        """The number of the burst that each time in samples falls in."""
        return times // max(1, round(interferer.burst * self.setup.ofdm.sample_rate))

    def on_grid(self, links: Tensor, layout: SymbolLayout, random: torch.Generator) -> Tensor:
        """Without a waveform, ``[antennas, turns · slots, elements]``. Each is Gaussian, and on for whole symbols."""
        frame = layout.frame
        slots = frame.turns * frame.window.slots
        symbols = torch.arange(slots * frame.data_symbols).view(slots, -1, 1)
        middles = frame.window.start + symbols * frame.ofdm.symbol_length + frame.ofdm.symbol_length // 2
        sent = []
        for interferer in self.interferers:
            elements = rng.complex_normal((slots, frame.window.elements), random)
            if interferer.duty_cycle < 1:
                numbers, places = self._bursts(interferer, middles).unique_consecutive(return_inverse=True)
                is_on = torch.rand(len(numbers), generator=random) < interferer.duty_cycle
                elements = elements * layout.on_elements(is_on[places])
            sent.append(elements.flatten())
        return (links @ torch.stack(sent)).unflatten(1, (slots, -1))
