"""From paths to filter taps at any time. The paths are sampled as slowly as their Doppler shift allows."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from airfed.core.errors import InputError
from airfed.phy.ofdm import Ofdm
from airfed.phy.setup import Setup

MAX_TAPS = 4096
"""The widest delay spread, in samples, that a built-in channel accepts."""
SINC_TAIL = 6
"""Taps kept before the first path and after the last, as in Sionna."""
DELAY_TOLERANCE = 1e-6
"""A delay this close to a whole number of samples counts as one."""
KNOT_RADIANS = 0.15
"""The most that a path turns between two knots of the filter. Linear interpolation then errs by -54 dB at worst."""
MIN_KNOT_SPACING = 8
"""In samples. It bounds the Doppler shift that a sample rate supports."""
STEP_RADIANS = 1.0
"""The same between two samples of the paths, which a polynomial through eight of them joins to -62 dB."""
INDEPENDENT_PERIODS = 7.3
"""Fades that are this many Doppler periods apart count as independent."""

_NEIGHBOURS = torch.arange(-3, 5)
"""The steps that the polynomial goes through, counted from the last one before the time that is wanted."""
_EXPONENTS = torch.arange(len(_NEIGHBOURS))
_INVERSE_VANDERMONDE = torch.linalg.inv(_NEIGHBOURS.double()[:, None] ** _EXPONENTS)


class ImpulseResponses:
    """Every link's taps at the sample rate: ``h[l](t) = amplitude·Σ_p gains(t)[p]·sinc(l - delay[p]·sample_rate)``.

    Args:
        path_gains: As `Paths.gains`.
        delays: Seconds, ``[devices, paths]`` or ``[devices, antennas, paths]``.
        doppler: The largest Doppler shift in hertz.
        amplitudes: Each link's large-scale gain, ``[devices]``.
        setup: The keys that all nodes share.
        tapered: As `Paths.tapered`.
        duration: As `Paths.duration`.
    """

    def __init__(
        self,
        path_gains: Callable[[Tensor], Tensor],
        delays: Tensor,
        doppler: float,
        amplitudes: Tensor,
        setup: Setup,
        tapered: bool = False,
        duration: float = math.inf,
    ) -> None:
        self.duration = duration
        self.path_gains = path_gains
        self.doppler = doppler
        self.amplitudes = amplitudes
        self.sample_rate = setup.ofdm.sample_rate

        delay_samples = delays.double() * self.sample_rate
        self.lags = _lags_of(delay_samples)
        """The taps' delays in samples."""
        lags = torch.arange(self.lags.start, self.lags.stop)
        offsets = lags - delay_samples[..., None]
        pulses = tapered_sinc(offsets, setup.ofdm) if tapered else torch.sinc(offsets)
        self.pulses = torch.einsum("k...,k->k...", pulses, amplitudes.double()).to(torch.complex64)
        """The taps of each path at unit gain, with the axes of the delays and then the lags."""
        self.to_subcarriers = setup.ofdm.delay(lags)
        """Taps times this ``[lags, subcarriers]`` matrix are the frequency response."""

        radians_per_sample = 2 * math.pi * doppler / self.sample_rate
        self.knot_spacing = KNOT_RADIANS / radians_per_sample if radians_per_sample else math.inf
        """Samples over which a filter may take the taps to be linear in time."""
        self.step = self.knot_spacing * STEP_RADIANS / KNOT_RADIANS
        """Samples from one evaluation of the paths to the next."""
        # Steps are evaluated a page at a time, and kept, because each call to Sionna has a high fixed cost.
        self.page_size = max(8, 64 // setup.antennas)
        self._page = lru_cache(maxsize=4)(self._evaluate_page)

    def at(self, times: Tensor) -> Tensor:
        """The interpolated taps at rising times in samples, ``[times, antennas, devices, lags]``."""
        if not self.doppler:
            return self._static.expand(len(times), -1, -1, -1)
        self._check_time(float(times[-1]))
        positions = times / self.step
        steps = positions.floor().long()[:, None] + _NEIGHBOURS
        first_step = int(steps[0, 0])
        evaluated = self._at_steps(first_step, last=int(steps[-1, -1]))
        weights = torch.zeros(len(times), len(evaluated))
        weights.scatter_(1, steps - first_step, _lagrange_weights(positions % 1))
        # The weights are real, so one real matrix product serves the real and the imaginary parts.
        taps = weights @ torch.view_as_real(evaluated).flatten(1)
        return torch.view_as_complex(taps.view(len(times), *evaluated.shape[1:], 2))

    def frozen(self, time: int) -> "ImpulseResponses":
        """Responses that stay as these are at a time in samples."""
        still = copy.copy(self)
        still.doppler = 0.0
        still.knot_spacing = math.inf
        still._static = self.at(torch.tensor([time], dtype=torch.float64))
        return still

    def exact(self, seconds: Tensor) -> Tensor:
        """The taps from the paths themselves at times in seconds, ``[times, antennas, devices, lags]``."""
        gains = self.path_gains(seconds).to(torch.complex64)
        equation = "tkap,kpl->takl" if self.pulses.ndim == 3 else "tkap,kapl->takl"
        return torch.einsum(equation, gains, self.pulses).contiguous()

    def independent_fades(self, count: int) -> Iterator[Tensor]:
        """Frequency responses at ``count`` times far apart, in pieces of ``[times, antennas, devices, subcarriers]``.

        Paths that never change give only one, and those that end are gone through again.
        """
        if not self.doppler:
            yield self._static @ self.to_subcarriers
            return
        seconds = torch.arange(count, dtype=torch.float64) * (INDEPENDENT_PERIODS / self.doppler)
        for piece in (seconds % self.duration).split(self.page_size):
            yield self.exact(piece) @ self.to_subcarriers

    def _check_time(self, time: float) -> None:
        """A filter's last knot may lie after its last sample."""
        if time - self.knot_spacing > self.duration * self.sample_rate:
            raise InputError(
                f"channel: its paths end after {self.duration:g} s, and the run has reached "
                f"{time / self.sample_rate:g} s; lower rounds or round_interval, or for a file set channel.extrapolate"
            )

    @cached_property
    def _static(self) -> Tensor:
        return self.exact(torch.zeros(1, dtype=torch.float64))

    def _at_steps(self, first: int, last: int) -> Tensor:
        """The exact taps from one step to another, both included."""
        numbers = range(first // self.page_size, last // self.page_size + 1)
        pages = [self._page(number) for number in numbers]
        taps = pages[0] if len(pages) == 1 else torch.cat(pages)
        offset = numbers[0] * self.page_size
        return taps[first - offset : last + 1 - offset]

    def _evaluate_page(self, number: int) -> Tensor:
        steps = torch.arange(number * self.page_size, (number + 1) * self.page_size, dtype=torch.float64)
        return self.exact(steps * self.step / self.sample_rate)


def max_doppler(ofdm: Ofdm) -> float:
    """The largest Doppler shift in hertz that the filter can follow."""
    return KNOT_RADIANS * ofdm.sample_rate / (2 * math.pi * MIN_KNOT_SPACING)


def tapered_sinc(offsets: Tensor, ofdm: Ofdm) -> Tensor:
    """A delay's pulse at offsets in samples, under a window whose main lobe just fills the guard band.

    The window is ``exp(β·(√(1 - x²) - 1))``, which is nearly Kaiser's at a third of the cost. On three quarters of the
    band the response errs by -58 dB at worst. That of a sinc which is cut off errs by -27 dB.
    """
    half_width = SINC_TAIL + 1
    guard_band = 1 - 2 * ofdm.frequencies.abs().max().item()
    beta = math.pi * half_width * guard_band
    semicircle = (1 - (offsets / half_width) ** 2).clamp(min=0).sqrt()
    window = torch.exp(beta * (semicircle - 1)) * (semicircle > 0)
    return torch.sinc(offsets) * window


def _lags_of(delays: Tensor) -> range:
    """The taps that paths with these delays in samples need. Whole delays need no sinc tails."""
    are_whole = torch.allclose(delays, delays.round(), rtol=0, atol=DELAY_TOLERANCE)
    tail = 0 if are_whole else SINC_TAIL
    first = math.floor(delays.min() + DELAY_TOLERANCE) - tail
    last = math.ceil(delays.max() - DELAY_TOLERANCE) + tail
    return range(first, last + 1)


def _lagrange_weights(fractions: Tensor) -> Tensor:
    """The weights of the neighbouring steps for ``[points]`` between 0 and 1: ``[points, neighbours]``."""
    monomials = fractions[:, None] ** _EXPONENTS
    return (monomials @ _INVERSE_VANDERMONDE).float()
