"""The devices' paths, checked, and without the padding of their file."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airfed.core.errors import InputError
from airfed.core.memory import require_memory

GAIN_BYTES = 128
"""A gain and its delay in double precision, with the copies that are made while they are checked and interpolated."""
LONGEST_DELAY = 0.15
"""Seconds: a little more than the way to a geostationary satellite."""


class Rays(NamedTuple):
    """One device's paths. Both are ``[steps, antennas, paths]``, and there may be no path."""

    gains: np.ndarray
    delays: np.ndarray


NO_RAYS = Rays(np.zeros((1, 1, 0)), np.zeros((1, 1, 0)))


@dataclass(frozen=True)
class Responses:
    """All devices' paths. One that is not in use has no gain, and a delay among those of its device."""

    gains: np.ndarray
    """Complex ``[steps, devices, antennas, paths]``."""
    delays: np.ndarray
    """Seconds, ``[steps or 1, devices, antennas or 1, paths]``."""

    @property
    def steps(self) -> int:
        return len(self.gains)

    def change(self) -> bool:
        return len(self.delays) > 1 or not (self.gains == self.gains[0]).all()

    def normalized(self) -> "Responses":
        """With a mean power of 1 over the links that have a path."""
        link_powers = (abs(self.gains) ** 2).sum(3).mean((0, 2))
        return Responses(self.gains / np.sqrt(link_powers[link_powers > 0].mean()), self.delays)


def require_room(shape: tuple[int, int, int, int]) -> None:
    """For gains of ``[steps, devices, antennas, paths]``."""
    remedy = "keep only the strongest paths, or fewer steps"
    require_memory(GAIN_BYTES * math.prod(shape), f"gains of [steps, devices, antennas, paths] = {list(shape)}", remedy)


def rays_of(gains: np.ndarray, delays: np.ndarray) -> Rays:
    """From ``[antennas, paths, steps]`` as stored. Padding has a gain of 0, or NaN as both its gain and its delay."""
    if np.iscomplexobj(delays):
        raise InputError("its delays are complex; give them in seconds")
    gains = np.moveaxis(gains, 2, 0).astype(np.complex128)
    delays = np.moveaxis(delays, 2, 0).astype(np.float64)
    padding = (gains == 0) | (np.isnan(gains) & np.isnan(delays))
    gains[padding] = 0
    delays[padding] = 0
    if not (np.isfinite(gains).all() and np.isfinite(delays).all()):
        raise InputError("a path's gain or delay is not finite; give a path that is not in use a gain of 0")
    longest = abs(delays).max(initial=0)
    if longest > LONGEST_DELAY:
        raise InputError(f"a delay of {longest:g} s is beyond any radio link; give the delays in seconds")

    in_use = ~padding.all((0, 1))
    gains, delays, padding = gains[..., in_use], delays[..., in_use], padding[..., in_use]
    # A path may be missing at only some antennas or steps, and there it gets a delay that it has elsewhere.
    elsewhere = delays.min((0, 1), where=~padding, initial=np.inf)
    return Rays(gains, np.where(padding, elsewhere, delays))


def stacked(devices: list[Rays]) -> Responses:
    """A device with one step stands still. The others are cut to the shortest track."""
    heard = [rays for rays in devices if rays.gains.size]
    if not heard:
        raise InputError("none of the devices has a path; choose others with channel.users or channel.base_station")
    steps = min((len(rays.gains) for rays in heard if len(rays.gains) > 1), default=1)
    antennas = heard[0].gains.shape[1]
    paths = max(rays.gains.shape[2] for rays in heard)
    shape = (steps, len(devices), antennas, paths)
    require_room(shape)
    gains = np.zeros(shape, np.complex128)
    delays = np.full(shape, min(rays.delays[0].min() for rays in heard))
    for device, rays in enumerate(devices):
        if count := rays.gains.shape[2]:
            gains[:, device, :, :count] = rays.gains[:steps]
            delays[:, device] = rays.delays[0, 0, 0]
            delays[:, device, :, :count] = rays.delays[:steps]
    return Responses(gains, _shared(_shared(delays, axis=0), axis=2))


def _shared(delays: np.ndarray, axis: int) -> np.ndarray:
    """Cut an axis to length 1 if nothing changes along it."""
    first = delays.take([0], axis)
    return first if (delays == first).all() else delays
