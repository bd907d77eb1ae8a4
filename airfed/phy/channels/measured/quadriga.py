"""QuaDRiGa's channels as its `mat_save` writes them: variables such as `channel_00001_Coeffs` for each link."""

import numpy as np

from airfed.core.errors import InputError
from airfed.core.matlab import Value
from airfed.phy.channels.measured.site import Link, Shape, Site

EXPORT = "c = layout.get_channels; mat_save(c, 'site.mat')"
NO_LINK = Link(Shape(1, 1, paths=0, steps=1), lambda: (np.zeros((1, 1, 0, 1)), np.zeros((1, 1, 0, 1))))


def wrote(variables: dict[str, Value]) -> bool:
    return "channel_00001_Name" in variables


def site(variables: dict[str, Value]) -> Site:
    """The links' names say whose they are. The shape of the saved array does not, since it is often one row."""
    prefixes = sorted(name.removesuffix("Name") for name in variables if name == f"channel_{name[8:13]}_Name")
    prefix_of = {_ends(variables[f"{prefix}Name"].text()): prefix for prefix in prefixes}
    transmitters = list(dict.fromkeys(transmitter for transmitter, _ in prefix_of))
    receivers = list(dict.fromkeys(receiver for _, receiver in prefix_of))
    if len(prefix_of) < len(prefixes):
        raise InputError(f"it has several channels between the same two ends; merge the segments, as in {EXPORT}")

    def link(drop: int, receiver: int, transmitter: int) -> Link:
        prefix = prefix_of.get((transmitters[transmitter], receivers[receiver]))
        if prefix is None:
            raise InputError(
                f"it has no channel from {transmitters[transmitter]} to {receivers[receiver]}; "
                "choose others with channel.users and channel.base_station"
            )
        if f"{prefix}Coeffs" not in variables:  # Empty ones are not saved.
            return NO_LINK
        return _link(variables[f"{prefix}Coeffs"], variables[f"{prefix}Delays"])

    return Site(len(receivers), len(transmitters), link)


def _ends(name: str) -> tuple[str, str]:
    """The transmitter and the receiver. Before segments are merged, the scenario's name comes first."""
    match name.split("_"):
        case [transmitter, receiver] | [_, transmitter, receiver] | [_, transmitter, receiver, _]:
            return transmitter, receiver
    raise InputError(f"the name {name!r} does not say whose channel it is; name each as Tx_Rx, as in {EXPORT}")


def _link(coefficients: Value, delays: Value) -> Link:
    shape = Shape(*(*coefficients.shape, 1, 1)[:4])  # MATLAB drops the last axes if their length is 1.
    are_individual = delays.shape == coefficients.shape
    delays_shape = shape if are_individual else (1, 1, shape.paths, shape.steps)

    def read() -> tuple[np.ndarray, np.ndarray]:
        return coefficients.numbers().reshape(shape), delays.numbers().reshape(delays_shape)

    return Link(shape, read)
