"""Compressed analog aggregation (Amiri and Gündüz): sparsify with error feedback, project, and recover the sum."""

import itertools
import math
from statistics import NormalDist
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from airfed.phy.arrays import pack, rms_of
from airfed.phy.schemes.inversion import Inversion
from airfed.phy.schemes.messages import Report
from airfed.phy.schemes.views import DeviceView, ServerView, Truth
from airfed.phy.setup import Setup

LEAST_MEASUREMENTS = 384
"""Fewer make recovery unreliable, and save no airtime: one symbol of the default OFDM holds this many."""
FALSE_ALARMS = 1 / 3
"""How many values the denoiser lets through by chance, for each measurement."""
LEAST_VARIANCE = 1e-13
"""Of the denoiser's input, relative to the largest squared measurement. Below it lie float32's rounding errors."""
LEAST_STEP = 0.25
"""Of an iteration's change. Without it, message passing may stall before it is exact."""
CHANCE_ENERGY = 300
"""Message passing hardly ever finds more energy than this by chance, in units of the denoiser's input variance."""
CHANCE_DEVIATIONS = 4
"""By how many standard deviations the energy of pure noise may exceed its mean."""
SIGN_OCTETS = torch.tensor(list(itertools.product((-1, 1), repeat=8)), dtype=torch.float32)
"""All 256 ways to give eight values their signs, so that one draw serves them all."""


class Compressed(Inversion):
    """Each device sends a shared random projection of its k largest values, and keeps the rest for later rounds.

    The projection is linear, so the server gets that of a sparse sum, which it recovers by approximate message passing.
    """

    kind: str = "compressed"
    separable: ClassVar[bool] = True
    ratio: float = Field(0.25, gt=0, lt=1)
    """Real measurements for each value. There are at least 384, so a vector no longer than that is not projected."""
    density: float | None = Field(None, gt=0, le=1)
    """The share of its values that a device sends. By default so few that the sum of all senders' is recoverable."""
    iterations: int = Field(30, ge=1, le=10_000)
    """Of message passing."""
    threshold: float = Field(0.0, ge=0)
    """The least channel power that is inverted, relative to the link's mean. No memory holds what it cuts off."""

    def measurements(self, length: int) -> int:
        """How many real numbers a device sends. If that is the ``length``, they are its values without projection."""
        whole_elements = 2 * math.ceil(self.ratio * length / 2)
        return min(length, max(LEAST_MEASUREMENTS, whole_elements))

    def kept(self, length: int, senders: int) -> int:
        """The k of each sender. The default allows for senders that all choose different places."""
        if self.density is not None:
            return max(1, round(self.density * length))
        measurements = self.measurements(length)
        if measurements == length:
            return length
        return max(1, _recoverable(measurements, length) // senders)

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, math.ceil(self.measurements(length) / 2)

    def symbols(self, values: Tensor, view: DeviceView) -> Tensor:
        owed = values + view.memory
        sparse = self._sparsified(owed, view.senders)
        view.memory = owed - sparse
        measurements = self.measurements(view.length)
        if measurements == view.length:
            return sparse
        view.scratch["norm"] = rms_of(sparse) * math.sqrt(view.length)
        return Projection(measurements, view).apply(sparse)

    def report(self, values: Tensor, view: DeviceView) -> Report:
        """That of `Inversion`, and the ``norm`` of the sparse vector if that is projected."""
        report = super().report(values, view)
        if "norm" in view.scratch:
            report["norm"] = view.scratch["norm"]
        return report

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        measurements = self.measurements(view.length)
        received = self.summed(grid, view, measurements)
        if measurements == view.length:
            return received
        # In this unit, nothing that is squared leaves the range of float32.
        unit = _divisor(received.abs().max()).double()
        noise = view.noise_power / 2 * (view.plan["scale"] / self.share_sent(view) / unit) ** 2
        estimate = recover(received / unit, Projection(measurements, view), noise, self.iterations)
        # No sum is longer than its terms together, so cutting an estimate to that length can only bring it nearer.
        longest = view.of_selected(view.reported("norm")).sum()
        return estimate * torch.minimum(unit, longest / _divisor(torch.linalg.vector_norm(estimate)))

    def theory(self, view: ServerView, truth: Truth) -> Tensor | None:
        """The change in the memories, plus noise. With a projection it needs no noise and a recoverable sum."""
        measurements = self.measurements(view.length)
        is_projected = measurements < view.length
        if truth.channels is None or (is_projected and truth.model.noise):
            return None
        sparse = self._sparsified(truth.values + truth.memory, len(view.devices))
        is_known = self.is_never_silent(view)
        if is_projected:
            is_known = is_known & ((sparse.sum(0) != 0).sum() <= _recoverable(measurements, view.length))
        held_back = (truth.values - sparse).sum(0).double()
        error = held_back.square().mean() + truth.model.noise / 2 * view.plan["scale"] ** 2
        return torch.where(is_known, error, math.nan)

    def _sparsified(self, values: Tensor, senders: int) -> Tensor:
        """``[..., length]`` values with all but the k largest set to zero."""
        kept = self.kept(values.shape[-1], senders)
        if kept == values.shape[-1]:
            return values
        places = values.abs().topk(kept, sorted=False).indices
        return torch.zeros_like(values).scatter(-1, places, values.gather(-1, places))


class Projection:
    """A random matrix A with orthonormal rows, new in each round and the same on all nodes.

    It gives the values random signs, pads them with zeros to the ``size`` of a fast FFT, and keeps random bins of that.
    Each bin is two real measurements, and so one resource element.
    """

    def __init__(self, measurements: int, view: DeviceView | ServerView) -> None:
        self.measurements = measurements
        self.length = view.length
        self.size = _fast_size(view.length)
        random = view.shared_generator("projection")
        octets = torch.randint(len(SIGN_OCTETS), (math.ceil(self.length / 8),), generator=random)
        self.signs = torch.nn.functional.embedding(octets, SIGN_OCTETS).flatten()[: self.length]
        # The bins at zero and at half the size are real, and would give only one measurement.
        self.bins = 1 + torch.randperm(self.size // 2 - 1, generator=random)[: measurements // 2]

    def apply(self, values: Tensor) -> Tensor:
        """A·x, from ``[length]`` to ``[measurements]``."""
        spectrum = torch.fft.rfft(values * self.signs, self.size, norm="ortho")
        return torch.view_as_real(spectrum.gather(0, self.bins)).flatten() * math.sqrt(2)

    def transposed(self, measured: Tensor) -> Tensor:
        """Aᵀ·y, from ``[measurements]`` to ``[length]``."""
        elements = pack(measured / math.sqrt(2))
        spectrum = elements.new_zeros(self.size // 2 + 1).scatter(0, self.bins, elements)
        return torch.fft.irfft(spectrum, self.size, norm="ortho")[: self.length] * self.signs


def recover(measured: Tensor, projection: Projection, noise: Tensor, iterations: int) -> Tensor:
    """Estimate a sparse x from y = A·x + noise, by orthogonal approximate message passing.

    With δ the measurements per place of the FFT, r = x̂ + Aᵀ(y − A·x̂)/δ is x plus nearly Gaussian errors. Denoising r
    gives the next x̂.

    Args:
        measured: y, ``[measurements]``, with a largest magnitude of 1.
        projection: A.
        noise: The variance of each measurement's noise.
        iterations: How often to denoise.

    Returns:
        ``[length]``. If x is not sparse enough it tends to the linear estimate of least error, and in noise to zero.
    """
    delta = projection.measurements / projection.size
    deviations = NormalDist().inv_cdf(1 - FALSE_ALARMS * delta / 2)
    estimate = measured.new_zeros(projection.length)
    residual = measured
    for _ in range(iterations):
        noisy = estimate + projection.transposed(residual / delta)
        # The factor is 1/δ if the residual is all noise, and 1/δ − 1 if it has none.
        variance = (1 / delta - 0.5) * residual.square().mean() + LEAST_VARIANCE
        change = _denoised(noisy, deviations * variance.sqrt()) - estimate
        explained = projection.apply(change)
        # Whole steps can oscillate and diverge, so each goes only as far as the residual falls.
        step = _fit(explained, residual).clamp(LEAST_STEP, 1)
        estimate = estimate + step * change
        residual = residual - step * explained

    is_significant = estimate.square().sum() > CHANCE_ENERGY * variance
    estimate = torch.where(is_significant, estimate, 0)
    residual = torch.where(is_significant, residual, measured)

    # What the sparse estimate does not explain is added back with a Wiener gain, as far as it cannot be noise.
    most_noise = noise * (1 + CHANCE_DEVIATIONS * math.sqrt(2 / projection.measurements))
    gain = (1 - most_noise / _divisor(residual.square().mean())).clamp(min=0)
    return estimate + projection.transposed(gain * residual)


def _denoised(noisy: Tensor, threshold: Tensor) -> Tensor:
    """The non-negative garrote: r − θ²/r beyond the threshold θ. Unlike soft thresholding, it leaves large values be.

    Taking off its mean slope times r leaves errors that are uncorrelated with those of r, as the Onsager term does in
    plain message passing. By Stein's lemma, the multiple of that which is nearest to r is also the nearest to x.
    """
    gains = (1 - (threshold / noisy).square()).clamp(min=0)
    slopes = gains.sign() * (2 - gains)  # 1 + θ²/r² beyond the threshold, and 0 within it.
    decorrelated = (gains - slopes.mean()) * noisy
    return decorrelated * _fit(decorrelated, noisy)


def _fit(direction: Tensor, target: Tensor) -> Tensor:
    """The factor on one vector that brings it nearest to another."""
    return (direction * target).sum() / _divisor(direction.square().sum())


def _recoverable(measurements: int, length: int) -> int:
    """How many non-zeros s measurements of d values surely recover: s / (2·ln(e·d/s)), safely below the transition."""
    return int(measurements / (2 * math.log(math.e * length / measurements)))


def _fast_size(length: int) -> int:
    """An even size, at most a sixteenth above the length, that is a power of two times at most 32."""
    power_of_two = 2 ** (length.bit_length() - 5)
    return power_of_two * math.ceil(length / power_of_two)


def _divisor(size: Tensor) -> Tensor:
    """The size, or 1 in place of zero."""
    return torch.where(size > 0, size, 1)
