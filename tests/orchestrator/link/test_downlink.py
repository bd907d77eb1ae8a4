"""The model over the air, against the errors that its equaliser must leave."""

import numpy as np
import pytest
from scipy import special
from support import FLAT, assert_same, decibels, lab

import airfed

TASK = """
import torch

import airfed
from airfed.tasks.base import Aggregator, Task, Workload


class Constant(Aggregator):
    def __init__(self, length):
        self.model = 3 * torch.randn(length, generator=torch.Generator().manual_seed(1)).sign()

    def broadcast(self):
        return self.model


class Echo(Task):
    "Each device sends back the model that it has heard."

    length: int = 20_000
    keeps_estimates = True

    def survey(self, setup, rounds, signs):
        return Workload(self.length, [1.0] * setup.devices)

    def worker(self, setup, device):
        return lambda round_, model, state: model.clone()

    def aggregator(self, setup, signs):
        return Constant(self.length)
"""
FIDELITIES = ["waveform", "symbol"]
POWER = 9
"""Of the model's values."""


@pytest.fixture
def echo(play, tmp_path):
    (tmp_path / "echo.py").write_text(TASK)

    def echo(length=20_000, **keys):
        task = {"kind": f"{tmp_path}/echo.py:Echo", "length": length}
        return play(**{"task": task, "devices": 3, "rounds": 2, "scheme": "ideal", "downlink": "analog"} | keys)

    return echo


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_each_device_has_its_own_copy_with_the_error_of_its_link(echo, fidelity):
    snrs = 10 ** (np.array([15, 9, 3]) / 10)
    channel = {"kind": "awgn", "snr_db": 5, "gains_db": [0, -6, -12]}
    result = echo(channel=channel, downlink={"kind": "analog", "power_db": 10}, fidelity=fidelity)
    assert result.summary["downlink_mse"] == pytest.approx(np.mean(POWER / (1 + snrs)), rel=0.03)
    shrinkage = snrs / (1 + snrs)
    spread = POWER * (shrinkage * (1 - shrinkage)).sum() / 9  # The mean of three copies with independent noise.
    assert abs(result.estimates).var() == pytest.approx(spread, rel=0.05)
    assert result.summary["downlink_energy"] == pytest.approx(10 * 10_000)
    assert result.summary["downlink_airtime"] == result.summary["airtime"] == pytest.approx(53 * 320 / 7.68e6)
    assert result.summary["broadcast_bits"] == 32


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_on_rayleigh_fading_the_error_is_bounded(echo, fidelity):
    result = echo(length=100_001, channel={"snr_db": 10}, fidelity=fidelity)
    assert result.summary["downlink_mse"] == pytest.approx(POWER * 0.1 * np.exp(0.1) * special.exp1(0.1), rel=0.03)


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_pilots_add_their_noise(echo, fidelity):
    """Between two pilots a share s of the way, the gain's error is (s² + (1 - s)²) times the noise."""
    shares = np.arange(1, 17) / 17
    result = echo(length=384 * 64, channel={"kind": "awgn", "snr_db": 30}, csi="estimated", fidelity=fidelity)
    expected = POWER * 1e-3 * (1 + np.mean(shares**2 + (1 - shares) ** 2))
    assert result.summary["downlink_mse"] == pytest.approx(expected, rel=0.03)


@pytest.mark.slow
def test_devices_follow_the_servers_clock_and_carrier_through_a_long_model(echo):
    keys = {"length": 300_000, "csi": "estimated", "channel": {"kind": "tdl", "speed": 1, "snr_db": 20}}
    clean = echo(**keys)
    impairments = {"cfo_ppm": 10, "clock_ppm": 10, "timing_offset": 200, "random_phase": True}
    impaired = echo(**keys, impairments=impairments)
    assert decibels(impaired.summary["downlink_mse"] / clean.summary["downlink_mse"]) < 1
    assert impaired.summary["participants"] == 3


@pytest.mark.slow
def test_it_is_the_same_in_processes_and_after_a_resume(tmp_path):
    keys = {"devices": 3, "rounds": 4, "downlink": "analog", "csi": "estimated", "channel": FLAT}
    whole = airfed.run(keys, out=tmp_path / "whole", in_process=True, report=False)
    airfed.run(keys | {"rounds": 2}, out=tmp_path / "parts", in_process=True, report=False)
    assert_same(whole, airfed.run(tmp_path / "parts", {"rounds": 4}, resume=True, report=False))


@pytest.mark.slow
def test_it_trains_on_real_radios(run):
    result = run(lab("b210", "x310", "limesdr") | {"rounds": 6, "downlink": "analog"}, in_process=False)
    mean_square = np.mean(np.concatenate([tensor.flatten() for tensor in result.model.values()]) ** 2)
    assert result.summary["downlink_mse"] < 0.05 * mean_square
    assert result.summary["accuracy"] > run({"devices": 2, "rounds": 6}).summary["accuracy"] - 0.15


@pytest.mark.parametrize(
    ("keys", "reason"), [({"task": "vectors"}, "broadcasts no model"), ({"csi": "estimated"}, "channel.coherence")]
)
def test_it_needs_a_model_and_a_channel_that_pilots_can_measure(play, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        play(downlink="analog", **keys)


def test_more_power_does_not_overdrive_the_radios(echo):
    impairments = {"converter_bits": 12, "server": {"amplifier_backoff_db": 15}}
    keys = {"channel": {"kind": "awgn", "snr_db": 10}, "impairments": impairments}
    result = echo(**keys, downlink={"kind": "analog", "power_db": 20})
    assert result.summary["downlink_mse"] == pytest.approx(POWER / 1001, rel=0.1)


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_a_round_without_devices_sends_no_model(echo, fidelity):
    metrics = echo(length=10, devices=1, rounds=8, participation={"stragglers": 0.5}, fidelity=fidelity).metrics
    assert 0 < metrics["participants"].sum() < 8
    np.testing.assert_array_equal(metrics["downlink_energy"], 5 * metrics["participants"])


def test_its_updates_can_be_replayed(echo, run):
    result = echo(length=10, save_updates=True)
    np.testing.assert_array_equal(run(result.folder / "updates.yaml").estimates, result.estimates)
