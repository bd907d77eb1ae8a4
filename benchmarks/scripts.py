"""Monte Carlo scripts, each for one scheme with its default keys, as a researcher would write them from its paper.

A script takes a number of trials, a number of values and a generator, and returns each trial's mean squared error.
Devices have Gaussian readings, equal weights, unit power and unit Rayleigh fading. The first axis is the trial, and the
second the device. What cancels exactly, such as a channel and its inverse, is not computed.
"""

import math

import numpy as np
import torch

from airfed.phy.schemes.beamforming import Beamforming
from airfed.phy.schemes.beamforming_solver import max_min_combiners
from airfed.phy.schemes.compressed import recover

DEVICES = 20
ANTENNAS = 8
NOISE_POWER = 0.01
THRESHOLD = 0.1
"""The least channel power that truncated inversion inverts."""
STARTS = Beamforming().starts
ASCENT_STEPS = Beamforming().iterations
LEAST_MEASUREMENTS = 384
RECOVERY_STEPS = 30
LEVELS = 16
EXCHANGES = 6
SMOOTHING = 0.25
COPIES = 64
"""Of a device's Weiszfeld weight."""


def draw_readings(trials, length, random):
    return torch.randn(trials, DEVICES, length, generator=random)


def draw_gaussian(shape, random):
    return torch.randn(shape, dtype=torch.complex64, generator=random)


def add_noise(signal, random):
    return signal.add(draw_gaussian(signal.shape, random), alpha=math.sqrt(NOISE_POWER))


def power(elements):
    return elements.real.square() + elements.imag.square()


def pack(values):
    if values.shape[-1] % 2:
        values = torch.nn.functional.pad(values, (0, 1))
    return torch.view_as_complex(values.unflatten(-1, (-1, 2)))


def unpack(elements, length):
    return torch.view_as_real(elements).flatten(-2)[..., :length]


def element_rms(readings):
    """Of each device's readings once they are packed, ``[trials, devices]``."""
    elements = math.ceil(readings.shape[2] / 2)
    return torch.linalg.vector_norm(readings, dim=2) / math.sqrt(elements)


def mean_square(values):
    return values.square().mean(-1, keepdim=True)


def squared_error(estimate, truth):
    return (estimate - truth).square().mean(1)


def power_control_loop(trials, length, random):
    """In NumPy, one trial an iteration. The length must be even."""
    errors = np.empty(trials)
    for trial in range(trials):
        readings = random.standard_normal((DEVICES, length))
        channels = random.standard_normal(2 * DEVICES).view(complex) / math.sqrt(2)
        noise = random.standard_normal(length).view(complex) * math.sqrt(NOISE_POWER / 2)
        magnitudes = np.abs(channels)
        ascending = np.sort(magnitudes)
        eta = np.min((NOISE_POWER + np.cumsum(ascending**2)) / np.cumsum(ascending)) ** 2
        powers = np.minimum(1, eta / magnitudes**2)
        sent = readings.view(complex) / math.sqrt(2)
        received = (magnitudes * np.sqrt(powers)) @ sent + noise
        estimate = received.view(float) * math.sqrt(2 / eta) / DEVICES
        errors[trial] = np.mean((estimate - readings.mean(0)) ** 2)
    return torch.from_numpy(errors)


def power_control(trials, length, random):
    readings = draw_readings(trials, length, random)
    magnitudes = power(draw_gaussian((trials, DEVICES), random)).sqrt()
    ascending = magnitudes.sort().values
    candidates = (NOISE_POWER + ascending.square().cumsum(1)) / ascending.cumsum(1)
    root_eta = candidates.amin(1, keepdim=True)
    rms = math.sqrt(length / math.ceil(length / 2))
    gains = torch.minimum(magnitudes, root_eta) / rms
    received = add_noise(pack((gains[:, None] @ readings)[:, 0]), random)
    estimate = unpack(received, length) * (rms / DEVICES / root_eta)
    return squared_error(estimate, readings.mean(1))


def energy_difference(values, random):
    """REED's estimate of the sum. A device uses one element of a pair, and independent fading needs no dither."""
    magnitudes = values.abs()
    gain = 2 / magnitudes.mean(2).amax(1, keepdim=True)
    arriving = draw_gaussian(values.shape, random) * (magnitudes * gain[:, None]).sqrt()
    positive = (arriving * (values > 0)).sum(1)
    negative = arriving.sum(1) - positive
    return (power(add_noise(positive, random)) - power(add_noise(negative, random))) / gain


def energy_difference_shortcut(values, random):
    """The same law from one draw an element: what arrives is Gaussian, with the sum of the energies."""
    magnitudes = values.abs()
    gain = 2 / magnitudes.mean(2).amax(1, keepdim=True)
    magnitude_sums = magnitudes.sum(1)
    sums = values.sum(1)
    parts = torch.stack((magnitude_sums + sums, magnitude_sums - sums)) / 2
    positive, negative = power(draw_gaussian(parts.shape, random)) * (gain * parts + NOISE_POWER)
    return (positive - negative) / gain


def reed(trials, length, random, link=energy_difference):
    readings = draw_readings(trials, length, random)
    return squared_error(link(readings, random) / DEVICES, readings.mean(1))


def fsk_vote(trials, length, random, link=energy_difference):
    readings = draw_readings(trials, length, random)
    votes = link(readings.sign(), random)
    return squared_error(votes.sign(), readings.sum(1).sign())


def superpose(sent, random):
    """What the antennas receive and their summed channels, both ``[trials, antennas, elements]``."""
    trials, _, elements = sent.shape
    channels = draw_gaussian((trials, DEVICES, ANTENNAS, elements), random)
    received = add_noise((channels * sent[:, :, None]).sum(1), random)
    return received, channels.sum(1)


def superpose_shortcut(sent, random):
    """The same law from two draws an element: the summed channel, and all that is independent of it."""
    trials, _, elements = sent.shape
    mean = sent.mean(1, keepdim=True)
    spread = power(sent - mean).sum(1, keepdim=True)
    summed_channels = draw_gaussian((trials, ANTENNAS, elements), random) * math.sqrt(DEVICES)
    rest = draw_gaussian(summed_channels.shape, random) * (spread + NOISE_POWER).sqrt()
    return mean * summed_channels + rest, summed_channels


def blind(trials, length, random, link=superpose):
    readings = draw_readings(trials, length, random)
    alpha = 1 / element_rms(readings).amax(1, keepdim=True)
    received, summed_channels = link(pack(readings * alpha[:, None]), random)
    matched = (summed_channels.conj() * received).sum(1)
    estimate = unpack(matched, length) / (ANTENNAS * DEVICES * alpha)
    return squared_error(estimate, readings.mean(1))


def truncated_inversion(values, random):
    """The estimate of the sum, when the device that needs most sends at unit power."""
    elements = pack(values)
    channel_powers = power(draw_gaussian(elements.shape, random))
    usable = (channel_powers > THRESHOLD).float()
    needed = (power(elements) * usable / channel_powers.clamp(min=THRESHOLD)).mean(2)
    scale = needed.amax(1, keepdim=True).sqrt()
    received = add_noise((elements * usable).sum(1) / scale, random)
    share = usable.mean((1, 2))[:, None]
    return unpack(received, values.shape[2]) * (scale / share)


def inversion(trials, length, random):
    readings = draw_readings(trials, length, random)
    return squared_error(truncated_inversion(readings, random) / DEVICES, readings.mean(1))


def obda(trials, length, random):
    readings = draw_readings(trials, length, random)
    votes = truncated_inversion(readings.sign(), random)
    return squared_error(votes.sign(), readings.sum(1).sign())


def beamforming(trials, length, random):
    readings = draw_readings(trials, length, random)
    channels = draw_gaussian((trials, DEVICES, ANTENNAS), random)
    rms = element_rms(readings)
    advantages = rms.amax(1, keepdim=True) / rms.clamp(min=1e-9)
    combiners = max_min_combiners(channels * advantages[:, :, None], STARTS, ASCENT_STEPS, random)
    gains = (channels * combiners.conj()[:, None]).sum(2)
    scale = (rms / gains.abs()).amax(1, keepdim=True)
    # Every device arrives with the same gain, and a unit combiner leaves the noise power as it is.
    sums = readings.sum(1)
    received = add_noise(pack(sums / scale), random)
    estimate = unpack(received, length) * (scale / DEVICES)
    return squared_error(estimate, sums / DEVICES)


def full_inversion(values, random):
    """The estimate of the sum when no device is silent, and the scale by which all divide their values."""
    elements = pack(values)
    channel_powers = power(draw_gaussian(elements.shape, random)).clamp(min=1e-20)
    needed = (power(elements) / channel_powers).mean(2)
    scale = needed.amax(1, keepdim=True).sqrt()
    received = add_noise(elements.sum(1) / scale, random)
    return unpack(received, values.shape[2]) * scale, scale


class SubsampledFft:
    """Random signs, an FFT and some of its bins, in the form that `recover` takes."""

    def __init__(self, signs, bins, size):
        self.signs = signs
        self.bins = bins
        self.size = size
        self.length = signs.shape[-1]
        self.measurements = 2 * bins.shape[-1]

    def apply(self, values):
        spectrum = torch.fft.rfft(values * self.signs, self.size, norm="ortho")
        kept = spectrum.gather(-1, self.bins.expand(*spectrum.shape[:-1], -1))
        return unpack(kept, self.measurements) * math.sqrt(2)

    def transposed(self, measured):
        elements = pack(measured / math.sqrt(2))
        spectrum = elements.new_zeros(self.size // 2 + 1).scatter(0, self.bins, elements)
        return torch.fft.irfft(spectrum, self.size, norm="ortho")[: self.length] * self.signs


def compressed(trials, length, random):
    """A first round, so no device has a stored error."""
    readings = draw_readings(trials, length, random)
    if length <= LEAST_MEASUREMENTS:
        sums, _ = full_inversion(readings, random)
    else:
        sums = sparse_sum(readings, random)
    return squared_error(sums / DEVICES, readings.mean(1))


def sparse_sum(readings, random):
    trials, _, length = readings.shape
    measurements = max(LEAST_MEASUREMENTS, 2 * math.ceil(length / 8))
    recoverable = int(measurements / (2 * math.log(math.e * length / measurements)))
    places = readings.abs().topk(recoverable // DEVICES, sorted=False).indices
    largest = readings.gather(2, places)
    sparse = torch.zeros_like(readings).scatter_(2, places, largest)

    size = 2 ** math.ceil(math.log2(length))
    signs = 2.0 * torch.randint(2, (trials, length), generator=random) - 1
    lots = torch.rand(trials, size // 2 - 1, generator=random)
    bins = 1 + lots.topk(measurements // 2, sorted=False).indices
    projected = SubsampledFft(signs[:, None], bins[:, None], size).apply(sparse)
    measured, scale = full_inversion(projected, random)

    def recover_trial(measured, signs, bins, noise):
        return recover(measured, SubsampledFft(signs, bins, size), noise, RECOVERY_STEPS)

    unit = measured.abs().amax(1, keepdim=True)
    noise = NOISE_POWER / 2 * (scale / unit).square()
    estimate = torch.vmap(recover_trial)(measured / unit, signs, bins, noise[:, 0])
    longest = largest.norm(dim=2).sum(1, keepdim=True)
    return estimate * torch.minimum(unit, longest / estimate.norm(dim=1, keepdim=True))


def sumcomp(trials, length, random):
    readings = draw_readings(trials, length, random)
    centre = (LEVELS - 1) / 2
    zero_code = LEVELS**2 // 2
    step = readings.abs().amax((1, 2))[:, None] / (zero_code - 1)
    steps = readings / step[:, None]
    codes = steps.round() + zero_code
    high = (codes / LEVELS).floor()
    low = codes - LEVELS * high

    # The scale is fixed before the devices know their points, so it comes from a bound on each digit's power.
    inverse_powers = 1 / power(draw_gaussian(readings.shape, random)).clamp(min=1e-20)
    inverse_rms = inverse_powers.mean(2).sqrt()
    low_rms = centre * inverse_rms
    unrounded_rms = (inverse_powers * steps.square()).mean(2).sqrt() / LEVELS
    rounding_rms = (LEVELS + 1) / (2 * LEVELS) * inverse_rms
    high_rms = torch.minimum(unrounded_rms + rounding_rms, low_rms)
    scale = torch.hypot(low_rms, high_rms).amax(1, keepdim=True)

    edge = DEVICES * centre
    points = torch.complex(low.sum(1) - edge, high.sum(1) - edge)
    received = add_noise(points / scale, random) * scale
    low_sums, high_sums = (torch.view_as_real(received).clamp(-edge, edge) + edge).round().unbind(2)
    estimate = (low_sums + LEVELS * high_sums - DEVICES * zero_code) * (step / DEVICES)
    return squared_error(estimate, readings.mean(1))


def geometric_median(trials, length, random):
    """Smoothed Weiszfeld steps from zero, with the same guards against noise as in airfed."""
    readings = draw_readings(trials, length, random)
    estimate = torch.zeros(trials, length)
    radius = mean_square(readings).sqrt().median(1).values
    largest_radius = 2 * radius
    for _ in range(EXCHANGES):
        nu = SMOOTHING * radius
        offsets = readings - estimate[:, None]
        distances = mean_square(offsets).sqrt()
        betas = 1 / (DEVICES * torch.maximum(distances, nu[:, None]))
        copies = (nu[:, None] * betas).expand(-1, -1, COPIES)
        sums, noise = bounded_inversion(torch.cat((betas * offsets, copies), 2), random)
        pull, nu_betas = sums.split((length, COPIES), 1)

        most_noise = noise * (1 + 2 * math.sqrt(2 / length))
        pull = pull * (1 - most_noise / mean_square(pull)).clamp(min=0)
        pull = pull / mean_square(pull).sqrt().clamp(min=1)
        standard_error = (noise / COPIES).sqrt()
        nu_beta = torch.maximum(nu_betas.mean(1, keepdim=True), 2 * standard_error)
        radius = torch.minimum(nu / nu_beta.clamp(max=1), largest_radius)
        estimate = estimate + radius * pull
    return squared_error(estimate, readings.mean(1))


def bounded_inversion(values, random):
    """Truncated inversion at a scale that suits any values up to a device's weight: the sum and its noise variance."""
    elements = pack(values)
    channel_powers = power(draw_gaussian(elements.shape, random))
    usable = (channel_powers > THRESHOLD).float()
    needed = (usable / channel_powers.clamp(min=THRESHOLD)).mean(2)
    scale = (2 * needed.amax(1, keepdim=True)).sqrt() / DEVICES
    received = add_noise((elements * usable).sum(1) / scale, random)
    gain = scale / usable.mean((1, 2))[:, None]
    return unpack(received, values.shape[2]) * gain, NOISE_POWER / 2 * gain.square()
