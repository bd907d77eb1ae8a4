import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from support import FLAT, assert_mean, assert_same, decibels, vectors

import airfed
from airfed.phy.schemes.power_control import policies
from airfed.phy.schemes.power_control.codebook import Codebook
from airfed.results import storage
from airfed.tasks.vectors.task import Vectors

PAPER = "papers/quantized-csi"


@pytest.mark.parametrize("seed", range(6))
def test_optimal_equals_a_numerical_search(seed):
    random = np.random.default_rng(seed)
    magnitudes = random.rayleigh(0.7, 5)
    noise = 10 ** random.uniform(-3, 0.5)

    def cost(choice):
        amplitudes = choice[:-1]
        receive_gain = choice[-1]
        return ((amplitudes * magnitudes * receive_gain - 1) ** 2).sum() + noise * receive_gain**2

    searches = (
        optimize.minimize(cost, random.random(6), bounds=[(0, 2**0.5)] * 5 + [(0, None)], tol=1e-14) for _ in range(5)
    )
    powers, eta = policies.optimal(torch.tensor(magnitudes), 2, noise)
    assert powers.max() <= 2
    assert cost(np.append(powers.sqrt(), eta**-0.5)) == pytest.approx(min(search.fun for search in searches), rel=1e-6)


@given(st.integers(0, 10**6))
def test_exact_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    means = random.uniform(0.1, 2, 3)
    powers = np.sort(random.random(4))
    etas = random.uniform(0.05, 2, 3)
    squares = means**2 * random.uniform(1, 1.5, 3)

    def cost(chosen, eta):
        return (np.array(chosen) * squares / eta - 2 * np.sqrt(np.array(chosen) / eta) * means + 1).sum() + 0.1 / eta

    levels, best = policies.exact(*map(torch.tensor, (means, squares, powers, etas)), 0.1)
    least = min(cost(chosen, eta) for chosen in itertools.product(powers, repeat=3) for eta in etas)
    assert cost(powers[levels], etas[best]) == pytest.approx(least, abs=1e-12)


def test_codebook_is_the_lloyd_max_quantizer_of_rayleigh():
    codebook = Codebook.fit(torch.tensor(np.random.default_rng(0).rayleigh(0.5**0.5, 100_000)), 2)
    np.testing.assert_allclose(codebook.means, np.array([0.829, 1.920]) / 2**0.5, atol=0.02)  # Pearlman and Senge, 1979


@pytest.mark.slow
def test_error_through_waveforms_matches_the_formula(run):
    """The formula is evaluated here on fresh Rayleigh draws, with the policy found by a search over η."""
    magnitudes = np.random.default_rng(0).rayleigh(0.5**0.5, (4000, 20, 1))
    etas = np.geomspace(1e-3, 3, 200)
    formula = ((np.minimum(1, magnitudes / etas**0.5) - 1) ** 2).sum(1) + 0.01 / etas
    result = run(PAPER, {"scheme.policy": "optimal", "rounds": 1500})
    gap = decibels(result.summary["mse"] / (formula.min(1).mean() / 400))
    assert abs(gap) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("gains", [0, [-12, -8, -4, 0, 4] * 4])
def test_exact_beats_plug_in_with_the_same_feedback(run, gains):
    keys = {"rounds": 300, "channel.gains_db": gains}
    exact = run(PAPER, keys | {"scheme.policy": "exact"}).summary
    plug_in = run(PAPER, keys | {"scheme.policy": "plug-in"}).summary
    assert exact["mse"] < plug_in["mse"]
    assert abs(decibels(exact["mse"] / exact["theory_mse"])) < 0.1


def test_a_device_with_large_values_keeps_to_its_power(run, tmp_path):
    values = np.random.default_rng(0).normal(0, [[10], [1], [1], [1]], (4, 200))
    result = run(
        {"rounds": 100, "task": vectors(tmp_path, values), "scheme": "power-control", "channel": FLAT | {"snr_db": 0}}
    )
    energies = result.devices[:, :, 0]
    running_means = energies.cumsum(0) / np.arange(1, 101)[:, None]
    assert running_means.max() <= 100.01


def test_a_short_training_lowers_the_dqns_error(run):
    result = run(PAPER, {"rounds": 1, "scheme.dqn.steps": 400})
    _, rewards, errors = storage.load_state(result.folder / "tables.safetensors")["curve"].T
    assert rewards[-1] > rewards[0]
    assert errors[-1] < errors[0] / 2


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "bits"), [(20, 2), (20, 1), (30, 1), (30, 2)])
def test_dqn_is_within_1_db_of_exact_without_seeing_it(run, monkeypatch, devices, bits):
    keys = {"devices": devices, "scheme.csi_bits": bits, "rounds": 300}
    exact = run(PAPER, keys | {"scheme.policy": "exact"})
    monkeypatch.delattr(policies, "exact")
    monkeypatch.delattr(policies, "optimal")
    learned = run(PAPER, keys)
    assert -0.1 < decibels(learned.summary["mse"] / exact.summary["mse"]) < 1
    curve = storage.load_state(learned.folder / "tables.safetensors")["curve"]
    _, rewards, _ = curve.T
    assert rewards[-1] > rewards[0]


def test_policy_is_saved_reused_and_refused(run, tmp_path):
    keys = {"rounds": 2, "scheme.dqn": {"steps": 20, "file": tmp_path / "policy.safetensors"}}
    trained = []
    first = run(PAPER, keys, progress=lambda label, *_: trained.append(label))
    assert "Training the DQN" in trained
    trained.clear()
    again = run(PAPER, keys, progress=lambda label, *_: trained.append(label), in_process=False)
    assert "Training the DQN" not in trained
    np.testing.assert_array_equal(first.estimates, again.estimates)
    with pytest.raises(airfed.InputError, match="trained for csi_bits = 2, and this scenario has 1"):
        run(PAPER, keys | {"scheme.csi_bits": 1})
    (tmp_path / "policy.safetensors").write_text("something else")
    with pytest.raises(airfed.InputError, match="not a saved policy"):
        run(PAPER, keys)


@pytest.mark.slow
def test_one_value_per_sensor_follows_the_literatures_error(run):
    """A real value takes a whole element, and meets half its noise."""
    magnitudes = np.random.default_rng(0).rayleigh(0.5**0.5, (20_000, 20, 1))
    etas = np.geomspace(1e-2, 1e2, 200)
    misalignment = ((np.minimum(1, magnitudes / etas**0.5) - 1) ** 2).sum(1)
    best = (misalignment + 10 / etas).argmin(1)
    formula = (misalignment[np.arange(20_000), best] + 5 / etas[best]).mean() / 400
    result = run("sensors", {"task": {"length": 1, "mean": 20, "std": 3}, "channel.noise_power": 10, "rounds": 1500})
    assert_mean(result.metrics["mse"], 9 * formula)


def test_a_key_gives_the_mean_of_a_files_values(run, tmp_path):
    values = np.random.default_rng(0).normal(1000, 1, (20, 32))
    keys = {"task": vectors(tmp_path, values), "scheme.mean": 1000, "rounds": 50}
    assert run("sensors", keys).summary["mse"] < 2e-3
    assert run("sensors", keys | {"scheme.std": 1}).summary["control_bits"] == 20 * 64 + 32


@pytest.mark.parametrize(
    ("keys", "mean", "std"),
    [
        ({"function": "rms", "mean": 1, "std": 2}, 5, 48**0.5),
        ({"function": "weighted-sum", "mean": 3, "std": 4, "weights": [1, -1]}, 0, 5),
    ],
)
def test_the_prior_is_that_of_what_devices_send(keys, mean, std):
    assert Vectors(**keys).prior() == pytest.approx((mean, std))


@pytest.mark.parametrize("devices", [1, 3, 5])
@pytest.mark.parametrize("policy", ["exact", "plug-in"])
def test_a_static_channel_fills_only_the_cells_that_it_has(run, policy, devices):
    keys = {"rounds": 3, "devices": devices, "task": "vectors", "scheme": {"kind": "power-control", "policy": policy}}
    channel = {"kind": "tdl", "speed": 0, "delay_spread": 1e-8, "snr_db": 50}
    assert run(keys | {"channel": channel}).summary["nmse"] < 0.03


def test_a_cache_that_cannot_be_written_only_costs_the_training(run, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    keys = {"rounds": 2, "scheme.dqn.steps": 20}
    labels = set()
    reference = run(PAPER, keys)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert_same(run(PAPER, keys, progress=lambda label, *_: labels.add(label)), reference)
    assert any("cannot be kept" in label for label in labels)
    with pytest.raises(airfed.InputError, match=r"scheme\.dqn\.file: cannot write"):
        run(PAPER, keys | {"scheme.dqn.file": tmp_path / "file/policy.safetensors"})
