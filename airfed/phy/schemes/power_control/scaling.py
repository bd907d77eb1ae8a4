"""The one scale by which all senders divide their values."""

import math
from statistics import fmean

from airfed.phy.arrays import packed_elements
from airfed.phy.schemes.views import ServerView


def shared_scale(view: ServerView, rms_values: list[float], powers: list[float]) -> float:
    """The scale that gives values of these RMS sizes, taken together, unit energy per element.

    A device whose values are larger than the rest would then exceed its power. It may, but only by the energy that it
    has saved in earlier rounds; beyond that the scale is raised. The savings are kept in ``view.state``, counted in
    rounds at full power.

    Args:
        view: The server's.
        rms_values: Of each sender's centred values, times the number of senders.
        powers: At which each sender sends an element of unit energy.
    """
    values_per_element = view.length / packed_elements(view.length)
    energies = [rms**2 * values_per_element for rms in rms_values]
    # The share of a round's energy that each sender would spend at the scale 1.
    demands = [energy * power / view.setup.power for energy, power in zip(energies, powers, strict=True)]
    saved = list(view.state.get("saved", [0.0] * view.setup.devices))
    least_square = max(demand / (1 + saved[device]) for demand, device in zip(demands, view.devices, strict=True))
    squared_scale = max(fmean(energies), least_square)
    for demand, device in zip(demands, view.devices, strict=True):
        spent = demand / (squared_scale or 1)  # It is zero if nobody has anything to send.
        saved[device] += 1 - spent
    view.state["saved"] = saved
    return math.sqrt(squared_scale)
