"""OFDM with guard bands, a null at DC and a unitary FFT."""

import cmath
import math
from functools import cached_property
from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core.errors import BadKeyError
from airfed.core.options import Options


class Ofdm(Options):
    """The waveform's numerology."""

    fft_size: int = Field(256, ge=4, le=32768)
    """Samples in a symbol, without its prefix."""
    subcarriers: int = Field(192, ge=1)
    """Subcarriers in use, on both sides of the null at DC."""
    cyclic_prefix: int = Field(64, ge=0)
    """Samples. The receiver's window starts a quarter of it early, so bursts may be early as well as late."""
    sample_rate: float = Field(7.68e6, gt=0)
    """Samples per second."""
    carrier: float = Field(3.5e9, gt=0)
    """Hertz; sets Doppler shifts and what one ppm is."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.subcarriers >= self.fft_size:
            raise BadKeyError(
                "subcarriers",
                f"{self.subcarriers} and the null at DC do not fit an FFT of {self.fft_size}; "
                "lower it or raise ofdm.fft_size",
            )
        if self.cyclic_prefix > self.fft_size:
            raise BadKeyError("cyclic_prefix", f"{self.cyclic_prefix} exceeds the FFT of {self.fft_size}; lower it")
        return self

    @cached_property
    def symbol_length(self) -> int:
        return self.fft_size + self.cyclic_prefix

    @property
    def symbol_middle(self) -> float:
        """Samples from a symbol's start to the middle of its FFT, which starts three quarters into the prefix."""
        return self.cyclic_prefix * 0.75 + (self.fft_size - 1) / 2

    @cached_property
    def _below(self) -> int:
        """How many subcarriers lie below DC."""
        return (self.subcarriers + 1) // 2

    @property
    def frequencies(self) -> Tensor:
        """Each subcarrier's frequency in cycles per sample, rising, in double precision."""
        bins = torch.arange(self.subcarriers, dtype=torch.float64) - self._below
        bins[self._below :] += 1  # DC is skipped.
        return bins / self.fft_size

    def delay(self, samples: float | Tensor) -> Tensor:
        """What delays of ``[...]`` samples do to each subcarrier: ``exp(-2πj·f_k·delay)``, ``[..., subcarriers]``."""
        cycles = torch.as_tensor(samples, dtype=torch.float64)[..., None] * self.frequencies
        return torch.exp(-2j * torch.pi * cycles).to(torch.complex64)

    def mean_delay(self, step: complex) -> float:
        """In samples, given a channel's phase step between neighbouring subcarriers, ``Σ h[k + 1]·h*[k]``."""
        return -cmath.phase(step) / (2 * math.pi) * self.fft_size

    def spread(self, symbols: Tensor) -> Tensor:
        """Place ``[..., subcarriers]`` on the FFT's bins, with zeros at DC and in the guard bands."""
        bins = symbols.new_zeros(*symbols.shape[:-1], self.fft_size)
        bins[..., 1 : 1 + self.subcarriers - self._below] = symbols[..., self._below :]
        bins[..., -self._below :] = symbols[..., : self._below]
        return bins

    def synthesize(self, bins: Tensor) -> Tensor:
        """Turn ``[..., symbols, fft_size]`` into ``[..., samples]``."""
        body = torch.fft.ifft(bins, norm="ortho")
        prefix = body.narrow(-1, self.fft_size - self.cyclic_prefix, self.cyclic_prefix)
        return torch.cat((prefix, body), -1).flatten(-2)

    def modulate(self, symbols: Tensor) -> Tensor:
        """Turn ``[..., symbols, subcarriers]`` into ``[..., samples]``."""
        return self.synthesize(self.spread(symbols))

    def demodulate(self, samples: Tensor) -> Tensor:
        """Turn ``[..., samples]`` into ``[..., symbols, subcarriers]``."""
        prefix = self.cyclic_prefix
        early = prefix // 4
        symbols = torch.unflatten(samples, -1, (-1, self.symbol_length))
        # Moving the early samples to the end undoes the phase ramp that an early window would cause.
        body = torch.cat((symbols[..., prefix : self.symbol_length - early], symbols[..., prefix - early : prefix]), -1)
        bins = torch.fft.fft(body, norm="ortho")
        return torch.cat((bins[..., -self._below :], bins[..., 1 : 1 + self.subcarriers - self._below]), -1)


def phase_step(gains: Tensor) -> complex:
    """``Σ h[k + 1]·h*[k]`` over all of ``[..., subcarriers]``."""
    return complex((gains[..., 1:] * gains[..., :-1].conj()).sum().item())
