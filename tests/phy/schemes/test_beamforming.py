"""Receive beamforming, against closed forms, a multi-start local search and an exhaustive choice of devices."""

import itertools
import os
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.optimize
import torch
from support import FLAT, assert_mean, decibels, gaussian, vectors

import airfed
from airfed.orchestrator.symbols.fallback import Fallback
from airfed.phy.schemes import beamforming_solver
from airfed.phy.schemes.beamforming import Beamforming
from airfed.phy.schemes.beamforming_solver import max_min_combiners

REFERENCE_ROWS = [(10, 4, -0.71, 1.218), (20, 8, 0.40, 0.918)]
"""Devices, antennas, and the means of g = min |mᴴh|² in dB and of 1/g, from a multi-start search on 400 draws."""
DEFAULT = Beamforming()


def solve(channels):
    return max_min_combiners(channels, DEFAULT.starts, DEFAULT.iterations, torch.Generator().manual_seed(0))


def weakest_gains(channels, combiners):
    channels, combiners = np.asarray(channels, complex), np.asarray(combiners, complex)
    combined = np.einsum("...a,...ka->...k", combiners.conj(), channels)
    return (abs(combined) ** 2).min(-1) / (abs(combiners) ** 2).sum(-1)


def searched_gain(channels, starts=8):
    """The best g that SciPy finds for ``[devices, antennas]``, from min |m|² subject to |mᴴh|² ≥ 1."""
    channels = np.asarray(channels, complex)
    channels_scale = np.linalg.norm(channels, axis=1).min()
    rows = channels.conj() / channels_scale
    constraint = {"type": "ineq", "fun": lambda m: abs(rows @ m.view(complex)) ** 2 - 1}
    random = np.random.default_rng(0)
    found = [
        scipy.optimize.minimize(lambda m: m @ m, start, jac=lambda m: 2 * m, constraints=constraint).x.view(complex)
        for start in random.normal(size=(starts, 2 * channels.shape[1]))
    ]
    return max(weakest_gains(channels, combiner) for combiner in found)


def signs(devices, length):
    """Values whose power is the same on every device and element."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (devices, length))


def on_channels(folder, channels, values, noise_power=1e-4, **keys):
    """A scenario on the given flat ``[devices, antennas]`` channels."""
    np.save(path := folder / "channels.npy", np.asarray(channels, np.complex64)[..., None])
    channel = {"kind": "file", "file": str(path), "noise_power": noise_power}
    task = vectors(folder, values, **keys)
    return {"scheme": "beamforming", "rounds": 1, "antennas": channels.shape[1], "channel": channel, "task": task}


def server_view(channels, rms, weights, noise_power):
    """Of flat ``[devices, antennas]`` channels."""
    devices, antennas = channels.shape
    view = airfed.ServerView(
        setup=airfed.Setup(devices=devices, antennas=antennas),
        round=1,
        length=2,
        devices=list(range(devices)),
        weights=list(weights),
        link_powers=[1.0] * devices,
        noise_power=noise_power,
        reports=[{"rms": own} for own in rms],
        _blocks=torch.zeros(1, 1, dtype=torch.int64),
    )
    view.channel = channels[..., None]
    return view


def assert_near_reference(gains, mean_db, mean_inverse):
    assert abs(10 * np.log10(gains).mean() - mean_db) < 0.2
    assert abs(decibels(np.mean(1 / gains) / mean_inverse)) < 0.2


@pytest.mark.parametrize(("devices", "antennas", "mean_db", "mean_inverse"), REFERENCE_ROWS)
def test_the_solver_reaches_the_reference_gains(devices, antennas, mean_db, mean_inverse):
    channels = gaussian(1000, devices, antennas)
    assert_near_reference(weakest_gains(channels, solve(channels)), mean_db, mean_inverse)


@pytest.mark.slow
@pytest.mark.parametrize(
    "csi", [{"csi": "oracle"}, {"csi": "estimated", "pilots": {"sounding": 8}}], ids=["oracle", "estimated"]
)
@pytest.mark.parametrize(("devices", "antennas", "mean_db", "mean_inverse"), REFERENCE_ROWS)
def test_the_whole_error_shows_the_reference_gains(run, tmp_path, csi, devices, antennas, mean_db, mean_inverse):
    """The mean of ±1 has the error σ²/(D²·g). Estimated CSI adds at most D/(192·8) of that, by misalignment."""
    keys = {"scheme": "beamforming", "antennas": antennas, "rounds": 4000 // devices}
    task = vectors(tmp_path, signs(devices, 1536))
    result = run(keys | csi | {"channel": FLAT | {"noise_power": 1e-5}, "task": task})
    assert_near_reference(1e-5 / devices**2 / result.metrics["mse"], mean_db, mean_inverse)


@pytest.mark.parametrize(("devices", "antennas", "spread_db"), [(2, 2, 0), (3, 8, 0), (12, 2, 0), (8, 4, 30)])
def test_the_solver_is_as_good_as_scipys_search(devices, antennas, spread_db):
    amplitudes = torch.logspace(0, spread_db / 20, devices)
    channels = gaussian(4, devices, antennas) * amplitudes[:, None]
    searched = [searched_gain(own) for own in channels]
    assert 10 * np.log10(weakest_gains(channels, solve(channels)) / searched).mean() > -0.1


def test_a_thousand_devices_do_far_better_than_with_the_best_of_many_random_combiners():
    channels = gaussian(1, 1000, 8)
    guessed = weakest_gains(channels, gaussian(DEFAULT.starts * DEFAULT.iterations, 8, seed=1)).max()
    assert decibels(weakest_gains(channels, solve(channels))[0] / guessed) > 3


def test_one_device_gets_maximum_ratio_combining():
    channels = gaussian(20, 1, 16)
    matched = channels[:, 0] / channels[:, 0].norm(dim=1, keepdim=True)
    combiners = solve(channels)
    phases = (matched.conj() * combiners).sum(1, keepdim=True).sgn()
    torch.testing.assert_close(combiners, matched * phases, atol=1e-6, rtol=0)


@pytest.mark.parametrize("csi", ["oracle", "estimated"])
def test_one_device_has_the_error_of_maximum_ratio_combining(run, tmp_path, csi):
    channels = gaussian(1, 8).numpy()
    result = run(on_channels(tmp_path, channels, signs(1, 2000)), {"csi": csi, "rounds": 12})
    expected = 1e-4 / (abs(channels) ** 2).sum()
    if csi == "oracle":
        np.testing.assert_allclose(result.metrics["theory_mse"], expected, rtol=1e-3)
    assert_mean(result.metrics["mse"], expected)


@pytest.mark.parametrize("first_values", [0, 1e-25])
def test_a_weak_device_with_next_to_nothing_to_send_does_not_turn_the_combiner(run, tmp_path, first_values):
    channels = gaussian(2, 4).numpy() * [[1e-3], [1]]
    result = run(on_channels(tmp_path, channels, signs(2, 100) * [[first_values], [1]]))
    matched_mse = 1e-4 / 2**2 / (abs(channels[1]) ** 2).sum()
    np.testing.assert_allclose(result.metrics["theory_mse"], matched_mse, rtol=1e-3)


def test_unequal_values_and_weights_shape_the_combiner(run, tmp_path):
    channels = gaussian(4, 3).numpy()
    sizes = np.array([1, 5, 0.5, 2])
    weights = np.array([0.5, 0.1, 0.3, 0.1])
    scenario = on_channels(tmp_path, channels, signs(4, 100) * sizes[:, None], weights=weights.tolist())
    result = run(scenario, {"power": 3})
    least_mse = 1e-4 / 3 / searched_gain(channels / (sizes * weights)[:, None])
    assert abs(decibels(result.metrics["theory_mse"][0] / least_mse)) < 0.1


@pytest.mark.parametrize(
    "keys",
    [
        {"channel": FLAT | {"gains_db": [0, -60, 10, -20], "snr_db": 70}, "participation": {"fraction": 0.5}},
        {"channel": {"kind": "rayleigh"}, "drift": {"power_db": 6, "time": 0.2}},
        {"channel": {"kind": "rayleigh"}, "antennas": 1},
        {"channel": {"kind": "tdl", "delay_spread": 300e-9, "speed": 0}},
    ],
    ids=["flat", "stale calibration", "one antenna", "tdl"],
)
def test_the_error_is_that_of_its_theory(run, keys):
    task = {"kind": "vectors", "length": 501, "weights": [1, 2, 3, 10]}
    metrics = run({"scheme": "beamforming", "devices": 4, "antennas": 3, "rounds": 12, "task": task} | keys).metrics
    assert_mean(metrics["mse"] / metrics["theory_mse"], 1)


@pytest.mark.parametrize("channel", [FLAT, {"kind": "rayleigh"}, {"kind": "tdl", "speed": 0}], ids=str)
def test_the_device_that_needs_most_sends_at_full_power(run, tmp_path, channel):
    task = vectors(tmp_path, signs(3, 500) * [[1], [3], [0.2]])
    result = run({"scheme": "beamforming", "antennas": 2, "rounds": 3, "power": 2, "channel": channel, "task": task})
    np.testing.assert_allclose(result.devices[..., 0].max(1) / 250, 2, rtol=1e-4)


def test_sparse_values_keep_to_the_power_on_average_on_a_channel_that_never_changes(run, tmp_path):
    np.save(path := tmp_path / "taps.npy", [[1, 0.6]])
    task = vectors(tmp_path, np.eye(1, 384))
    result = run({"scheme": "beamforming", "rounds": 200, "channel": {"kind": "file", "file": str(path)}, "task": task})
    assert_mean(result.devices[..., 0] / 192, 1)


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_without_noise_values_of_any_size_arrive_exactly(run, tmp_path, size):
    values = np.random.default_rng(0).normal(0, size, (3, 7))
    scheme = {"kind": "beamforming", "target_mse": 1e-3}
    channel = {"noise_power": 0, "gains_db": [0, -70, 0]}
    result = run({"scheme": scheme, "antennas": 4, "rounds": 1, "channel": channel, "task": vectors(tmp_path, values)})
    np.testing.assert_allclose(result.estimates[0], values.mean(0), atol=1e-4 * size)


def test_a_device_is_told_one_complex_number_on_a_flat_channel(run):
    scenario = {"scheme": "beamforming", "antennas": 4, "rounds": 1, "channel": FLAT, "task": {"kind": "vectors"}}
    assert run(scenario).metrics["control_bits"][0] == 10 * (32 + 64)


@pytest.mark.parametrize("csi", ["oracle", "estimated"])
def test_selection_drops_the_devices_that_spoil_the_target(run, tmp_path, csi):
    values = signs(6, 1000)
    channel = FLAT | {"gains_db": [0, -40, 0, 0, -40, 0], "snr_db": 60}
    scheme = {"kind": "beamforming", "target_mse": 1e-6}
    keys = {"scheme": scheme, "antennas": 4, "csi": csi, "rounds": 4, "channel": channel}
    result = run(keys | {"task": vectors(tmp_path, values)})
    assert (result.metrics["participants"] == 4).all()
    assert ((result.estimates - values[[0, 2, 3, 5]].mean(0)) ** 2).mean() < 1e-6
    assert not result.metrics["missed_target"].any()


@pytest.mark.parametrize(
    ("amplitudes", "sizes", "kept"),
    [
        ([0.01, 1, 0.02], [1, 1, 1], [1]),
        ([0.01, 1, 0.9], [1, 1, 1], [1, 2]),
        ([0.01, 1, 0.02], [1, 1, 0], [1, 2]),
    ],
    ids=["one is best", "two are better than one", "one has only zeros"],
)
def test_a_target_out_of_reach_keeps_the_best_devices_and_is_reported(run, tmp_path, amplitudes, sizes, kept):
    values = signs(3, 100) * np.array(sizes)[:, None]
    scenario = on_channels(tmp_path, np.outer(amplitudes, [1, 1j]), values)
    result = run(scenario, {"scheme.target_mse": 1e-12})
    np.testing.assert_allclose(result.estimates[0], values[kept].mean(0), atol=0.05)
    assert result.metrics["missed_target"].tolist() == [1]


def test_a_device_that_the_combiner_cannot_hear_is_not_selected():
    view = server_view(torch.tensor([[1, 0], [0, 1e-3j]]), [0.5, 0.5], [0.5, 0.5], noise_power=1e-3)
    assert Beamforming(target_mse=0.01).select_senders(view).tolist() == [True, False]


@pytest.mark.parametrize("antennas", [1, 3])
def test_selection_keeps_nearly_as_many_as_an_exhaustive_search(antennas):
    devices = 7
    subsets = torch.tensor(list(itertools.product([False, True], repeat=devices))[1:])
    sizes = subsets.sum(1).numpy()
    shortfalls = []
    for seed in range(10):
        channels = gaussian(devices, antennas, seed=seed) * torch.logspace(0, -1.5, devices)[:, None]
        combiners = solve(channels * subsets[..., None])
        gains = [weakest_gains(channels[subset], own) for subset, own in zip(subsets, combiners, strict=True)]
        mses = 1 / (np.array(gains) * sizes**2)
        target = float(np.sqrt(mses.min() * mses[-1])) * 1.01
        view = server_view(channels, [2**0.5 / devices] * devices, [1 / devices] * devices, noise_power=1.0)
        selected = Beamforming(target_mse=target).select_senders(view)
        assert mses[(subsets == selected).all(1).numpy()] <= target * 1.02
        shortfalls.append(sizes[mses <= target].max() - selected.sum().item())
    assert np.mean(shortfalls) <= (0 if antennas == 1 else 0.2)


def test_selecting_among_hundreds_takes_a_dozen_solves(monkeypatch):
    solved = []

    def counted(channels, *arguments):
        solved.append(channels)
        return max_min_combiners(channels, *arguments)

    monkeypatch.setattr(beamforming_solver, "max_min_combiners", counted)
    channels = gaussian(300, 4)
    channels[:7] *= 1e-3
    view = server_view(channels, [1 / 300] * 300, [1 / 300] * 300, noise_power=1.0)
    selected = Beamforming(target_mse=1e-3).select_senders(view)
    assert selected.tolist() == [False] * 7 + [True] * 293
    assert len(solved) == 12


@pytest.mark.parametrize("target", [{}, {"target_mse": 2e-3}], ids=["all send", "selection"])
def test_trials_run_in_batches_and_have_the_error_of_their_theory(run, tmp_path, monkeypatch, target):
    monkeypatch.setattr(Fallback, "attempt", lambda fallback, work: work(fallback.ways[0]))  # Only the fastest way.
    keys = {"fidelity": "symbol", "trials": 2000, "rounds": 1, "antennas": 2, "channel": FLAT | {"noise_power": 0.04}}
    with warnings.catch_warnings(action="error"):  # PyTorch warns of any operation that it runs trial by trial.
        result = run(keys | {"scheme": {"kind": "beamforming"} | target, "task": vectors(tmp_path, signs(5, 32))})
    metrics = result.metrics
    assert abs(metrics["mse"][0] - metrics["theory_mse"][0]) < 4.5 * metrics["theory_gap_sem"][0]
    if target:
        assert 0.1 < metrics["missed_target"][0] < 0.9
        assert 1 < metrics["participants"][0] < 5
    else:
        assert "missed_target" not in metrics


def test_the_share_of_trials_that_miss_the_target_is_the_outage_probability(run, tmp_path):
    """One device has the error σ²/|h|², and with two antennas |h|² is below x with probability 1 - (1 + x)·exp(-x)."""
    trials = 4000
    keys = {"fidelity": "symbol", "trials": trials, "rounds": 1, "antennas": 2, "channel": FLAT | {"noise_power": 0.01}}
    result = run(keys | {"scheme": {"kind": "beamforming", "target_mse": 0.01}, "task": vectors(tmp_path, signs(1, 2))})
    outage = 1 - 2 / np.e
    assert abs(result.metrics["missed_target"][0] - outage) < 4.5 * np.sqrt(outage * (1 - outage) / trials)


def test_in_a_batch_each_trial_is_solved_as_it_is_alone():
    trials = gaussian(2, 3, 5, 4)
    batched = torch.func.vmap(solve, in_dims=1, randomness="same")(trials)
    assert torch.equal(batched, torch.stack([solve(channels) for channels in trials.unbind(1)]))


def test_in_a_batch_each_trial_has_its_own_starts():
    channels = gaussian(1, 5, 4)
    combiners = torch.func.vmap(lambda _: solve(channels), randomness="different")(torch.zeros(2))
    assert not torch.allclose(combiners[0], combiners[1], atol=0.01)


def python(script, **options):
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.split()


@pytest.mark.slow
def test_only_several_antennas_import_numba(tmp_path):
    script = """
import sys, airfed
for antennas in (1, 2):
    keys = {"scheme": "beamforming", "antennas": antennas, "rounds": 1, "task": {"kind": "vectors", "length": 2}}
    airfed.run(keys, out=f"run-{antennas}", in_process=True, report=False)
    print("numba" in sys.modules)
"""
    assert python(script, cwd=tmp_path) == ["False", "True"]


@pytest.mark.slow
def test_the_solver_gives_the_same_where_no_cache_can_be_written(tmp_path):
    """A file in a folder's place stops even root."""
    shutil.copy(beamforming_solver.__file__, tmp_path)
    (blocked := tmp_path / "__pycache__").touch()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    channels = gaussian(3, 5, 4)
    np.save(tmp_path / "channels.npy", channels.numpy())
    script = f"""
import numpy as np, torch
from beamforming_solver import max_min_combiners
channels = torch.from_numpy(np.load("channels.npy"))
random = torch.Generator().manual_seed(0)
np.save("combiners.npy", max_min_combiners(channels, {DEFAULT.starts}, {DEFAULT.iterations}, random).numpy())
"""
    python(script, cwd=tmp_path, env=os.environ | folders)
    np.testing.assert_array_equal(np.load(tmp_path / "combiners.npy"), solve(channels).numpy())
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_solvers_keys_are_refused_for_one_antenna(run):
    with pytest.raises(airfed.InputError, match=r"scheme\.iterations: 5 has no effect.*raise antennas"):
        run({"scheme": {"kind": "beamforming", "iterations": 5}, "task": {"kind": "vectors"}})


def test_the_target_allows_for_the_noise_of_the_pilots(run):
    """On a selective channel, ten devices' misalignment is several times the noise."""
    keys = {"scheme": {"kind": "beamforming", "target_mse": 1e-3, "starts": 4, "iterations": 20}, "antennas": 4}
    keys |= {"channel": {"coherence": "round", "snr_db": 25}, "csi": "estimated", "calibration": {"fades": 4}}
    keys |= {"task": {"kind": "vectors", "length": 384}, "rounds": 2}
    met = run(keys).summary
    assert met["missed_target"] == 0 and met["mse"] < 1e-3
    assert run(keys, {"scheme.target_mse": met["mse"] / 3}).summary["missed_target"] == 1
