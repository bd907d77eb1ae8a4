"""A payload without a waveform: ``y = Σ h·x + n`` on each element, and the CSI that comes with it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.arrays import power_of
from airfed.phy.channels.gaussian_sum import SenderGroup, draw_received, draw_received_and_channel
from airfed.phy.payloads import Payload
from airfed.phy.pilots import PilotPattern
from airfed.phy.symbol_layout import SymbolLayout


@dataclass
class SymbolPayload:
    """One window's. Its groups of senders hold their grids, ``[senders in the group, slots, elements]``."""

    layout: SymbolLayout
    noise_power: float
    random: torch.Generator
    factors: Tensor | None
    """What multiplies each sender's link, ``[senders, subcarriers or 1]``: its precoder, and 0 if it is silent."""
    outdated: Tensor | None
    """The gains that the server's CSI is made from, if they are not those that the payload meets."""

    def through(self, gains_of: Callable[[slice], Tensor], groups: Iterable[SenderGroup]) -> Payload:
        """``gains_of`` gives those of some senders, as `SymbolFading.of_payload` does."""
        window = self.layout.frame.window
        faded = []
        channels = []
        for rows, sent in groups:
            gains = self._with_factors(gains_of(rows), rows)
            faded.append(self._faded(self.on_data(gains), sent))
            if window.csi in ("sum", "each"):
                known = gains if self.outdated is None else self._with_factors(self.outdated[rows], rows)
                channels.append(self._seen(known, rows))
            if not window.turns:  # Only the sums are kept, however many devices send.
                faded = [sum(faded[1:], faded[0])]
                if window.csi == "sum":
                    channels = [sum(channels[1:], channels[0])]
        signal = faded[0] if len(faded) == 1 else torch.cat(faded, 1)
        grid = rng.complex_normal(signal.shape, self.random, self.noise_power) + signal
        return Payload(window, grid, self._csi(torch.cat(channels)) if channels else None)

    def drawn_whole(self, link_powers: Tensor, groups: Iterable[SenderGroup]) -> Payload:
        """The exact shortcut for independent fading, on links of ``[senders]`` mean powers."""
        frame = self.layout.frame
        window = frame.window
        shape = (frame.setup.antennas, window.slots, window.elements)
        if self.factors is not None:  # A phase makes no difference to a circular fade.
            link_powers = link_powers * power_of(self.factors[:, 0])
        if window.csi == "none":
            return Payload(window, draw_received(groups, link_powers, self.noise_power, shape, self.random), None)
        return Payload(window, *draw_received_and_channel(groups, link_powers, self.noise_power, shape, self.random))

    def on_data(self, gains: Tensor) -> Tensor:
        """From gains on all of a slot's symbols to ``[senders, antennas, slots or 1, elements or 1]``."""
        pilots = self.layout.frame.pilots
        if pilots and gains.shape[3] > 1:
            gains = gains[:, :, :, pilots.is_data.nonzero()[:, 0]]
        return self.layout.on_elements(gains)

    def _with_factors(self, gains: Tensor, rows: slice) -> Tensor:
        if self.factors is None:
            return gains
        return gains * self.layout.on_columns(self.factors[rows])[:, None, None, None]

    def _faded(self, gains: Tensor, sent: Tensor) -> Tensor:
        """``[antennas, turns · slots, elements]``."""
        if self.layout.frame.window.turns:
            return (gains * sent[:, None]).transpose(0, 1).flatten(1, 2)
        if gains.shape[1] > 1 and gains.shape[2:] == (1, 1):
            return (gains[:, :, 0, 0].T @ sent.flatten(1)).unflatten(1, sent.shape[1:])
        return (gains * sent[:, None]).sum(0)

    def _seen(self, gains: Tensor, rows: slice) -> Tensor:
        """What the server would know without noise: ``[senders or 1, antennas, slots or 1, elements or 1]``."""
        frame = self.layout.frame
        if frame.window.csi == "sum" and not frame.window.turns:
            gains = gains.sum(0, keepdim=True)
        pilots = frame.pilots
        if pilots is None or gains.shape[3] == 1:
            return self.on_data(gains)
        members = torch.arange(len(gains)) + rows.start
        positions = pilots.positions.T[members % pilots.group_size]
        at_pilots = gains.transpose(1, 3)[torch.arange(len(gains))[:, None], positions].transpose(1, 3)
        return self._interpolated(at_pilots, pilots, members)

    def _csi(self, channels: Tensor) -> Tensor:
        """What `_seen` gave for all groups, with the noise of any pilots, and shaped as a scheme gets it."""
        frame = self.layout.frame
        window = frame.window
        links, antennas = channels.shape[:2]
        if frame.pilots:
            shape = (links, antennas, window.slots, frame.pilots.groups, self.layout.columns)
            noise = rng.complex_normal(shape, self.random, self.noise_power / frame.setup.power)
            channels = channels + self._interpolated(noise, frame.pilots, torch.arange(links))
        channels = channels.expand(links, antennas, window.slots, window.elements)
        if window.csi == "sum":
            return channels.transpose(0, 1).flatten(1, 2)
        if not window.turns:
            return channels
        own_turn = torch.eye(links)[:, None, :, None, None]
        return (channels[:, :, None] * own_turn).flatten(2, 3)

    def _interpolated(self, at_pilots: Tensor, pilots: PilotPattern, members: Tensor) -> Tensor:
        """From ``[links, antennas, slots, groups, columns]`` to the elements, as `ChannelEstimator` does."""
        group, shares = pilots.between(pilots.is_data.nonzero()[:, 0])
        share = shares[members % pilots.group_size][:, None, None, :, None]
        before = at_pilots[:, :, :, group]
        after = at_pilots[:, :, :, group + 1]
        return self.layout.on_elements(before + (after - before) * share)
