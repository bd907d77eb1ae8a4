"""Getting a round's vectors to the server: segment by segment, and each of those exchange by exchange."""

from collections import Counter
from dataclasses import dataclass

import torch
from msgspec.structs import replace
from torch import Tensor

from airfed.nodes.device import Opening
from airfed.nodes.server import Decoded
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.exchange import Exchange, Exchanger
from airfed.orchestrator.link.segmenting import Segmenter
from airfed.orchestrator.link.sounding import Sounder
from airfed.phy.segments import Segment

ATTEMPTS = 4
"""How often a segment is tried when it is spoiled through no device's fault."""


@dataclass
class Delivery:
    """A segment that the server has decoded."""

    segment: Segment
    exchanges: list[Exchange]

    @property
    def last(self) -> Exchange:
        """The exchange that gave the estimate, which is of those that it selected."""
        return self.exchanges[-1]


class Uplink:
    def __init__(self, experiment: Experiment, air: Air, sounder: Sounder) -> None:
        self.experiment = experiment
        self.scheme = experiment.scenario.scheme
        self.air = air
        self.cluster = air.cluster
        self.sounder = sounder
        self.exchanger = Exchanger(experiment, air, sounder)

    def send(self, devices: list[int]) -> list[Delivery]:
        """All segments; or none, if one has failed."""
        self.devices = devices
        self.segmenter = Segmenter(self.experiment)
        deliveries = []
        with self.experiment.without_autograd():
            while delivery := self._send_segment():
                deliveries.append(delivery)
                if delivery.segment.is_last:
                    return deliveries
                self.segmenter.done(delivery.segment)
        return []

    def commit_memories(self, deliveries: list[Delivery]) -> None:
        """Keep what the selected devices have put into their error memories, now that their bursts have been used."""
        memories = self.air.states.memories
        changed: dict[int, Tensor] = {}
        for delivery in deliveries:
            for device in delivery.last.selected:
                memory = delivery.last.kept[device].memory
                if memory is None:
                    continue
                if device not in changed:
                    earlier = memories.get(device)
                    changed[device] = torch.zeros(delivery.segment.length) if earlier is None else earlier.clone()
                delivery.segment.write(memory.detach(), changed[device])
        memories.update(changed)

    def _send_segment(self) -> Delivery | None:
        """A spoiled one is repeated alone, without the devices that keep spoiling it. Its air is still counted."""
        faults = Counter[int]()
        failures = 0
        while self.devices and failures < ATTEMPTS:
            try:
                senders = self._sound(self.devices, may_calibrate=self.segmenter.is_at_start)
                if senders:
                    return self._exchange_until_decoded(senders)
            except SpoiledError as spoiled:
                self._go_back(self.devices)
                faults.update(spoiled.devices)
                self.devices = [device for device in self.devices if self.air.may_go_on(device, faults[device])]
                self.cluster.record("server", "discarded an uplink", f"{len(self.devices)} devices remain")
                if not spoiled.devices:
                    failures += 1
                continue
            if self.segmenter.is_at_start:
                return None
            failures += 1  # Nobody has heard this beacon, but much of the round is done.
        return None

    def _go_back(self, devices: list[int]) -> None:
        """Give the nodes the states with which the segment began."""
        self.air.restore(["server", *(self.air.names[device] for device in devices)])

    def _sound(self, devices: list[int], may_calibrate: bool) -> list[int]:
        return self.sounder.sound(devices, may_calibrate) if self.scheme.over_the_air else devices

    def _exchange_until_decoded(self, devices: list[int]) -> Delivery | None:
        """It has the same senders throughout, since the scheme may keep something for each."""
        segment = self.segmenter.next(len(devices), self.sounder.conditions)
        first_shape = self.experiment.shape_of(segment.count)
        exchanges = [self.exchanger.play(devices, Opening(segment, 0, {}), first_shape)]
        while exchanges[-1].selected:
            decoded = self._decode(exchanges[-1])
            if decoded.next_exchange is None:
                self._keep_states(exchanges[-1], decoded)
                return Delivery(segment, exchanges)
            if missing := set(devices).difference(self._sound(devices, may_calibrate=False)):
                raise SpoiledError(missing)
            opening = Opening(segment, len(exchanges), decoded.next_exchange.broadcast)
            exchanges.append(self.exchanger.play(devices, opening, decoded.next_exchange.shape or first_shape))
        self.cluster.record("server", "selected no device")
        self._go_back(devices)
        return None

    def _decode(self, exchange: Exchange) -> Decoded:
        decoded: Decoded = self.cluster.ask("server", "decode", exchange.exact_grid)
        for event, detail in decoded.events.items():
            self.cluster.record("server", event, detail)
        return decoded

    def _keep_states(self, last: Exchange, decoded: Decoded) -> None:
        states = self.air.states
        states.server = replace(states.server, scheme=decoded.scheme_state)
        for device, kept in last.kept.items():
            states.devices[self.air.names[device]] = kept.state
