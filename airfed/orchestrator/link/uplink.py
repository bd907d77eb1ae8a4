"""Getting a round's vectors to the server. Each segment has its sounding, reports, plan and payload."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from airfed.nodes.device import Assignment, Encoded, Grant, Sent
from airfed.nodes.server import Decoded, Planned, Senders
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.segmenting import Segmenter
from airfed.orchestrator.link.sounding import Sounder
from airfed.phy.schemes.base import Scheme, own_part
from airfed.phy.schemes.views import Plan
from airfed.phy.segments import Segment
from airfed.phy.window import Window

ATTEMPTS = 4
"""How often a segment is tried when it is spoiled through no device's fault."""


@dataclass
class Payload:
    """That of a segment that has reached the server. Its lists have an entry for each sender."""

    window: Window
    segment: Segment
    senders: Senders
    plan: Plan
    sent: list[Sent] = field(default_factory=list)
    true_powers: list[float] | None = None
    """Unknown on real radios."""
    true_channels: Tensor | None = None
    """If the oracle gave the devices their CSI."""
    sounding_bits: int = 0
    exact_grid: Tensor | None = None
    """For a scheme that is not over the air: what the server is to decode."""

    def weighted(self, vectors: dict[int, Tensor]) -> Tensor:
        """What its senders meant to add up, ``[senders, values]``, given each device's whole vector."""
        values = torch.stack([self.segment.of(vectors[device]) for device in self.senders.devices])
        return values.mul_(torch.tensor(self.senders.weights)[:, None])


class Uplink:
    def __init__(self, experiment: Experiment, air: Air, sounder: Sounder) -> None:
        self.experiment = experiment
        self.scheme = experiment.scenario.scheme
        self.air = air
        self.cluster = air.cluster
        self.sounder = sounder

    def send(self, devices: list[int]) -> list[Payload]:
        """The payloads of all segments, of which the server has yet to decode the last; or none, if one has failed."""
        # Without autograd's bookkeeping small rounds are a sixth faster, but a user's scheme may need it.
        is_built_in = type(self.scheme) in Scheme.kinds.values()
        self.devices = devices
        self.segmenter = Segmenter(self.experiment, self.air)
        payloads = []
        while True:
            with torch.inference_mode(is_built_in):
                payload = self._send_segment()
            if payload is None:
                return []
            payloads.append(payload)
            if payload.segment.is_last:
                return payloads
            self._decode()
            self.segmenter.done(payload.segment)

    def _send_segment(self) -> Payload | None:
        """A spoiled one is repeated alone, without the devices that keep spoiling it. Its air is still counted."""
        attempt = self._over_the_air if self.scheme.over_the_air else self._error_free
        faults = Counter[int]()
        failures = 0
        while self.devices and failures < ATTEMPTS:
            try:
                payload = attempt(self.devices)
            except SpoiledError as spoiled:
                self.air.restore(["server", *(self.air.names[device] for device in self.devices)])
                faults.update(spoiled.devices)
                self.devices = [device for device in self.devices if self._may_go_on(device, faults[device])]
                self.cluster.record("server", "discarded an uplink", f"{len(self.devices)} devices remain")
                if not spoiled.devices:
                    failures += 1
                continue
            if payload or self.segmenter.is_at_start:
                return payload
            failures += 1  # Nobody has heard this beacon, but much of the round is done.
        return None

    def _may_go_on(self, device: int, faults: int) -> bool:
        return not faults or (faults < self.air.chances and self.cluster.present(self.air.names[device]))

    def _decode(self) -> None:
        decoded: Decoded = self.cluster.ask("server", "decode")
        self.air.states.server = replace(self.air.states.server, scheme=decoded.scheme_state)
        for event, detail in decoded.events.items():
            self.cluster.record("server", event, detail)

    def _over_the_air(self, devices: list[int]) -> Payload | None:
        devices = self.sounder.sound(devices, may_calibrate=self.segmenter.is_at_start)
        if not devices:
            return None
        segment = self.segmenter.next(self.sounder.heard)
        shape = self.experiment.shape_of(segment.count)
        window = self.air.schedule.window("payload", devices, *shape, self.scheme.turns, self.scheme.csi)
        csi = None
        if self.scheme.csi == "transmit" and self.experiment.scenario.csi == "oracle":
            csi = self.air.transmit_csi(window, [self.sounder.calibrated_at(device) for device in devices])
        senders = self._collect_reports(window, segment, csi.known if csi else None)
        planned: Planned = self.cluster.ask("server", "plan", senders, segment)
        grants = [_grant(planned, sender) for sender in range(len(devices))]
        sent = self.air.uplink(window, "transmit", grants, planned.precoders).sent
        self._keep_states(devices, sent)
        true_powers = self.air.true_powers()
        return Payload(
            window=window,
            segment=segment,
            senders=senders,
            plan=planned.plan,
            sent=sent,
            true_powers=[true_powers[device] for device in devices] if true_powers else None,
            true_channels=csi.true if csi else None,
            sounding_bits=self.sounder.control_bits,
        )

    def _error_free(self, devices: list[int]) -> Payload:
        """The uplink of a scheme that is not over the air: its grids take the control plane."""
        window = self.air.schedule.window("payload", devices, *self.experiment.shape)
        segment = Segment.whole(self.experiment.length)
        senders = self._collect_reports(window, segment, None)
        planned: Planned = self.cluster.ask("server", "plan", senders, segment)
        plans = [(own_part(planned.plan, sender),) for sender in range(len(devices))]
        encoded: list[Encoded] = self._ask_each(devices, "encode", plans)
        self._keep_states(devices, encoded)
        grids = torch.stack([own.grid for own in encoded])
        grid = grids.flatten(0, 1) if self.scheme.turns else grids.sum(0)
        return Payload(window, segment, senders, planned.plan, exact_grid=grid[None])

    def _collect_reports(self, window: Window, segment: Segment, oracle_channels: Tensor | None) -> Senders:
        devices = list(window.devices)
        weights = self.experiment.shares(devices)
        links = [self.sounder.links[device] for device in devices]
        channels = [None] * len(devices) if oracle_channels is None else oracle_channels.unbind()
        arguments = [(window, segment, Assignment(*own)) for own in zip(weights, links, channels, strict=True)]
        reports = self._ask_each(devices, "report", arguments)
        return Senders(window.round, devices, weights, [link.power for link in links], self.sounder.noise, reports)

    def _ask_each(self, devices: list[int], method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        names = [self.air.names[device] for device in devices]
        answers = self.cluster.call([Call(name, method, own) for name, own in zip(names, arguments, strict=True)])
        if len(answers) < len(names):
            raise SpoiledError({device for device, name in zip(devices, names, strict=True) if name not in answers})
        return [answers[name] for name in names]

    def _keep_states(self, devices: list[int], answers: Sequence[Sent | Encoded]) -> None:
        for device, answer in zip(devices, answers, strict=True):
            self.air.states.devices[self.air.names[device]] = answer.state


def _grant(planned: Planned, sender: int) -> Grant:
    precoder = None if planned.precoders is None else planned.precoders[sender]
    return Grant(own_part(planned.plan, sender), precoder)
