"""Files of one or two arrays: taps, or gains ``a`` and delays ``tau`` in airfed's own layout or in one of Sionna's.

Each is brought to the axes of Sionna's channel models:
``[drops, receivers, their antennas, transmitters, their antennas, paths, steps]``.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from airfed.core import array_files
from airfed.core.errors import InputError
from airfed.core.memory import require_memory
from airfed.phy.channels.impulse_responses import MAX_TAPS
from airfed.phy.channels.measured.site import Direction, Link, Shape, Site

COPIES = 3
"""Real and imaginary parts are held once as they are stored, and twice more while they are joined."""


class Stored:
    """An array that is read when it is first needed."""

    def __init__(self, shape: tuple[int, ...], read: Callable[[], np.ndarray]) -> None:
        self.shape = shape
        self.axes = len(shape)
        self.read = cache(read)

    def arranged(self, view: Callable[[np.ndarray], np.ndarray]) -> "Stored":
        """The ``view`` must copy nothing, since it is tried on an array that has no memory behind it."""
        return Stored(view(np.broadcast_to(False, self.shape)).shape, lambda: view(self.read()))

    def with_axes_at(self, *places: int) -> "Stored":
        """Add axes of length 1, which have these places in the result."""
        return self.arranged(partial(np.expand_dims, axis=places))


def from_npy(path: Path, sample_rate: float) -> Site:
    """Each tap becomes a path."""
    shape = array_files.npy_header(path).shape
    if len(shape) not in (2, 3):
        raise InputError(
            f"its shape is {list(shape)}, and taps are [devices, taps] or [devices, antennas, taps]; "
            "save paths as a and tau in an .npz"
        )
    devices, *_, taps = shape
    if taps - 1 > MAX_TAPS:
        raise InputError(f"{taps} taps span more than {MAX_TAPS} samples; cut the responses short")
    delays = np.broadcast_to(np.arange(taps) / sample_rate, (devices, taps))
    gains = Stored(shape, partial(np.lib.format.open_memmap, path, "r"))
    return from_arrays(gains, Stored(delays.shape, lambda: delays), direction=None)


def from_npz(path: Path, direction: Direction | None) -> Site:
    def read(header: array_files.Header) -> np.ndarray:
        require_memory(COPIES * header.nbytes, str(header), "save fewer users")
        return array_files.read_npz(path, [header.name])[0]

    a, tau = (Stored(header.shape, partial(read, header)) for header in array_files.npz_headers(path, ("a", "tau")))
    return from_arrays(a, tau, direction)


def from_arrays(a: Stored, tau: Stored, direction: Direction | None) -> Site:
    """The numbers of their axes tell the layouts apart. ``direction`` is the user's word, if any."""
    misfit = InputError(
        f"gains of shape {list(a.shape)} with delays {list(tau.shape)} are in no known layout; they must be "
        "[devices, antennas, paths] and [devices, paths], or as Sionna's paths.cir() or its channel models give them"
    )
    fixed_direction: Direction | None = None
    if 2 <= tau.axes <= a.axes <= 4:
        gains, delays = _own(a), _own(tau)
        fixed_direction = "uplink"
    elif a.axes == 6 and tau.axes in (3, 5):
        gains, delays = a.with_axes_at(0), _sionna_delays(tau.with_axes_at(0))
    elif a.axes == 7 and tau.axes in (3, 5) and a.shape[0] == 2:
        gains, delays = _joined(a).with_axes_at(0), _sionna_delays(tau.with_axes_at(0))
    elif a.axes == 7 and tau.axes in (4, 6):
        gains, delays = a, _sionna_delays(tau)
    else:
        raise misfit
    if not _go_together(gains, delays):
        raise misfit

    drops, receivers, _, transmitters, *_ = gains.shape
    if drops > 1 and receivers == transmitters == 1:
        # TDL and CDL give one link in each example of a batch, so the examples are the users.
        fixed_direction = direction or _shape_of_links(gains).direction()
        users_axis = 3 if fixed_direction == "uplink" else 1
        gains, delays = (stored.arranged(lambda array: array.swapaxes(0, users_axis)) for stored in (gains, delays))
    return _site(gains, delays, fixed_direction)


def _own(stored: Stored) -> Stored:
    """From ``[devices, antennas, paths, steps]``, where the steps, or both they and the antennas, may be left out."""
    if stored.axes == 2:
        stored = stored.with_axes_at(1)
    if stored.axes == 3:
        stored = stored.with_axes_at(3)
    return stored.arranged(lambda array: array.swapaxes(0, 1)).with_axes_at(0, 1, 4)


def _joined(parts: Stored) -> Stored:
    """`paths.cir()` gives a pair of real and imaginary parts, which NumPy saves as one array."""

    def read() -> np.ndarray:
        real, imaginary = parts.read()
        return real + 1j * imaginary

    return Stored(parts.shape[1:], read)


def _sionna_delays(tau: Stored) -> Stored:
    """They never have steps, and have no antennas if the arrays are synthetic."""
    return tau.with_axes_at(2, 4, 6) if tau.axes == 4 else tau.with_axes_at(6)


def _go_together(gains: Stored, delays: Stored) -> bool:
    """Delays may be shared by the antennas and the steps, and by nothing else."""
    shared_axes = (2, 4, 6)
    sizes = enumerate(zip(gains.shape, delays.shape, strict=True))
    return all(
        of_delays == of_gains or (of_delays == 1 and axis in shared_axes) for axis, (of_gains, of_delays) in sizes
    )


def _shape_of_links(gains: Stored) -> Shape:
    _, _, rx_antennas, _, tx_antennas, paths, steps = gains.shape
    return Shape(rx_antennas, tx_antennas, paths, steps)


def _site(gains: Stored, delays: Stored, direction: Direction | None) -> Site:
    def link(drop: int, receiver: int, transmitter: int) -> Link:
        index = (drop, receiver, slice(None), transmitter)
        return Link(_shape_of_links(gains), lambda: (gains.read()[index], delays.read()[index]))

    drops, receivers, _, transmitters, *_ = gains.shape
    return Site(receivers, transmitters, link, direction, drops)
