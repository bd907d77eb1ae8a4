"""Impulse responses from a file."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from airfed.core import array_files
from airfed.core.errors import InputError
from airfed.core.memory import require_memory
from airfed.core.paths import File
from airfed.phy.channels.impulse_responses import MAX_TAPS, SINC_TAIL
from airfed.phy.channels.taps import Paths, TapChannel
from airfed.phy.setup import Setup
from airfed.phy.window import Csi

GAIN_BYTES = 48
"""A gain as stored, as complex128, and once more when it is normalised."""
PULSE_BYTES = 24
"""The medium works out a pulse for each path: this much for each of its lags."""


@dataclass(frozen=True)
class _Responses:
    gains: np.ndarray
    """Complex ``[devices, antennas, paths]``."""
    delays: np.ndarray
    """Seconds, ``[devices, paths]``."""


class Measured(TapChannel):
    """Static impulse responses, measured or ray traced."""

    kind: str = "file"
    file: File
    """An `.npy` of taps at the sample rate, `[devices, taps]` or `[devices, antennas, taps]`; or an `.npz` with path
    gains `a` of that shape and delays `tau` in seconds, `[devices, paths]`. Sionna's own layout is read too."""
    normalize: bool = False
    """Scale all links by one factor, so that their mean power is 1."""

    def check(self, setup: Setup, csi: Csi) -> None:
        super().check(setup, csi)
        self.paths(setup)

    def paths(self, setup: Setup) -> Paths:
        path = self._access.locate(self.file)
        try:
            responses = _read_paths(path, setup) if array_files.is_npz(path) else _read_taps(path, setup)
            return self._paths(responses, setup)
        except InputError as error:
            raise InputError(f"channel.file: {self.file}: {error}") from error
        except array_files.READ_ERRORS as error:
            raise InputError(
                f"channel.file: {self.file}: it is not an .npy of taps or an .npz with a and tau ({error})"
            ) from error

    def _paths(self, responses: _Responses, setup: Setup) -> Paths:
        gains = responses.gains
        if not (np.isfinite(gains).all() and np.isfinite(responses.delays).all()):
            raise InputError("it holds a value that is not finite")
        link_powers = (abs(gains) ** 2).sum(2).mean(1)
        if not link_powers.all():
            raise InputError(f"device {link_powers.argmin()} has no path; leave it out")
        in_use = abs(gains).any(1)
        delays = np.where(in_use, responses.delays, 0)  # Sionna RT marks a missing path with a delay of -1.
        if abs(delays).max() * setup.ofdm.sample_rate > MAX_TAPS:
            raise InputError(f"a delay of {abs(delays).max():g} s is more than {MAX_TAPS} samples; tau is in seconds")
        _check_memory(gains.shape, spread=math.ceil(np.ptp(delays) * setup.ofdm.sample_rate))
        if self.normalize:
            gains = gains / np.sqrt(link_powers.mean())
        static_gains = torch.from_numpy(gains)

        def gains_at(seconds: Tensor) -> Tensor:
            return static_gains.expand(len(seconds), -1, -1, -1)

        return Paths(gains_at, torch.from_numpy(delays))


def _read_taps(path: Path, setup: Setup) -> _Responses:
    """An `.npy` file, each of whose taps becomes a path. Its header is checked before its values are read."""
    header = array_files.npy_header(path)
    shape = _with_antennas(header.shape)
    delays_shape = shape[:1] + shape[-1:]  # Slices, since the array may have any number of axes, or none.
    _check_fit(shape, delays_shape, setup)
    taps = shape[-1]
    if taps - 1 > MAX_TAPS:
        raise InputError(f"{taps} taps span more than {MAX_TAPS} samples; cut the responses short")
    _check_memory(shape, spread=taps)
    delays = np.tile(np.arange(taps) / setup.ofdm.sample_rate, (setup.devices, 1))
    return _Responses(np.load(path).astype(np.complex128).reshape(shape), delays)


def _read_paths(path: Path, setup: Setup) -> _Responses:
    """An `.npz` file with gains ``a`` and delays ``tau``. Their headers are checked before their values are read."""
    gains_header, delays_header = array_files.npz_headers(path, ("a", "tau"))
    from_sionna = len(gains_header.shape) == 6 and len(delays_header.shape) == 3
    if from_sionna:
        receivers, antennas, devices, device_antennas, paths, times = gains_header.shape
        delay_receivers = delays_header.shape[0]
        if any(size != 1 for size in (receivers, delay_receivers, device_antennas, times)):
            raise InputError("Sionna's layout must have one receiver, one antenna per device and one time step")
        shape: tuple[int, ...] = (devices, antennas, paths)
        _check_fit(shape, delays_header.shape[1:], setup)
    else:
        shape = _with_antennas(gains_header.shape)
        _check_fit(shape, delays_header.shape, setup)
    if delays_header.dtype.kind == "c":
        raise InputError(f"{delays_header} is complex; give the delays in seconds")
    _check_memory(shape, spread=0)
    gains, delays = array_files.read_npz(path, ("a", "tau"))
    if from_sionna:
        gains = gains[0, :, :, 0, :, 0].swapaxes(0, 1)
        delays = delays[0]
    return _Responses(gains.astype(np.complex128).reshape(shape), delays.astype(np.float64))


def _with_antennas(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Read ``[devices, paths]`` as one antenna."""
    if len(shape) != 2:
        return shape
    devices, paths = shape
    return devices, 1, paths


def _check_fit(gains: tuple[int, ...], delays: tuple[int, ...], setup: Setup) -> None:
    """Refuse shapes of gains and delays that do not suit the scenario or each other."""
    gains_fit = len(gains) == 3 and gains[:2] == (setup.devices, setup.antennas)
    if not gains_fit or delays != (setup.devices, gains[-1]):
        raise InputError(
            f"gains of shape {list(gains)} with delays {list(delays)} do not fit {setup.devices} devices and "
            f"{setup.antennas} antennas; they must be [devices, antennas, paths] and [devices, paths]"
        )


def _check_memory(shape: tuple[int, ...], spread: int) -> None:
    """``spread`` is the number of samples from the first path to the last."""
    devices, antennas, paths = shape
    lags = spread + 2 * SINC_TAIL + 1
    needed = devices * paths * (GAIN_BYTES * antennas + PULSE_BYTES * lags)
    require_memory(needed, f"gains of shape {list(shape)}", "keep only the strongest paths")
