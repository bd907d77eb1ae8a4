"""One exchange: the senders' reports, the server's plan, and the payload."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from airfed.nodes.device import Assignment, Encoded, Grant, Kept, Opening, Sent
from airfed.nodes.server import Senders
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.sounding import Sounder
from airfed.phy.frame import Frame
from airfed.phy.resource_grid import ResourceMapper
from airfed.phy.schemes.messages import Planned
from airfed.phy.segments import Segment
from airfed.phy.uplink_csi import UplinkCsi
from airfed.phy.window import Window


@dataclass
class Exchange:
    """One that has reached the server. Its lists have an entry for each sender, and its dictionaries go by device."""

    opening: Opening
    senders: Senders
    planned: Planned
    sounding_bits: int
    memories: list[Tensor | None]
    """Those that the senders began the segment with."""
    true_channels: Tensor | None = None
    """If the oracle gave CSI before the payload."""
    true_powers: list[float] | None = None
    """Unknown on real radios."""
    windows: list[Window] = field(default_factory=list)
    """Those of its payload. There are several if the senders take turns of different lengths."""
    sent: dict[int, Sent] = field(default_factory=dict)
    kept: dict[int, Kept] = field(default_factory=dict)
    exact_grid: Tensor | None = None
    """For a scheme that is not over the air: what the server is to decode."""

    @property
    def selected(self) -> list[int]:
        """The devices that were."""
        devices = self.senders.devices
        if self.planned.selected is None:
            return devices
        return [device for device, flag in zip(devices, self.planned.selected.tolist(), strict=True) if flag]


class Exchanger:
    def __init__(self, experiment: Experiment, air: Air, sounder: Sounder) -> None:
        self.experiment = experiment
        self.scenario = experiment.scenario
        self.scheme = experiment.scenario.scheme
        self.air = air
        self.cluster = air.cluster
        self.sounder = sounder

    def play(self, devices: list[int], opening: Opening, shape: tuple[int, int]) -> Exchange:
        """Raises `SpoiledError` if it cannot be used."""
        window = self.air.schedule.window("payload", devices, *shape, self.scheme.turns, self.scheme.csi)
        exchange = self._plan(window, opening)
        if exchange.selected and self.scheme.over_the_air:
            self._over_the_air(exchange, window)
        elif exchange.selected:
            self._error_free(exchange)
        if silent := [device for device in devices if device not in exchange.kept]:
            exchange.kept.update(zip(silent, self._ask_each(silent, "kept", [()] * len(silent)), strict=True))
        return exchange

    def _plan(self, window: Window, opening: Opening) -> Exchange:
        """Give out any CSI that is due before the payload, collect the reports, and have the server answer them."""
        devices = list(window.devices)
        has_oracle = self.scenario.csi == "oracle"
        oracle_channels: Sequence[Tensor | None] = [None] * len(devices)
        true_channels = None
        uplink_gains = None
        if self.scheme.csi == "transmit" and has_oracle:
            csi = self.air.transmit_csi(window, [self.sounder.calibrated_at(device) for device in devices])
            oracle_channels = self.experiment.lent(csi.known).unbind()
            true_channels = csi.true
        if self.scheme.csi == "sounded":
            uplink_gains, blocks = self._uplink_csi(window)
            opening = replace(opening, blocks=blocks)
            true_channels = self.experiment.lent(uplink_gains) if has_oracle else None
        weights = self.experiment.shares(devices)
        links = [self.sounder.links[device] for device in devices]
        memories = [self._memory(device, opening.segment) for device in devices]
        assignments = map(Assignment, weights, links, oracle_channels, memories)
        senders = Senders(
            round=window.round,
            devices=devices,
            weights=weights,
            link_powers=[link.power for link in links],
            noise_power=self.sounder.noise,
            reports=self._ask_each(devices, "report", [(window, opening, own) for own in assignments]),
            exchange=opening.exchange,
            channel=uplink_gains,
            blocks=opening.blocks,
            channel_errors=self.sounder.channel_errors,
            covariance=self.sounder.covariance,
        )
        planned: Planned = self.cluster.ask("server", "plan", senders, opening.segment)
        return Exchange(opening, senders, planned, self.sounder.control_bits, memories, true_channels)

    def _uplink_csi(self, window: Window) -> UplinkCsi:
        gains = self.sounder.sounded.gains if self.sounder.sounded else self.air.uplink_gains(window)
        if gains.shape[-1] == 1:
            return UplinkCsi.flat(gains)
        return UplinkCsi.at(gains, ResourceMapper(Frame(self.scenario, window)).positions())

    def _memory(self, device: int, segment: Segment) -> Tensor | None:
        memory = self.air.states.memories.get(device)
        return None if memory is None else segment.of(memory)

    def _over_the_air(self, exchange: Exchange, announced: Window) -> None:
        """Senders whose bursts are equally long share a window. The first takes the place of the one announced."""
        planned = exchange.planned
        devices = exchange.senders.devices
        grants = self._grants(planned, len(devices))
        for elements, places in planned.places_by_elements(len(devices), announced.elements).items():
            own = tuple(devices[place] for place in places)
            if exchange.windows:
                window = self.air.schedule.window("payload", own, announced.slots, elements, True, announced.csi)
            elif own != announced.devices or elements != announced.elements:
                window = replace(announced, devices=own, elements=elements)
            else:
                window = announced
            precoders = None if planned.precoders is None else planned.precoders[places]
            arrival = self.air.uplink(window, "transmit", [grants[place] for place in places], precoders)
            exchange.windows.append(window)
            for device, sent in zip(own, arrival.sent, strict=True):
                assert sent.kept
                exchange.sent[device] = sent
                exchange.kept[device] = sent.kept
        if true_powers := self.air.true_powers():
            exchange.true_powers = [true_powers[device] for device in devices]

    def _grants(self, planned: Planned, senders: int) -> list[Grant]:
        precoders = [None] * senders if planned.precoders is None else planned.precoders.unbind()
        delays = self.sounder.sounded.delays if self.sounder.sounded else [0.0] * senders
        return list(map(Grant, planned.plan.parts(senders), precoders, delays))

    def _error_free(self, exchange: Exchange) -> None:
        """The payload of a scheme that is not over the air takes the control plane."""
        devices = exchange.senders.devices
        plans = dict(zip(devices, exchange.planned.plan.parts(len(devices)), strict=True))
        selected = exchange.selected
        answers: list[Encoded] = self._ask_each(selected, "encode", [(plans[device],) for device in selected])
        grids = {}
        for device, encoded in zip(selected, answers, strict=True):
            grids[device] = encoded.grid
            exchange.kept[device] = encoded.kept
        if self.scheme.turns:
            silence = torch.zeros_like(answers[0].grid)
            exchange.exact_grid = torch.cat([grids.get(device, silence) for device in devices])[None]
        else:
            exchange.exact_grid = torch.stack(list(grids.values())).sum(0)[None]

    def _ask_each(self, devices: list[int], method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        names = [self.air.names[device] for device in devices]
        answers = self.cluster.call([Call(name, method, own) for name, own in zip(names, arguments, strict=True)])
        if len(answers) < len(names):
            raise SpoiledError({device for device, name in zip(devices, names, strict=True) if name not in answers})
        return [answers[name] for name in names]
