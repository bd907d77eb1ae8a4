"""Impulse responses from a file."""

import zipfile

import numpy as np
import torch

from airfed.phy.channels.moving import MAX_TAPS
from airfed.phy.channels.taps import Paths, TapChannel
from airfed.phy.errors import InputError
from airfed.phy.frame import Csi
from airfed.phy.setup import Setup
from airfed.phy.sources import File, locate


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
        gains, delays = self._read(setup)
        wanted = (setup.devices, setup.antennas)
        if gains.ndim != 3 or gains.shape[:2] != wanted or delays.shape != (setup.devices, gains.shape[2]):
            raise self._refusal(
                f"gains of shape {list(gains.shape)} with delays {list(delays.shape)} do not fit {wanted[0]} devices "
                f"and {wanted[1]} antennas; they must be [devices, antennas, paths] and [devices, paths]"
            )
        if not (np.isfinite(gains).all() and np.isfinite(delays).all()):
            raise self._refusal("it holds a value that is not finite")
        powers = (abs(gains) ** 2).sum(2).mean(1)
        if not powers.all():
            raise self._refusal(f"device {powers.argmin()} has no path; leave it out")
        delays = np.where(abs(gains).any(1), delays, 0)  # Sionna RT marks a missing path with a delay of -1.
        if abs(delays).max() * setup.ofdm.sample_rate > MAX_TAPS:
            raise self._refusal(
                f"a delay of {abs(delays).max():g} s is more than {MAX_TAPS} samples; tau is in seconds"
            )
        fixed = torch.from_numpy(gains / np.sqrt(powers.mean()) if self.normalize else gains)
        return Paths(lambda times: fixed.expand(len(times), -1, -1, -1), torch.from_numpy(delays))

    def _read(self, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
        try:
            stored = np.load(locate(self.file))
            if isinstance(stored, np.ndarray):
                gains = stored.astype(np.complex128)
                delays = np.tile(np.arange(gains.shape[-1]) / setup.ofdm.sample_rate, (len(gains), 1))
            else:
                gains, delays = stored["a"].astype(np.complex128), stored["tau"].astype(np.float64)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, IndexError, EOFError, zipfile.BadZipFile) as error:
            raise self._refusal(f"it is not an .npy of taps or an .npz with a and tau ({error})") from error
        if gains.ndim == 6 and delays.ndim == 3:  # [rx, rx antennas, tx, tx antennas, paths, times]
            if gains.shape[0] * gains.shape[3] * gains.shape[5] != 1:
                raise self._refusal("Sionna's layout must have one receiver, one antenna per device and one time step")
            gains, delays = gains[0, :, :, 0, :, 0].swapaxes(0, 1), delays[0]
        return gains[:, None] if gains.ndim == 2 else gains, delays

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"channel.file: {self.file}: {reason}")
