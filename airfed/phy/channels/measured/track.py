"""Paths between the time steps of a file, and beyond them."""

import math

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from airfed.core.errors import InputError
from airfed.phy.channels.measured.responses import Responses
from airfed.phy.ofdm import Ofdm

SMOOTHING_STEPS = 4
"""The deviation of the Gaussian window over which a path's Doppler shift is estimated."""
SIGNIFICANT = 1e-4
"""The share of its link's power from which a path's Doppler shift counts."""
FASTEST_TURN = 0.9 * math.pi
"""Radians in a step. Near π, nothing tells a turn one way from a turn the other way."""
LEAST_CORRELATION = 0.5
"""Of the envelopes at neighbouring steps. Clarke's fading has this at two steps to half a wavelength."""
STEADY_ERROR = 1e-5
"""How much of their change the gains may owe to anything but constant Doppler shifts, and still count as steady."""
MEAN_POWER_PERIODS = 40
"""A link's mean power is taken over so many Doppler periods, which are as many wavelengths along its way."""
PROBES = 32
"""The steps at which the power on the subcarriers is compared with that of the paths."""
SPLINE_DEGREES = (1, 3, 5)


class Track:
    """A path's gain is ``envelope(t)·exp(j·phase(t))``, where the phase follows its Doppler shift.

    Each is a spline through the steps. A spline through the gains themselves would cut the corners of a path
    that turns fast, and lose its power. Beyond the steps, a path keeps its last envelope, Doppler shift and delay.

    Args:
        responses: With at least two steps.
        time_step: Seconds from one to the next.
        ofdm: The numerology.
    """

    def __init__(self, responses: Responses, time_step: float, ofdm: Ofdm) -> None:
        self.responses = responses
        self.time_step = time_step
        self.ofdm = ofdm
        gains = responses.gains
        self.last = len(gains) - 1
        self.path_powers = (abs(gains) ** 2).mean(2)
        """``[steps, devices, paths]``."""

        products = gains[1:] * gains[:-1].conj()
        is_traced_for_each_antenna = len(responses.delays) == 1 and responses.delays.shape[2] > 1
        if not is_traced_for_each_antenna:  # If it is, the paths need not be in the same order at each.
            products = products.sum(2, keepdims=True)
        self.turns = np.angle(gaussian_filter1d(products, SMOOTHING_STEPS, axis=0))
        """Radians from each step to the next, ``[steps - 1, devices, antennas or 1, paths]``."""
        phases = np.insert(self.turns.cumsum(0), 0, 0, axis=0)
        envelopes = gains * np.exp(-1j * phases)
        self.radians_per_step = self._checked_rate(envelopes)
        """How fast the gains change at most."""

        steps = np.arange(len(gains))
        degree = max(degree for degree in SPLINE_DEGREES if degree <= self.last)
        self.phase = make_interp_spline(steps, phases, degree)
        self.envelope = make_interp_spline(steps, envelopes, degree)

    @property
    def doppler(self) -> float:
        return self.radians_per_step / (2 * math.pi * self.time_step)

    @property
    def duration(self) -> float:
        return self.last * self.time_step

    def is_steady(self) -> bool:
        """Whether each path only turns at a constant rate, as in Sionna RT. Then any later time is known too."""
        gains = self.responses.gains
        steps = np.arange(len(gains)).reshape(-1, 1, 1, 1)
        misfits = _link_energies(gains - gains[0] * np.exp(1j * self.turns.mean(0) * steps)).sum(0)
        changes = _link_energies(gains - gains[0]).sum(0)
        rounding = np.finfo(np.float32).eps ** 2 * _link_energies(gains).sum(0)
        return len(self.responses.delays) == 1 and bool((misfits <= STEADY_ERROR * changes + 4 * rounding).all())

    def gains(self, seconds: np.ndarray) -> np.ndarray:
        """``[times, devices, antennas, paths]``."""
        positions = seconds / self.time_step
        inside = positions.clip(0, self.last)
        beyond = (positions - inside).reshape(-1, 1, 1, 1)
        phases = self.phase(inside) + beyond * np.where(beyond < 0, self.turns[0], self.turns[-1])
        # The envelope's slope dies away instead of ending in a kink, which would ring back into the first steps.
        run_out = beyond * np.exp(-((beyond * self.radians_per_step) ** 2) / 8)
        envelopes = self.envelope(inside) + run_out * self.envelope(inside, nu=1)
        return envelopes * np.exp(1j * phases)

    def delays(self, seconds: np.ndarray) -> np.ndarray:
        """Those that change, ``[times, devices, antennas or 1, paths]``. A path that sets in or ends does not move."""
        positions = (seconds / self.time_step).clip(0, self.last)
        before = np.minimum(positions.astype(int), self.last - 1)
        shares = (positions - before).reshape(-1, 1, 1)
        shares = np.where(self.path_powers[before] == 0, 1, shares)
        shares = np.where(self.path_powers[before + 1] == 0, 0, shares)[:, :, None]
        return (1 - shares) * self.responses.delays[before] + shares * self.responses.delays[before + 1]

    def mean_powers(self) -> np.ndarray:
        """Each link's mean power per resource element around each step, ``[steps, devices]``."""
        totals = self.path_powers.sum(2)
        window = min(math.ceil(MEAN_POWER_PERIODS * 2 * math.pi / self.radians_per_step), 2 * len(totals))
        smooth = uniform_filter1d(totals, window, axis=0)
        smooth[smooth < 1e-12 * totals.max(0)] = 0  # The running sum leaves rounding errors where there is no power.
        # Paths that arrive together and turn together add up as amplitudes, not as powers.
        probes = np.unique(np.linspace(0, self.last, PROBES).astype(int))
        in_band = np.sum([self._power_in_band(step) for step in probes], axis=0)
        return smooth * _ratio(in_band, totals[probes].sum(0), or_else=1)

    def _power_in_band(self, step: int) -> np.ndarray:
        """``[devices]``."""
        delays = self.responses.delays[min(step, len(self.responses.delays) - 1)]
        powers = []
        for gains, own_delays in zip(self.responses.gains[step], delays, strict=True):
            response = gains[:, None] @ self.ofdm.delay(own_delays * self.ofdm.sample_rate).numpy()
            powers.append((abs(response) ** 2).mean())
        return np.array(powers)

    def _checked_rate(self, envelopes: np.ndarray) -> float:
        """Refuse steps too far apart to be joined, as far as their values show it."""
        between = (self.path_powers[1:] + self.path_powers[:-1]) / 2
        link_powers = between.sum(2)
        significant = between > SIGNIFICANT * link_powers[..., None]
        turns = abs(self.turns).max(2).max((0, 2), where=significant, initial=0)
        changes = _link_energies(np.diff(envelopes, axis=0))
        correlations = 1 - _ratio(changes.sum(0), 2 * link_powers.sum(0), or_else=0)
        drifts = self._drifts(significant)
        # A phase that has aliased may look slow, but the delay then moves by more than the carrier's period.
        too_coarse = (turns > FASTEST_TURN) | (correlations < LEAST_CORRELATION) | (drifts * self.ofdm.carrier > 1)
        if too_coarse.any():
            raise InputError(
                f"its time steps are too far apart to tell what device {too_coarse.argmax()} meets between them; "
                "make them with 2.5 or more to each half wavelength of the way, or hold one with channel.snapshot"
            )
        envelope_rate = 2 * np.sqrt(_ratio(changes, link_powers, or_else=0).max())
        drift_rate = math.pi * drifts.max() * self.ofdm.sample_rate
        return float(turns.max() + min(envelope_rate, math.pi) + drift_rate)

    def _drifts(self, significant: np.ndarray) -> np.ndarray:
        """The seconds by which a link's delays typically move in a step, ``[devices]``."""
        delays = self.responses.delays
        if len(delays) == 1:
            return np.zeros(delays.shape[1])
        moves = np.ma.array(abs(np.diff(delays, axis=0)).max(2), mask=~significant)
        return np.ma.median(moves, axis=(0, 2)).filled(0)


def _link_energies(gains: np.ndarray) -> np.ndarray:
    """Summed over the paths and averaged over the antennas: ``[steps, devices]``."""
    return (abs(gains) ** 2).mean(2).sum(2)


def _ratio(numerator: np.ndarray, power: np.ndarray, or_else: float) -> np.ndarray:
    return np.divide(numerator, power, out=np.full(power.shape, float(or_else)), where=power > 0)
