"""The one scale by which all senders divide their values."""

import torch
from torch import Tensor

from airfed.core.batching import Number, number, reciprocal
from airfed.phy.arrays import packed_elements
from airfed.phy.schemes.views import ServerView


def shared_scale(view: ServerView, rms_values: Tensor, powers: Tensor) -> Number:
    """The scale that gives values of these RMS sizes, taken together, unit energy per element.

    A device whose values are larger than the rest would then exceed its power. It may, but only by the energy that it
    has saved in earlier rounds; beyond that the scale is raised. The savings are kept in ``view.state``, counted in
    rounds at full power.

    Args:
        view: The server's.
        rms_values: Of each sender's centred values, times the number of senders: ``[senders]``.
        powers: At which each sender sends an element of unit energy, ``[senders]``.
    """
    values_per_element = view.length / packed_elements(view.length)
    energies = rms_values.square() * values_per_element
    # The share of a round's energy that each sender would spend at the scale 1.
    demands = energies * powers / view.setup.power
    devices = torch.as_tensor(view.devices)
    saved = torch.as_tensor(view.state.get("saved", [0.0] * view.setup.devices), dtype=torch.float64)
    squared_scale = number(torch.maximum(energies.mean(), (demands / (1 + saved[devices])).max()))
    spent = demands * reciprocal(squared_scale)  # The scale is zero if nobody has anything to send.
    view.state["saved"] = saved.scatter_add(0, devices, 1 - spent)
    return squared_scale**0.5
