"""One exchange of one trial: the senders' reports, the server's plan, and the payload."""

from collections.abc import Iterator
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from airfed.core.batching import as_no_key, is_batched, number
from airfed.orchestrator.symbols.air import SymbolAir
from airfed.orchestrator.symbols.senders import Opening, Senders
from airfed.orchestrator.symbols.sounding import SymbolSounder
from airfed.phy.channels.gaussian_sum import SenderGroup
from airfed.phy.channels.symbol_fading import Devices
from airfed.phy.payloads import Payload, for_all_senders
from airfed.phy.schemes import checks
from airfed.phy.schemes.views import ServerView
from airfed.phy.setup import State
from airfed.phy.symbol_layout import SymbolLayout
from airfed.phy.symbol_payload import SymbolPayload
from airfed.phy.uplink_csi import UplinkCsi
from airfed.phy.window import COHERENT, Window

Places = list[int] | None
"""Those, among the senders, of the devices that encode. With none all do, and the unselected are silenced."""


class SymbolExchange:
    """Making one plays it up to the plan, and `receive` sends its payload."""

    def __init__(
        self,
        air: SymbolAir,
        sounder: SymbolSounder,
        senders: Senders,
        opening: Opening,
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
        self.window = air.schedule.window("payload", places, *opening.shape, self.scheme.turns, self.scheme.csi)
        """As it is announced."""
        self.windows: list[Window] = []
        """As they are sent."""
        self.energies = torch.zeros(len(places), dtype=torch.float64)
        self.gains: Tensor | None = None
        """Those that the payload will meet, if any CSI is due before it."""
        self.true_channels: Tensor | None = None
        """As `Truth.channels`."""
        self.uplink_gains: Tensor | None = None
        if self.scheme.csi in COHERENT:
            self._give_out_csi()
        self.reports = senders.report(opening)
        self.view = self.new_view()
        self.view.state = server_state
        self.view.scratch = scratch
        self.planned = checks.planned(self.scheme, self.view)

    def new_view(self) -> ServerView:
        roster = self.senders.roster
        deployment = self.air.deployment
        devices = as_no_key(roster.devices) if isinstance(roster.devices, Tensor) else roster.devices
        return ServerView(
            setup=deployment.station,
            round=roster.round,
            length=self.senders.segment.count,
            devices=_listed(devices),
            weights=_listed(deployment.experiment.lent(roster.weights)),
            link_powers=_listed(deployment.experiment.lent(roster.link_powers)),
            noise_power=number(self.sounder.links.noise),
            tables=deployment.tables,
            reports=self.reports,
            prior=deployment.station.prior,
            segment=self.senders.segment.number,
            exchange=self.opening.exchange,
            broadcast=self.opening.broadcast,
            _channel=deployment.experiment.lent(self.uplink_gains),
            _blocks=self.opening.blocks,
            _channel_errors=self.sounder.channel_errors,
            _covariance=self.sounder.covariance,
            _trials=roster.streams,
            _in_batch=is_batched(roster.values),
        )

    def _give_out_csi(self) -> None:
        layout = self.air.layout(self.window)
        self.gains = self.air.of_payload(layout)(self.devices)
        measured = self.sounder.measured
        known = self._outdated(layout, self.devices)
        if self.scheme.csi == "sounded":
            if measured is not None:
                known = layout.on_columns(measured)[:, :, None, None]
            self.uplink_gains, self.opening.blocks = UplinkCsi.on_symbols(
                self.gains if known is None else known, layout
            )
            self.true_channels = self.uplink_gains if known is None else None
        elif measured is not None:
            on_elements = layout.on_elements(layout.on_columns(measured)[:, None, None])
            self.opening.channels = on_elements.expand(-1, self.window.slots, self.window.elements)
        else:
            self.true_channels = layout.on_elements(self.gains[:, 0])
            channels = self.true_channels if known is None else layout.on_elements(known[:, 0])
            staleness = self.sounder.staleness(self.devices, self.window.start)
            self.opening.channels = channels if staleness is None else channels * staleness[:, None, None]

    def _outdated(self, layout: SymbolLayout, devices: Devices) -> Tensor | None:
        """The gains that an oracle with an age knows, shaped as those of a payload."""
        gains = self.air.outdated(layout.frame.window.start, devices)
        return None if gains is None else layout.on_columns(gains)[:, :, None, None]

    def receive(self) -> Tensor:
        """The server's grid. Any CSI that comes with it goes into the view."""
        if not self.scheme.over_the_air:
            return self._exact_grid()
        payloads = []
        for elements, places in self._places_by_elements().items():
            window = replace(self.window, devices=tuple(places or self.window.devices), elements=elements)
            if self.windows:
                window = self.air.schedule.window("payload", window.devices, window.slots, elements, True, window.csi)
            layout = self.air.layout(window)
            payload = self._send(layout, places)
            payloads.append(payload._replace(grid=self.air.interfered(payload.grid, layout)))
            self.air.book(window, self._factors(places))
            self.windows.append(window)
        grid, channel = for_all_senders(payloads, self.window.devices)
        if channel is not None:
            self.view.channel = self.air.deployment.experiment.lent(channel)
        return grid

    def _places_by_elements(self) -> dict[int, Places]:
        frame_follows_senders = self.scheme.turns or (self.scheme.csi == "each" and self.sounder.estimated)
        are_alike = self.planned.elements is None
        if are_alike and (self.planned.selected is None or (self._is_in_a_batch() and not frame_follows_senders)):
            return {self.window.elements: None}
        return dict(self.planned.places_by_elements(len(self.devices), self.window.elements))

    def _is_in_a_batch(self) -> bool:
        """There all devices encode, whether or not they were selected."""
        return self.senders.together or is_batched(self.view.selected)

    def _grids(self, places: Places, shape: tuple[int, int]) -> Iterator[SenderGroup]:
        """The groups' grids, with their rows among those that encode. Once all are taken, their energies are known."""
        selected = self.planned.selected
        first = 0
        count = len(places or self.devices)
        # A list of small tensors would pin the groups' freed memory, and take gigabytes for thousands of devices.
        spent = self.senders.values.new_empty(count, dtype=torch.float64)
        for rows, grids, energy in self.senders.bursts(places, self.planned, shape):
            if places is None and selected is not None:
                grids = torch.where(selected[rows, None, None], grids, 0)
                energy = torch.where(selected[rows], energy, 0)
            own = slice(first, first + len(grids))
            if len(grids) == count:
                spent = energy
            else:
                spent[own] = energy
            yield SenderGroup(own, grids)
            first = own.stop
        self.energies = spent if places is None else self.energies.scatter(0, torch.tensor(places), spent)

    def _send(self, layout: SymbolLayout, places: Places) -> Payload:
        air = self.air
        window = layout.frame.window
        devices = _at(self.devices, places)
        outdated = self._outdated(layout, devices) if window.csi in ("sum", "each") else None
        payload = SymbolPayload(layout, air.noise_power, air.random, self._factors(places), outdated)
        groups = self._grids(places, (window.slots, window.elements))
        if self.gains is not None:
            gains = self.gains if places is None else self.gains[places]
            return payload.through(lambda rows: gains[rows], groups)
        if air.fading.independent and window.csi != "each" and not window.turns:
            return payload.drawn_whole(air.true_powers(window.start, devices), groups)
        gains_of = air.of_payload(layout)
        return payload.through(lambda rows: gains_of(devices[rows]), groups)

    def _factors(self, places: Places) -> Tensor | None:
        precoders = self.planned.precoders
        selected = self.planned.selected
        if places is not None:
            return None if precoders is None else precoders[places]
        if selected is None or self.scheme.csi not in ("sum", "each"):
            return precoders
        silencing = selected[:, None].to(torch.complex64)  # The server's CSI must not include those that are silent.
        return silencing if precoders is None else precoders * silencing

    def _exact_grid(self) -> Tensor:
        places = None
        if self.planned.selected is not None and not self._is_in_a_batch():
            places = self.planned.selected.nonzero()[:, 0].tolist()
        groups = self._grids(places, self.opening.shape)
        if not self.scheme.turns:
            return torch.stack([grids.sum(0) for _, grids in groups]).sum(0, keepdim=True)
        grids = torch.cat([grids for _, grids in groups])
        if places is not None:
            grids = grids.new_zeros(len(self.devices), *grids.shape[1:]).index_copy(0, torch.tensor(places), grids)
        return grids.flatten(0, 1)[None]


def _at(devices: Devices, places: Places) -> Devices:
    if places is None:
        return devices
    return devices[places] if isinstance(devices, Tensor) else [devices[place] for place in places]


def _listed(values: Devices) -> Any:
    """A list, as a scheme gets it from a waveform's server, unless it differs from trial to trial."""
    if not isinstance(values, Tensor):
        return list(values)
    return values if is_batched(values) else values.tolist()
