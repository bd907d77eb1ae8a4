"""Getting a round's vectors to the server: sounding, reports, the plan and the payload."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from airfed.nodes.device import Encoded, Grant, Sent
from airfed.nodes.server import Planned, Senders
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.sounding import Sounder
from airfed.phy.schemes.base import Plan, Scheme, own_part
from airfed.phy.window import Window

ATTEMPTS = 3
"""How often an uplink is tried when it is spoiled through no device's fault."""


@dataclass
class Payload:
    """One that has reached the server. Its lists have an entry for each sender."""

    window: Window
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


class Uplink:
    def __init__(self, experiment: Experiment, air: Air, sounder: Sounder) -> None:
        self.experiment = experiment
        self.scheme = experiment.scenario.scheme
        self.air = air
        self.cluster = air.cluster
        self.sounder = sounder

    def send(self, devices: list[int]) -> Payload | None:
        """Run the uplink, again with the survivors if it is spoiled. The air of a failed one is still counted."""
        # Without autograd's bookkeeping small rounds are a sixth faster, but a user's scheme may need it.
        is_built_in = type(self.scheme) in Scheme.kinds.values()
        attempt = self._over_the_air if self.scheme.over_the_air else self._error_free
        blameless_failures = 0
        while devices and blameless_failures < ATTEMPTS:
            try:
                with torch.inference_mode(is_built_in):
                    return attempt(devices)
            except SpoiledError as spoiled:
                self.air.restore(["server", *(self.air.names[device] for device in devices)])
                if not spoiled.devices:
                    blameless_failures += 1
                devices = [device for device in devices if device not in spoiled.devices]
                self.cluster.record("server", "discarded an uplink", f"{len(devices)} devices remain")
        return None

    def _over_the_air(self, devices: list[int]) -> Payload | None:
        devices = self.sounder.sound(devices)
        if not devices:
            return None
        window = self.air.schedule.window(
            "payload", devices, *self.experiment.shape, self.scheme.turns, self.scheme.csi
        )
        csi = None
        if self.scheme.csi == "transmit" and self.experiment.scenario.csi == "oracle":
            csi = self.air.transmit_csi(window, [self.sounder.calibrated_at(device) for device in devices])
        senders = self._collect_reports(window, csi.known if csi else None)
        planned: Planned = self.cluster.ask("server", "plan", senders)
        grants = [_grant(planned, sender) for sender in range(len(devices))]
        sent = self.air.uplink(window, "transmit", grants, planned.precoders).sent
        self._keep_states(devices, sent)
        true_powers = self.air.true_powers()
        return Payload(
            window,
            senders,
            planned.plan,
            sent,
            true_powers=[true_powers[device] for device in devices] if true_powers else None,
            true_channels=csi.true if csi else None,
            sounding_bits=self.sounder.control_bits,
        )

    def _error_free(self, devices: list[int]) -> Payload:
        """The uplink of a scheme that is not over the air: its grids take the control plane."""
        window = self.air.schedule.window("payload", devices, *self.experiment.shape)
        senders = self._collect_reports(window, None)
        planned: Planned = self.cluster.ask("server", "plan", senders)
        plans = [(own_part(planned.plan, sender),) for sender in range(len(devices))]
        encoded: list[Encoded] = self._ask_each(devices, "encode", plans)
        self._keep_states(devices, encoded)
        grids = torch.stack([own.grid for own in encoded])
        grid = grids.flatten(0, 1) if self.scheme.turns else grids.sum(0)
        return Payload(window, senders, planned.plan, exact_grid=grid[None])

    def _collect_reports(self, window: Window, oracle_channels: Tensor | None) -> Senders:
        devices = list(window.devices)
        weights = self.experiment.shares(devices)
        links = [self.sounder.links[device] for device in devices]
        channels = [None] * len(devices) if oracle_channels is None else oracle_channels.unbind()
        arguments = [(window, *own) for own in zip(weights, links, channels, strict=True)]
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
