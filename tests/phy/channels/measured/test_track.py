"""Files whose responses change with time."""

import numpy as np
import pytest
import torch
from support import decibels, error_db, medium_of, response_of

import airfed

RATE = 7.68e6
STEP = 1e-3


def keys(folder, a, tau, **channel):
    np.savez(folder / "track.npz", a=a, tau=tau)
    section = {"kind": "file", "file": folder / "track.npz", "time_step": STEP, "noise_power": 1e-4} | channel
    return {"devices": len(a), "antennas": a.shape[1], "channel": section}


def applied(scenario_keys, steps):
    """The filter's response at times in steps, ``[devices, antennas, times, subcarriers]``."""
    _, medium = medium_of(**scenario_keys)
    return response_of(medium, torch.tensor(steps) * STEP * RATE).permute(2, 1, 0, 3).numpy()


def clarke(steps, radians_per_step):
    """A sum of 40 waves for each of 2 devices and 3 paths, ``[2, 1, 3, steps]``."""
    angles, phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 40, 2, 1, 3, 1))
    return np.exp(1j * (radians_per_step * np.cos(angles) * steps + phases)).sum(0) / np.sqrt(40)


def test_a_path_that_turns_fast_and_changes_its_rate_keeps_its_power(tmp_path):
    """Its turn goes from 2.6 rad in a step to -2.6. A straight line between such steps would lose 11 dB."""

    def gain(steps):
        return (1 + steps / 200) * np.exp(2.6j * (steps - steps**2 / 200))

    halves = np.arange(200) + 0.5
    found = applied(keys(tmp_path, gain(np.arange(201.0))[None, None, None], [[0]]), halves)[0, 0, :, 0]
    assert abs(20 * np.log10(abs(found / gain(halves)))).max() < 0.01
    assert error_db(found, gain(halves)) < -50


def test_fading_at_quadrigas_default_density_is_interpolated(tmp_path):
    """That is 2.5 steps to half a wavelength."""
    times = np.arange(0, 99, 0.37)
    found = applied(keys(tmp_path, clarke(np.arange(100), np.pi / 2.5), np.zeros((2, 3))), times)
    assert error_db(found[..., 0], clarke(times, np.pi / 2.5).sum(2)) < -40


def test_delays_that_move_are_followed(tmp_path):
    """One path moves by 1.2 samples, and another sets in half way, with padding before it."""
    carrier = 7e7

    def paths(steps):
        tau = np.stack([1e-6 + steps * 1.6e-9, np.full(len(steps), 3e-6)])
        strengths = np.stack([np.ones(len(steps)), np.clip((steps - 50) / 50, 0, 1) ** 2])
        return strengths * np.exp(-2j * np.pi * carrier * tau), tau

    a, tau = paths(np.arange(100.0))
    scenario_keys = keys(tmp_path, a[None, None], np.where(a == 0, -1, tau)[None, None]) | {
        "ofdm": {"carrier": carrier}
    }
    times = np.arange(0, 99, 0.7)
    a, tau = paths(times)
    frequencies = np.r_[-96:0, 1:97] * 30e3
    expected = (a[..., None] * np.exp(-2j * np.pi * tau[..., None] * frequencies)).sum(0)
    assert error_db(applied(scenario_keys, times)[0, 0], expected) < -50


STEPS = np.arange(60.0)
ONE_PATH = (1, 1, 1, 60)


@pytest.mark.parametrize(
    ("a", "tau"),
    [
        (clarke(STEPS, 2.5), np.zeros((2, 3))),
        (np.exp(3.1j * STEPS).reshape(ONE_PATH), [[0]]),
        (np.exp(-2j * np.pi * 3.05 * STEPS).reshape(ONE_PATH), (3.05 * STEPS / 3.5e9).reshape(ONE_PATH)),
    ],
    ids=["fading", "half a turn", "three turns that look like none"],
)
def test_steps_that_are_too_far_apart_are_refused(tmp_path, a, tau):
    with pytest.raises(airfed.InputError, match=r"too far apart .* channel\.snapshot"):
        medium_of(**keys(tmp_path, a, tau))


@pytest.mark.parametrize(("time_step", "reason"), [(None, "60 time steps; .*channel.time_step"), (1e-9, "supports")])
def test_the_time_step_must_be_given_and_possible(tmp_path, time_step, reason):
    with pytest.raises(airfed.InputError, match=reason):
        medium_of(**keys(tmp_path, clarke(STEPS, 0.5), np.zeros((2, 3)), time_step=time_step))


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_a_run_outlasts_its_file_only_when_told_to(run, tmp_path, fidelity):
    scenario = keys(tmp_path, clarke(STEPS, 0.5), np.zeros((2, 3)))
    scenario |= {"fidelity": fidelity, "task": {"kind": "vectors", "length": 100}, "round_interval": 0.025}
    within = run(scenario | {"rounds": 3})
    with pytest.raises(airfed.InputError, match=r"end after 0\.059 s, .* reached 0\.075.* channel\.extrapolate"):
        run(scenario | {"rounds": 4})
    longer = run(scenario | {"rounds": 5}, {"channel.extrapolate": True})
    np.testing.assert_array_equal(longer.metrics["mse"][:3], within.metrics["mse"])
    assert np.isfinite(longer.metrics["mse"]).all()


def test_the_mean_power_follows_the_track_and_not_its_fades(tmp_path):
    steps = np.arange(2000.0)
    a = clarke(steps, 1.0) * 10 ** (-steps / 2000 / 2)
    _, medium = medium_of(**keys(tmp_path, a, np.tile(np.arange(3) * 4 / RATE, (2, 1))))
    for step in range(200, 1900, 200):
        for power in medium.true_powers(round(step * STEP * RATE)):
            assert decibels(power / 3) == pytest.approx(-step / 200, abs=1.5)


def test_paths_that_are_in_another_order_at_each_antenna_go_on(tmp_path):
    """Sionna RT traces each antenna by itself unless the array is synthetic."""

    def gains(steps):
        paths = np.array([[1], [0.5]]) * np.exp(1j * np.array([[0.4], [-0.7]]) * steps)
        return np.stack([paths, paths[::-1]])

    tau = np.array([[0, 2], [2, 0]]) / RATE
    times = np.array([3.5, 40.0])
    frequencies = np.r_[-96:0, 1:97] * 30e3
    expected = np.einsum("apt,apf->atf", gains(times), np.exp(-2j * np.pi * tau[..., None] * frequencies))
    assert error_db(applied(keys(tmp_path, gains(np.arange(16))[None], tau[None]), times)[0], expected) < -50
