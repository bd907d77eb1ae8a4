"""Which of a site's links the devices get."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from airfed.core import rng
from airfed.core.errors import InputError
from airfed.core.memory import require_memory
from airfed.phy.channels.measured.responses import NO_RAYS, Rays, Responses, rays_of, require_room, stacked
from airfed.phy.channels.measured.site import UNKNOWN_DIRECTION, Direction, Link, Site


@dataclass(frozen=True)
class Choice:
    """The keys of `Measured` and of the scenario that say what to take from a file."""

    devices: int
    antennas: int
    seed: int
    users: tuple[int, ...] | Literal["random"] | None
    base_station: int | None
    direction: Direction | None
    device_antenna: int | None
    drop: int | None
    snapshot: int | None

    def responses(self, site: Site) -> Responses:
        count, uplink_of = self._uplinks(site)
        if self.users == "random":
            return stacked(self._drawn(count, uplink_of))
        return stacked([self._rays(uplink_of(user)) for user in self._listed(count)])

    def _uplinks(self, site: Site) -> tuple[int, Callable[[int], Link]]:
        """How many users there are, and the link from each to the server."""
        drop = _one_of(site.drops, "drops", self.drop, "drop")
        if self._direction(site) == "uplink":
            station = _one_of(site.receivers, "receiving base stations", self.base_station, "base_station")
            return site.transmitters, lambda user: site.link(drop, station, user)
        station = _one_of(site.transmitters, "transmitting base stations", self.base_station, "base_station")
        return site.receivers, lambda user: site.link(drop, user, station).reversed()

    def _direction(self, site: Site) -> Direction:
        if site.direction and self.direction and site.direction != self.direction:
            raise InputError(f"its layout is always that of the {site.direction}; remove channel.direction")
        if stated := site.direction or self.direction:
            return stated
        if site.receivers > 1 and site.transmitters > 1:
            raise InputError(
                f"it has {site.transmitters} transmitters and {site.receivers} receivers; {UNKNOWN_DIRECTION}"
            )
        if site.receivers > 1:
            return "downlink"
        if site.transmitters > 1:
            return "uplink"
        return site.link(0, 0, 0).shape.direction()

    def _listed(self, count: int) -> tuple[int, ...]:
        if not isinstance(self.users, tuple):
            if count != self.devices:
                raise InputError(
                    f"its {count} users do not fit {self.devices} devices; change devices, or give channel.users a "
                    "list of their numbers, or random"
                )
            return tuple(range(count))
        if max(self.users) >= count:
            raise InputError(f"it has no user {max(self.users)}; in channel.users they count from 0 to {count - 1}")
        return self.users

    def _drawn(self, count: int, uplink_of: Callable[[int], Link]) -> list[Rays]:
        """The first users who have a path, in an order that the seed shuffles."""
        require_memory(8 * count, f"drawing from {count} users", "list them in channel.users")
        drawn = []
        for user in np.random.default_rng(rng.key(self.seed, "users of a file")).permutation(count):
            rays = self._rays(uplink_of(user))
            if rays.gains.size:
                drawn.append(rays)
            if len(drawn) == self.devices:
                return drawn
        raise InputError(f"only {len(drawn)} of its {count} users have a path; lower devices from {self.devices}")

    def _rays(self, uplink: Link) -> Rays:
        antennas, device_antennas, paths, steps = uplink.shape
        if not paths:
            return NO_RAYS
        if antennas != self.antennas:
            raise InputError(
                f"the {antennas} antennas of its base station do not fit the server's {self.antennas}; set "
                f"antennas: {antennas}, or if its ends are taken the wrong way round, channel.direction"
            )
        antenna = _one_of(device_antennas, "antennas for each user", self.device_antenna, "device_antenna")
        kept_steps = slice(None)
        if self.snapshot is not None:
            first = _one_of(steps, "time steps", self.snapshot, "snapshot")
            kept_steps = slice(first, first + 1)
        require_room((len(range(steps)[kept_steps]), self.devices, antennas, paths))
        gains, delays = np.broadcast_arrays(*uplink.read())
        return rays_of(gains[:, antenna, :, kept_steps], delays[:, antenna, :, kept_steps])


def _one_of(count: int, things: str, chosen: int | None, key: str) -> int:
    if chosen is None and count > 1:
        raise InputError(f"it has {count} {things}; choose one with channel.{key}, from 0 to {count - 1}")
    if chosen is not None and chosen >= count:
        raise InputError(f"channel.{key} is {chosen}, and its {things} count from 0 to {count - 1}")
    return chosen or 0
