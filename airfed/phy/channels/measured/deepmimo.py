"""The data set of DeepMIMO's MATLAB generator: `dataset{base station}.user{user}`, with `channel` and `ToA`."""

from functools import cache

import numpy as np

from airfed.core.errors import InputError
from airfed.core.matlab import Value
from airfed.phy.channels.measured.site import Link, Shape, Site

EXPORT = "params.generate_OFDM_channels = 0; dataset = DeepMIMO_generator(params); save('site.mat', 'dataset', '-v7.3')"


def datasets(variables: dict[str, Value]) -> dict[str, Value]:
    """The variables that are one, whatever their names."""
    return {name: value for name, value in variables.items() if any("user" in cell.fields() for cell in value.cells())}


def site(dataset: Value) -> Site:
    stations = dataset.cells()

    @cache
    def users_of(station: int) -> list[Value]:
        return stations[station].fields()["user"].cells()

    def link(drop: int, user: int, station: int) -> Link:
        return _link(users_of(station)[user].fields())

    return Site(len(users_of(0)), len(stations), link, direction="downlink")


def _link(user: dict[str, Value]) -> Link:
    if "ToA" not in user or "channel" not in user:
        raise InputError(
            f"its users have {', '.join(user)}, and not the paths' channel and ToA; generate those in the time domain "
            f"and with one polarisation: {EXPORT}"
        )
    user_antennas, station_antennas, paths = (*user["channel"].shape, 1)[:3]  # MATLAB drops a last axis of length 1.
    shape = Shape(user_antennas, station_antennas, paths, steps=1)

    def read() -> tuple[np.ndarray, np.ndarray]:
        return user["channel"].numbers().reshape(shape), user["ToA"].numbers().reshape(1, 1, paths, 1)

    return Link(shape, read)
