"""SumComp against a quantizer and a law of rounding errors that are written out here."""

import numpy as np
import pytest
import torch
from scipy import stats
from support import FLAT, assert_mean, vectors

from airfed.phy.schemes.sumcomp import _rounding_moments

RANDOM = np.random.default_rng
DEVICES = 10
NOISELESS = {"kind": "rayleigh", "noise_power": 0}


def steps_each_side(levels):
    return len(range(1, levels**2)) // 2


def quantized_sum(weighted, levels, peak=None):
    """The sum over devices of [devices, length] values, each rounded to one grid, and that grid's step."""
    peak = peak or abs(weighted).max()
    step = peak / steps_each_side(levels)
    return (np.round(weighted.clip(-peak, peak) / step) * step).sum(0), step


def rounding_law(levels, deviation):
    """In squared quantizer steps, for a noise deviation per axis in steps of the lattice."""
    moves = np.arange(1, 100)
    return 2 * (1 + levels**2) * ((2 * moves - 1) * stats.norm.sf((moves - 0.5) / deviation)).sum()


def measured_and_law(run, tmp_path, levels, deviation, devices=DEVICES, **keys):
    """The error beyond the quantizer's, in squared steps, with the noise that gives this deviation on unit links."""
    values = RANDOM(levels).uniform(-1, 1, (devices, 20_000))
    codes = np.round(values * steps_each_side(levels)) + levels**2 // 2
    digits = np.stack(np.divmod(codes, levels))
    point_energy = ((digits - (levels - 1) / 2) ** 2).sum(0).mean(1).max()
    scenario = {
        "rounds": 10,
        "task": vectors(tmp_path, values),
        "scheme": {"kind": "sumcomp", "levels": levels, "peak": 1},
        "channel": {"kind": "awgn", "noise_power": float(2 * deviation**2 / point_energy)},
    }
    result = run(scenario | keys)
    exact, step = quantized_sum(values / devices, levels, 1 / devices)
    return result, ((result.estimates - exact) ** 2).mean() / step**2, rounding_law(levels, deviation)


@pytest.mark.parametrize(("levels", "deviation"), [(2, 0.3), (4, 0.25), (4, 1), (5, 0.5), (16, 0.3), (16, 2)])
def test_rounding_errors_follow_the_law(run, tmp_path, levels, deviation):
    result, measured, law = measured_and_law(run, tmp_path, levels, deviation)
    assert measured == pytest.approx(law, rel=0.03)
    assert result.summary["mse"] == pytest.approx(result.summary["theory_mse"], rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("levels", "deviation"), [(16, 0.5), (32, 2)])
def test_the_law_holds_with_estimated_csi_if_few_devices_hear_a_long_beacon(run, tmp_path, levels, deviation):
    keys = {"devices": 2, "csi": "estimated", "sync": {"beacon_symbols": 256}}
    _, measured, law = measured_and_law(run, tmp_path, levels, deviation, **keys)
    assert measured == pytest.approx(law, rel=0.03)


@pytest.mark.parametrize(("deviation", "beacon", "pilots"), [(0.3, 4, 1), (0.5, 16, 4)])
def test_estimated_csi_adds_the_noise_of_every_devices_pilots_to_the_law(run, tmp_path, deviation, beacon, pilots):
    keys = {"csi": "estimated", "sync": {"beacon_symbols": beacon}, "pilots": {"sounding": pilots}}
    _, measured, _ = measured_and_law(run, tmp_path, 16, deviation, **keys)
    noise = 1 + DEVICES / beacon + DEVICES / (192 * pilots)
    assert measured == pytest.approx(rounding_law(16, deviation * noise**0.5), rel=0.03)


@pytest.mark.parametrize(("levels", "snr_db"), [(2, 10), (3, 0), (8, -10), (8, 30), (16, 40)])
def test_theory_holds_on_fading_links_and_at_the_lattices_edges(run, levels, snr_db):
    task = {"kind": "vectors", "length": 2000, "mean": 2, "weights": [1, 2, 1]}
    keys = {"rounds": 30, "devices": 3, "task": task, "scheme": {"kind": "sumcomp", "levels": levels}}
    metrics = run(keys | {"channel": {"snr_db": snr_db, "gains_db": [0, 20, 3]}}).metrics
    assert_mean(metrics["mse"] / metrics["theory_mse"], 1)


@pytest.mark.parametrize(("levels", "size"), [(2, 1), (3, 1), (8, 1e-20), (8, 1e20), (256, 1)])
def test_without_noise_the_sum_of_the_quantized_values_is_exact(run, tmp_path, levels, size):
    weights = np.array([1, 5, 2, 2])
    values = size * RANDOM(0).normal(size=(4, 301))
    keys = {"rounds": 1, "task": vectors(tmp_path, values, weights=weights.tolist())}
    channel = NOISELESS | {"gains_db": [0, -60, -25, 10]}
    result = run(keys | {"scheme": {"kind": "sumcomp", "levels": levels}, "channel": channel})
    exact, step = quantized_sum(values * weights[:, None] / 10, levels)
    np.testing.assert_allclose(result.estimates[0], exact, rtol=0, atol=0.01 * step)
    assert result.summary["mse"] == pytest.approx(result.summary["theory_mse"], rel=1e-3, abs=0)


def test_a_fixed_peak_clips_and_keeps_zero(run, tmp_path):
    values = np.array([[0, 0.3, 5, -5, 5], [0, -0.9, 5, -5, 0]])
    scheme = {"kind": "sumcomp", "levels": 4, "peak": 1.4}
    result = run({"rounds": 1, "task": vectors(tmp_path, values + 1e-3), "scheme": scheme, "channel": NOISELESS})
    np.testing.assert_allclose(result.estimates[0], [0, -0.2, 1.4, -1.4, 0.7], rtol=1e-6)


def test_strong_noise_cannot_leave_the_range_of_possible_sums(run):
    scheme = {"kind": "sumcomp", "levels": 5, "peak": 3}
    result = run({"rounds": 1, "task": {"kind": "vectors"}, "scheme": scheme, "channel": {"snr_db": -60}})
    assert (result.estimates.min(), result.estimates.max()) == pytest.approx((-3, 3))


@pytest.mark.parametrize("levels", [4, 5])
def test_silence_on_a_flat_channel_gives_the_exact_mean_of_the_others(run, tmp_path, levels):
    values = RANDOM(1).normal(size=(4, 50))
    scheme = {"kind": "sumcomp", "levels": levels, "threshold": 0.4}
    result = run({"rounds": 20, "task": vectors(tmp_path, values), "scheme": scheme, "channel": NOISELESS | FLAT})
    sent = result.devices[..., 0] > 0
    assert {1, 2, 3} <= set(sent.sum(1))
    for estimate, active in zip(result.estimates, sent, strict=True):
        exact, _ = quantized_sum(values[active], levels, abs(values).max())
        np.testing.assert_allclose(estimate, exact / max(1, active.sum()), atol=1e-5)
    assert np.isnan(result.metrics["theory_mse"][~sent.all(1)]).all()


def test_with_an_odd_number_of_levels_a_silent_element_counts_as_zero(run, tmp_path):
    values = np.zeros((DEVICES, 400))
    values[:, 0] = 1
    scheme = {"kind": "sumcomp", "levels": 5, "threshold": 0.3}
    result = run({"rounds": 2, "task": vectors(tmp_path, values), "scheme": scheme, "channel": NOISELESS})
    np.testing.assert_array_equal(result.estimates[:, 1:], 0)


@pytest.mark.parametrize("keys", [{"levels": 2}, {"levels": 3}, {"levels": 16}, {"peak": 4}])
@pytest.mark.parametrize("channel", ["awgn", "rayleigh"])
@pytest.mark.parametrize("std", [0, 1])
def test_no_device_exceeds_its_power(run, keys, channel, std):
    task = {"kind": "vectors", "length": 500, "mean": 1 - std, "std": std}
    scenario = {"rounds": 3, "devices": 3, "power": 2, "task": task, "channel": channel}
    powers = run(scenario | {"scheme": {"kind": "sumcomp"} | keys}).devices[..., 0].max(1) / 500
    assert powers.max() <= 2 * (1 + 1e-5)
    if channel == "awgn":  # An even spread over an axis has a third of the power of its ends.
        assert powers.min() > 2 / 3


@pytest.mark.parametrize("largest", [1, 5, 300])
@pytest.mark.parametrize("deviation", [0.1, 0.5, 1.3, 3, 40, 1e4, 1e20])
def test_the_closed_form_is_the_sum_over_the_whole_lattice(largest, deviation):
    lattice = np.arange(largest + 1.0)
    edges = np.concatenate([[-np.inf], lattice[1:] - 0.5, [np.inf]])
    chances = np.diff(stats.norm.cdf(edges, lattice[:, None], deviation), axis=1)
    mean = chances @ lattice
    variance = (chances * (lattice - mean[:, None]) ** 2).sum(1)
    for places in (lattice.astype(int), np.repeat(lattice.astype(int), 2)):
        found_mean, found_variance = _rounding_moments(torch.from_numpy(lattice[places]), largest, deviation)
        assert (abs(found_mean.numpy() - mean[places]) <= 2e-4 * np.sqrt(variance[places])).all()
        assert found_variance.numpy() == pytest.approx(variance[places], rel=2e-4)
