"""What every scheme owes its users, for short and long vectors, on equal and on very unequal links."""

import numpy as np
import pytest
from scipy import optimize
from support import FLAT, vectors

from airfed.phy.schemes import Scheme

DEVICES = 4
LINKS = {"equal": [0, 0, 0, 0], "unequal": [0, -60, -25, 10]}
CASES = {kind: {"scheme": kind} for kind in Scheme.kinds} | {
    "reed": {"scheme": {"kind": "reed", "chips": 64}},
    "fsk-vote": {"scheme": {"kind": "fsk-vote", "chips": 64}},
    "blind": {"scheme": "blind", "antennas": 64},
    "normalized": {"scheme": {"kind": "blind", "combiner": "normalized"}, "antennas": 64},
    "lmmse": {"scheme": {"kind": "blind", "combiner": "lmmse"}, "antennas": 8},
    "power-control": {"scheme": "power-control", "channel": FLAT},
    "plug-in": {"scheme": {"kind": "power-control", "policy": "plug-in"}, "channel": FLAT},
    "exact": {"scheme": {"kind": "power-control", "policy": "exact"}, "channel": FLAT},
    "dqn": {"scheme": {"kind": "power-control", "policy": "dqn"}, "channel": FLAT},
    "geometric-median": {"scheme": {"kind": "geometric-median", "threshold": 1e-4}},
}
STATED_BIAS = {"digital": 0.01, "plug-in": 0.2, "exact": 0.2, "dqn": 0.2}
"""How far the docs allow a device's share to be off: by the quantizer of its values, or by that of its CSI."""


def every_case(test):
    names = [pytest.param(name, marks=pytest.mark.slow) if name == "dqn" else name for name in CASES]
    test = pytest.mark.parametrize("length", [1, 2, 301])(test)
    test = pytest.mark.parametrize("links", [pytest.param("equal", marks=pytest.mark.slow), "unequal"])(test)
    return pytest.mark.parametrize("name", names)(test)


def readings(name, length):
    """Enough rounds for a few hundred values. The decoder of `digital` is slow, and its errors are small."""
    fades_once_a_round = "channel" in CASES[name]
    if name == "digital":
        rounds = 8
    elif name == "geometric-median":  # A round is six exchanges.
        rounds = 20 if length < 10 else 2
    elif length < 10 or fades_once_a_round:
        rounds = 100
    else:
        rounds = 4
    return np.random.default_rng(length).normal(0, 1, (rounds, DEVICES, length))


def estimates(run, name, links, task, snr_db, **keys):
    overrides = {"channel.gains_db": LINKS[links], "channel.snr_db": snr_db}
    return run(CASES[name] | {"devices": DEVICES, "task": task} | keys, overrides).estimates.astype(float)


def distances_over_least(estimate, points):
    """A point's sum of distances to the [devices, length] points, over the least that any point has."""

    def total(point):
        distances = np.linalg.norm(point - points, axis=1)
        return distances.sum(), (1 / distances) @ (point - points)

    return total(estimate)[0] / optimize.minimize(total, points.mean(0), jac=True, method="L-BFGS-B").fun


@every_case
def test_drowned_in_noise_it_does_no_better_than_the_best_guess(run, tmp_path, name, links, length):
    if name == "ideal":
        pytest.skip("it does not use the air")
    values = readings(name, length)
    stated = {"kind": "vectors", "length": length, "mean": 3}
    stated_truth = estimates(run, "ideal", links, stated, 0, rounds=len(values))
    for task, truth, guess in ((vectors(tmp_path, values), values.mean(1), 0), (stated, stated_truth, 3)):
        estimate = estimates(run, name, links, task, -80, rounds=len(values))
        gained = ((guess - truth) ** 2 - (estimate - truth) ** 2).ravel()
        assert gained.mean() <= 3 * gained.std() / np.sqrt(len(gained)) + 1e-4
        assert np.mean((estimate - truth) ** 2) > 0.2 / DEVICES


@every_case
def test_at_high_snr_every_device_has_its_share(run, tmp_path, name, links, length):
    values = readings(name, length)
    estimate = estimates(run, name, links, vectors(tmp_path, values), 120).ravel()
    inputs = values.transpose(0, 2, 1).reshape(-1, DEVICES)
    if name in ("obda", "fsk-vote"):
        votes = np.sign(inputs).sum(1)
        assert np.mean(estimate[votes != 0] == np.sign(votes[votes != 0])) > 0.95
        return
    if name == "geometric-median":  # It is not linear: each device has its share in the sum that it makes least.
        assert np.mean(list(map(distances_over_least, estimate.reshape(-1, length), values))) < 1.01
        return
    shares = np.linalg.lstsq(inputs, estimate)[0]
    # The standard errors take each round as one sample, since its values may share a fade.
    scores = (inputs * (estimate - inputs @ shares)[:, None]).reshape(len(values), length, DEVICES)
    scores = scores.sum(1) if len(values) > 10 else scores.reshape(-1, DEVICES)
    errors = np.sqrt(((scores @ np.linalg.inv(inputs.T @ inputs)) ** 2).sum(0))
    assert (errors < 0.2 / DEVICES).all(), "too noisy to tell"
    assert (abs(shares - 1 / DEVICES) <= 4 * errors + STATED_BIAS.get(name, 1e-3) / DEVICES).all(), shares


@every_case
def test_zeros_give_zero(run, tmp_path, name, links, length):
    task = vectors(tmp_path, np.zeros((2, DEVICES, length)))
    np.testing.assert_array_equal(estimates(run, name, links, task, 120), 0)
