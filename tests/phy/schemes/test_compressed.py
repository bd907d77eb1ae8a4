"""Compressed aggregation: what error feedback keeps, and what recovery finds."""

import numpy as np
import pytest
import torch
from support import assert_mean, error_db, vectors

import airfed
from airfed.phy.schemes.compressed import Projection
from airfed.results.checkpoint import Checkpoint

RANDOM = np.random.default_rng
NOISELESS = {"kind": "rayleigh", "noise_power": 0, "coherence": "round"}


def sparse(rounds, length, count):
    """One device's [rounds, 1, length] values, of which ``count`` are Gaussian and the rest zero."""
    random = RANDOM(count)
    values = np.zeros((rounds, 1, length))
    values[..., :count] = random.normal(size=(rounds, 1, count))
    return random.permuted(values, axis=2)


def recovered(run, tmp_path, values, ratio, noise_power=0.0):
    """The estimates of a single device's values, which it sends without sparsifying them."""
    scheme = {"kind": "compressed", "ratio": ratio, "density": 1}
    channel = {"kind": "awgn", "noise_power": float(noise_power)}
    return run({"task": vectors(tmp_path, values), "scheme": scheme, "channel": channel}).estimates.astype(float)


def memories(result):
    return Checkpoint.load(result.folder / "checkpoint.safetensors").nodes.memories


@pytest.mark.parametrize("length", [385, 512, 1009])
def test_the_projection_has_its_transpose_and_without_padding_orthonormal_rows(length):
    view = airfed.ServerView(airfed.Setup(), 1, length, [0], [1.0], [1.0], 0.0)
    projection = Projection(384, view)
    matrix = torch.vmap(projection.apply)(torch.eye(length)).T
    np.testing.assert_allclose(torch.vmap(projection.transposed)(torch.eye(384)), matrix, atol=1e-6)
    assert length <= projection.size <= length * 17 / 16
    if length == 512:
        np.testing.assert_allclose(matrix @ matrix.T, np.eye(384), atol=1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"participation": {"fraction": 0.6, "stragglers": 0.2}},
        {"csi": "estimated", "ofdm": {"subcarriers": 32}},
    ],
    ids=["default", "partial participation", "segments"],
)
def test_without_noise_nothing_of_the_running_sum_is_lost(run, tmp_path, keys):
    values = RANDOM(0).normal(size=(6, 10, 8001))
    weights = np.arange(1.0, 11)
    task = vectors(tmp_path, values, weights=weights.tolist())
    result = run({"task": task, "scheme": "compressed", "channel": NOISELESS} | keys)
    shares = weights * np.isfinite(result.devices[..., 0])
    shares /= shares.sum(1, keepdims=True)
    running_sum = np.einsum("rd,rdv->v", shares, values)
    delivered = result.estimates.sum(0)
    held = sum(memories(result).values()).numpy()
    assert error_db(delivered, running_sum - held) < -70
    assert error_db(held, running_sum) > -15, "too little was sent to tell"
    assert (result.metrics["segments"].max() > 1) == ("csi" in keys)
    assert (shares == 0).any() == ("participation" in keys)


def test_each_device_sends_the_largest_of_what_it_owes(run, tmp_path):
    values = RANDOM(1).normal(size=(5, 3, 2000))
    scheme = {"kind": "compressed", "density": 0.01}
    result = run({"task": vectors(tmp_path, values), "scheme": scheme, "channel": NOISELESS})
    owed = np.zeros((3, 2000))
    for estimate, theory, fresh in zip(result.estimates, result.metrics["theory_mse"], values / 3, strict=True):
        owed += fresh
        sent = np.where(abs(owed) >= np.sort(abs(owed))[:, [-20]], owed, 0)
        owed -= sent
        assert error_db(estimate, sent.sum(0)) < -80
        assert theory == pytest.approx(((sent - fresh).sum(0) ** 2).mean(), rel=1e-4)
    assert (result.metrics["channel_uses"] == 250).all()


@pytest.mark.parametrize("size", [1, 1e-20, 1e20])
def test_200_of_2000_values_are_recovered_exactly_from_1000_measurements(run, tmp_path, size):
    values = size * sparse(3, 2000, 200)
    assert error_db(recovered(run, tmp_path, values, 0.5), values[:, 0]) < -100


def test_in_noise_they_are_recovered_to_30_db_and_without_bias(run, tmp_path):
    values = sparse(20, 2000, 200)
    # A deviation of 0.01 where A has unit columns, so that a measurement's mean square is 200 / 1000.
    estimates = recovered(run, tmp_path, values, 0.5, noise_power=0.01**2 / (200 / 1000))
    truth = values[:, 0]
    assert error_db(estimates, truth) < -30
    assert_mean((np.sign(truth) * (estimates - truth))[abs(truth) > 1], 0)


@pytest.mark.parametrize(("length", "ratio"), [(385, 0.25), (2003, 0.25), (4097, 0.05)])
def test_a_single_value_does_not_make_message_passing_diverge(run, tmp_path, length, ratio):
    values = np.sign(sparse(15, length, 1))
    assert error_db(recovered(run, tmp_path, values, ratio), values[:, 0]) < -60


@pytest.mark.parametrize("count", [400, 4096])
@pytest.mark.parametrize("noise_power", [0, 1, 1e8])
def test_a_sum_that_is_not_sparse_enough_is_about_as_good_as_a_linear_estimate(run, tmp_path, count, noise_power):
    values = sparse(5, 4096, count)
    estimates = recovered(run, tmp_path, values, 0.25, noise_power)
    errors = ((estimates - values[:, 0]) ** 2).sum(1) / (values[:, 0] ** 2).sum(1)
    linear = 1 - 0.25 / (1 + noise_power)
    assert errors.max() <= 1
    assert errors.mean() < linear + 0.02


def test_a_short_vector_goes_whole_as_with_inversion(run):
    keys = {"rounds": 3, "task": {"kind": "vectors", "length": 383}}
    result = run(keys | {"scheme": "compressed"})
    plain = run(keys | {"scheme": {"kind": "inversion", "threshold": 0}})
    np.testing.assert_array_equal(result.estimates, plain.estimates)
    np.testing.assert_allclose(result.metrics["theory_mse"], plain.metrics["theory_mse"], rtol=1e-5)


@pytest.mark.parametrize(("keys", "noise_power"), [({}, 0.1), ({"density": 0.5}, 0), ({"threshold": 0.5}, 0)])
def test_there_is_no_theory_where_recovery_is_not_exact(run, keys, noise_power):
    task = {"kind": "vectors", "length": 2000}
    scheme = {"kind": "compressed"} | keys
    result = run({"rounds": 1, "task": task, "scheme": scheme, "channel": {"noise_power": noise_power}})
    assert np.isnan(result.metrics["theory_mse"]).all()


def test_long_zeros_give_zero(run, tmp_path):
    result = run({"task": vectors(tmp_path, np.zeros((2, 3, 2001))), "scheme": "compressed"})
    np.testing.assert_array_equal(result.estimates, 0)


def test_very_unequal_links_change_nothing_and_stay_within_power(run):
    keys = {"rounds": 3, "devices": 4, "power": 2, "task": {"kind": "vectors", "length": 2000}, "scheme": "compressed"}
    equal = run(keys | {"channel": NOISELESS})
    unequal = run(keys | {"channel": {"snr_db": 160, "gains_db": [0, -60, -25, 10]}})
    assert error_db(unequal.estimates, equal.estimates) < -70
    np.testing.assert_allclose(unequal.devices[..., 0].max(1), 2 * 250, rtol=1e-4)


@pytest.mark.slow
def test_a_million_values_of_prime_length_are_recovered(run, tmp_path):
    values = sparse(1, 1_000_003, 40_000)
    assert error_db(recovered(run, tmp_path, values, 0.25), values[:, 0]) < -90
