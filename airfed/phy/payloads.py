"""What has reached the server in the windows of one exchange."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from airfed.phy.window import Window


class Payload(NamedTuple):
    """What has come in one window."""

    window: Window
    grid: Tensor
    """``[antennas, turns · slots, elements]``."""
    channel: Tensor | None
    """If the scheme asks for it: the summed one, shaped like the grid, or one like it for each of the devices."""


def for_all_senders(payloads: list[Payload], senders: Sequence[int]) -> tuple[Tensor, Tensor | None]:
    """The grid and channel as if all senders had been in one window, with zeros where nothing was sent."""
    first = payloads[0]
    if len(payloads) == 1 and len(first.window.devices) == len(senders):
        return first.grid, first.channel
    antennas = len(first.grid)
    slots = first.window.slots
    turns = len(senders) if first.window.turns else 1
    elements = max(payload.window.elements for payload in payloads)
    grid = first.grid.new_zeros(antennas, turns, slots, elements)
    channels = {"sum": 1, "each": len(senders)}.get(first.window.csi, 0)
    channel = first.grid.new_zeros(channels, *grid.shape)
    places = {device: place for place, device in enumerate(senders)}
    for window, own_grid, own_channel in payloads:
        own = torch.tensor([places[device] for device in window.devices])
        own_turns = own if window.turns else torch.tensor([0])
        grid[:, own_turns, :, : window.elements] = own_grid.unflatten(1, (-1, slots))
        if own_channel is None:
            continue
        rows = own if window.csi == "each" else torch.tensor([0])
        gains = own_channel.reshape(len(rows), antennas, -1, slots, window.elements)
        channel.transpose(1, 2)[rows[:, None], own_turns, :, :, : window.elements] = gains.transpose(1, 2)
    channel = channel.flatten(2, 3)
    return grid.flatten(1, 2), {"sum": channel.squeeze(0), "each": channel}.get(first.window.csi)
