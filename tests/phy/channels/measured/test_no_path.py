"""A device without a path sits the rounds out, and the others do as well as without it."""

from pathlib import Path

import numpy as np
import pytest
from support import medium_of, vectors

import airfed

DOWNLINK = Path(__file__).with_name("written") / "downlink.npz"
"""Its last user is indoors."""
VALUES = np.array([1.0, 2, 3, 100])[:, None].repeat(400, 1)


def scenario(folder, **keys):
    """With the first of the base station's antennas."""
    traced = np.load(DOWNLINK)
    np.savez(folder / "site.npz", a=traced["a"][:, :, :, :, :1], tau=traced["tau"])
    channel = {"kind": "file", "file": folder / "site.npz", "noise_power": 1e-12}
    return {"rounds": 2, "task": vectors(folder, VALUES), "scheme": "inversion", "channel": channel} | keys


@pytest.mark.parametrize("csi", ["oracle", "estimated"])
@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_it_sits_the_rounds_out(run, tmp_path, fidelity, csi):
    result = run(scenario(tmp_path, fidelity=fidelity, csi=csi))
    assert {event["node"] for event in result.events} == {"device-3"}
    assert "not calibrated" in {event["event"] for event in result.events}
    assert ("no power" in result.events[0]["detail"]) == (csi == "oracle")
    assert result.estimates.mean() == pytest.approx(2, abs=0.02)
    assert result.summary["nmse"] < 1e-3


def test_it_sits_out_the_trials_that_draw_it(run, tmp_path):
    result = run(scenario(tmp_path, fidelity="symbol", trials=6, rounds=1, participation={"fraction": 0.5}))
    assert {event["node"] for event in result.events} == {"device-3"}
    assert result.summary["nmse"] < 1e-3


@pytest.fixture
def turning(tmp_path):
    """The second device has no path, and the first has one that turns and one that is late."""
    a = np.zeros((2, 1, 2, 5), complex)
    a[0, 0] = [np.exp(0.1j * np.arange(5)), np.full(5, 0.3)]
    np.savez(tmp_path / "turning.npz", a=a, tau=[[0, 5e-6], [-1, -1]])
    channel = {"kind": "file", "file": tmp_path / "turning.npz", "time_step": 1e-3, "snr_db": 40}
    return {
        "devices": 2,
        "rounds": 1,
        "task": "vectors",
        "scheme": "inversion",
        "fidelity": "symbol",
        "channel": channel,
    }


def test_it_leaves_the_trials_of_a_moving_channel_alone(run, turning):
    assert run(turning, {"trials": 3}).summary["nmse"] < 1e-2


def test_it_does_not_hide_a_prefix_that_is_too_short(run, turning):
    with pytest.raises(airfed.InputError, match=r"ofdm\.cyclic_prefix"):
        run(turning, {"ofdm.cyclic_prefix": 16})


def test_it_is_not_among_the_typical_gains_that_schemes_design_for(turning):
    _, medium = medium_of(**turning)
    assert medium.sample(100).abs().square().mean() == pytest.approx(1, abs=0.05)


def test_quantized_power_control_leaves_it_out(play, tmp_path):
    np.savez(tmp_path / "paths.npz", a=[[1], [0], [2]], tau=np.zeros((3, 1)))
    channel = {"kind": "file", "file": tmp_path / "paths.npz"}
    scheme = {"kind": "power-control", "policy": "exact"}
    summary = play(task="vectors", devices=3, rounds=2, scheme=scheme, channel=channel).summary
    assert summary["participants"] == 2 and summary["nmse"] < 0.1
