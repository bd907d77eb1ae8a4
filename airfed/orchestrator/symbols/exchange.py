"""One exchange of one trial: the senders' reports, the server's plan, and the payload."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from airfed.core.batching import Number, is_batched, number
from airfed.orchestrator.metrics import costs
from airfed.orchestrator.symbols.air import SymbolAir
from airfed.orchestrator.symbols.senders import Opening, Senders
from airfed.orchestrator.symbols.sounding import SymbolSounder
from airfed.phy.channels.gaussian_sum import SenderGroup
from airfed.phy.channels.symbol_fading import Devices
from airfed.phy.payloads import Payload, for_all_senders
from airfed.phy.schemes import checks
from airfed.phy.schemes.views import ServerView
from airfed.phy.setup import State
from airfed.phy.symbol_payload import SymbolPayload
from airfed.phy.uplink_csi import UplinkCsi
from airfed.phy.window import COHERENT, Window


@dataclass
class Costs:
    """Of a round, so far."""

    energies: Tensor
    """Each sender's."""
    sent: Tensor
    """Whether each has had a burst."""
    channel_uses: int = 0
    control_bits: Number = 0
    broadcast_bits: int = 0
    exchanges: int = 0


class SymbolExchange:
    """Making one plays it up to the plan, and `receive` sends its payload."""

    def __init__(
        self,
        air: SymbolAir,
        sounder: SymbolSounder,
        senders: Senders,
        opening: Opening,
        shape: tuple[int, int],
        server_state: State,
        scratch: dict[str, Any],
    ) -> None:
        self.air = air
        self.sounder = sounder
        self.senders = senders
        self.opening = opening
        self.scheme = air.scenario.scheme
        self.devices = senders.roster.devices
        places = range(len(self.devices))
        self.window = air.schedule.window("payload", places, *shape, self.scheme.turns, self.scheme.csi)
        self.gains: Tensor | None = None
        """Those that the payload will meet, if any CSI is due before it."""
        self.true_channels: Tensor | None = None
        """As `Truth.channels`."""
        self.uplink: UplinkCsi | None = None
        if self.scheme.csi in COHERENT:
            self._give_out_csi()
        self.reports = senders.report(opening)
        self.view = self.new_view()
        self.view.state = server_state
        self.view.scratch = scratch
        self.planned = checks.planned(self.scheme, self.view)

    def new_view(self) -> ServerView:
        senders = self.senders
        deployment = senders.deployment
        return ServerView(
            setup=deployment.station,
            round=senders.round,
            length=senders.segment.count,
            devices=_listed(self.devices),
            weights=_listed(senders.roster.weights),
            link_powers=_listed(senders.roster.link_powers),
            noise_power=number(self.sounder.links.noise),
            tables=deployment.experiment.tables,
            reports=self.reports,
            prior=deployment.station.prior,
            segment=senders.segment.number,
            exchange=self.opening.exchange,
            broadcast=self.opening.broadcast,
            _channel=self.uplink.gains if self.uplink else None,
            _blocks=self.opening.blocks,
            _trials=senders.trials,
        )

    def _give_out_csi(self) -> None:
        layout = self.air.layout(self.window)
        self.gains = self.air.of_payload(layout)(self.devices)
        measured = self.sounder.measured
        if self.scheme.csi == "sounded":
            known = self.gains if measured is None else layout.on_columns(measured)[:, :, None, None]
            self.uplink = UplinkCsi.on_symbols(known, layout)
            self.opening.blocks = self.uplink.blocks
            self.true_channels = self.uplink.gains if measured is None else None
        elif measured is not None:
            on_elements = layout.on_elements(layout.on_columns(measured)[:, None, None])
            self.opening.channels = on_elements.expand(-1, self.window.slots, self.window.elements)
        else:
            self.true_channels = layout.on_elements(self.gains[:, 0])
            staleness = self.sounder.staleness(self.devices, self.window.start)
            self.opening.channels = (
                self.true_channels if staleness is None else self.true_channels * staleness[:, None, None]
            )

    def receive(self, spent: Costs) -> Tensor:
        """The server's grid. Any CSI that comes with it goes into the view."""
        planned = self.planned
        if not self.scheme.over_the_air:
            return self._exact_grid()
        payloads = []
        for elements, places in self._windows().items():
            own = tuple(places or self.window.devices)
            window = replace(self.window, devices=own, elements=elements)
            if payloads:
                window = self.air.schedule.window("payload", own, window.slots, elements, True, window.csi)
            payloads.append(self._send(window, places, spent))
            spent.channel_uses += costs.channel_uses(window)
        sending = planned.sending()
        spent.sent = torch.ones_like(spent.sent) if sending is None else spent.sent | sending
        spent.control_bits += costs.report_bits(self.scheme, self.reports) + planned.bits(self.scheme.bits)
        spent.exchanges += 1
        grid, channel = for_all_senders(payloads, self.window.devices)
        if channel is not None:
            self.view.channel = channel
        return grid

    def _windows(self) -> dict[int, list[int] | None]:
        """The places of those that send each number of elements; none if all are asked, and some are then silenced."""
        planned = self.planned
        frame_follows_senders = self.scheme.turns or (self.scheme.csi == "each" and self.sounder.estimated)
        if planned.elements is None and not frame_follows_senders and self._silences():
            return {self.window.elements: None}
        return dict(planned.places_by_elements(len(self.devices), self.window.elements))

    def _silences(self) -> bool:
        """In a batch all devices encode, whether or not they were selected."""
        selected = self.planned.selected
        return selected is None or self.senders.together or is_batched(selected)

    def _grids(self, places: list[int] | None, shape: tuple[int, int], energies: list[Tensor]) -> Iterator[SenderGroup]:
        """The groups' grids, with their rows among those that send. Their energies are added to the list."""
        planned = self.planned
        first = 0
        for rows, grids, energy in self.senders.bursts(
            self.senders.groups_at(places), planned.plan, shape, planned.precoders
        ):
            if places is None and planned.selected is not None:
                grids = torch.where(planned.selected[rows, None, None], grids, 0)
                energy = torch.where(planned.selected[rows], energy, 0)
            energies.append(energy)
            yield SenderGroup(slice(first, first + len(grids)), grids)
            first += len(grids)

    def _send(self, window: Window, places: list[int] | None, spent: Costs) -> Payload:
        air = self.air
        everyone = places is None or len(places) == len(self.devices)
        devices = self.devices if everyone else [self.devices[place] for place in places]  # type: ignore[union-attr]
        layout = air.layout(window)
        factors = self._factors(places)
        payload = SymbolPayload(layout, air.noise_power, air.random, factors)
        energies: list[Tensor] = []
        groups = self._grids(places, (window.slots, window.elements), energies)
        if air.fading.independent and window.csi in ("none", "sum") and not window.turns:
            received = payload.drawn_whole(air.true_powers(window.start, devices), groups)
        elif self.gains is not None:
            gains = self.gains if everyone else self.gains[places]
            received = payload.through(lambda rows: gains[rows], groups)
        else:
            of_devices = air.of_payload(layout)
            received = payload.through(lambda rows: of_devices(devices[rows]), groups)
        air.book(window)
        energy = torch.cat(energies)
        spent.energies = (
            spent.energies + energy if everyone else spent.energies.index_add(0, torch.tensor(places), energy)
        )
        return received

    def _factors(self, places: list[int] | None) -> Tensor | None:
        precoders = self.planned.precoders
        selected = self.planned.selected
        if places is not None:
            return None if precoders is None else precoders[places]
        if selected is None or self.scheme.csi not in ("sum", "each"):
            return precoders
        silencing = selected[:, None].to(torch.complex64)  # The server's CSI must not include those that are silent.
        return silencing if precoders is None else precoders * silencing

    def _exact_grid(self) -> Tensor:
        places = None if self._silences() else self.planned.places_by_elements(len(self.devices), 1)[1]
        groups = self._grids(places, (1, 1), [])
        if not self.scheme.turns:
            return sum(grids.sum(0, keepdim=True) for _, grids in groups)  # type: ignore[return-value]
        grids = torch.cat([grids for _, grids in groups])
        if places is not None:
            grids = grids.new_zeros(len(self.devices), *grids.shape[1:]).index_copy(0, torch.tensor(places), grids)
        return grids.flatten(0, 1)[None]


def _listed(values: Devices | Tensor) -> Any:
    """A list, as a scheme gets it from a waveform's server, unless it differs from trial to trial."""
    if not isinstance(values, Tensor):
        return list(values)
    return values if is_batched(values) else values.tolist()
