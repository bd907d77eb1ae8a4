"""Whatever was on the air in a lab."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.core.memory import require_memory
from airfed.core.paths import File
from airfed.phy.arrays import is_finite, rms_of
from airfed.phy.interferers.base import Interferer, Source, unit_level
from airfed.phy.setup import Setup

SAMPLE_BYTES = 64
"""A sample as it is read, and its place in the spectra."""


class Recording(Interferer):
    """A SigMF recording, played in a loop. Its power is the mean over all of it, before anything is filtered out."""

    kind: str = "recording"
    is_even: ClassVar[bool] = False
    file: File
    """Its `.sigmf-meta` or `.sigmf-data` file, or its archive. The first channel is used, at `ofdm.sample_rate`."""
    frequency: float = 0.0
    """Hertz from `ofdm.carrier` at which its centre is put, wherever it was recorded."""

    def source(self, setup: Setup, seed: int) -> Source:
        try:
            loop = self._loop(setup)
        except InputError as error:
            raise InputError(f"interferers: {self.file}: {error}") from error
        return lambda first, count: loop[(first + torch.arange(count)) % len(loop)]

    def _loop(self, setup: Setup) -> Tensor:
        """A loop's spectrum is a row of lines, so shifting, filtering and resampling only rearrange those."""
        recorded, own_rate = self._read(setup)
        if not (is_finite(recorded) and recorded.any()):
            raise InputError("it holds only zeros, or a sample that is not finite")
        lines = torch.fft.fftshift(torch.fft.fft(recorded * (unit_level(setup) / rms_of(recorded)), norm="forward"))
        spacing = own_rate / len(recorded)
        numbers = torch.arange(len(lines)) - len(lines) // 2 + round(self.frequency / spacing)
        length = max(1, round(setup.ofdm.sample_rate / spacing))
        in_band = numbers.abs() < length / 2
        if not in_band.any():
            raise InputError(f"frequency counts from the carrier, and at {self.frequency:g} Hz nothing is in the band")
        spectrum = lines.new_zeros(length)
        spectrum[numbers[in_band]] = lines[in_band]
        return torch.fft.ifft(spectrum, norm="forward")

    def _read(self, setup: Setup) -> tuple[Tensor, float]:
        """The samples, and their rate."""
        import sigmf  # It is slow to import.

        try:
            recording = sigmf.fromfile(str(self._access.locate(self.file)), skip_checksum=True)
            own_rate = recording.get_global_field("core:sample_rate")
            if not own_rate:
                raise InputError("it states no core:sample_rate; add that to its metadata")
            longest = recording.sample_count * max(1, setup.ofdm.sample_rate / own_rate)
            channels = recording.get_global_field("core:num_channels", 1)
            require_memory(int(SAMPLE_BYTES * longest * channels), "its samples", "cut it short")
            samples = recording.read_samples()
        except (sigmf.error.SigMFError, OSError, KeyError, ValueError) as error:
            raise InputError(f"it cannot be read as SigMF: {error}") from error
        return torch.from_numpy(samples.reshape(len(samples), -1)[:, 0].astype(np.complex64)), own_rate
