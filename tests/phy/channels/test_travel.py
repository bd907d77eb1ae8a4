"""Signals that arrive microseconds late, and an oracle that is behind the times."""

import numpy as np
import pytest
import torch
from scipy import special
from support import decibels, error_db, gaussian

import airfed
from airfed.phy.resampling import delayed
from airfed.phy.stream import reader

TASK = {"kind": "vectors", "length": 4000}
INVERSION = {"kind": "inversion", "threshold": 0}
MODES = [("waveform", "oracle"), ("waveform", "estimated"), ("symbol", "oracle"), ("symbol", "estimated")]


def test_a_delayed_signal_is_read_in_any_pieces():
    spectrum = gaussian(4096) * (torch.fft.fftfreq(4096).abs() < 0.375)
    late = torch.fft.ifft(spectrum * torch.exp(-2j * torch.pi * torch.fft.fftfreq(4096) * 70.3))
    signal = delayed(reader(torch.fft.ifft(spectrum).split(100)), 70.3)
    assert error_db(torch.cat([signal(200, 1), signal(201, 999), signal(1200, 2000)]), late[200:3200]) < -60


@pytest.mark.parametrize(("fidelity", "csi"), MODES)
@pytest.mark.parametrize("scheme", [INVERSION, "reed"], ids=str)
def test_the_timing_advance_takes_up_a_files_travel_times(play, tmp_path, scheme, fidelity, csi):
    def nmse_db(travel):
        delays = np.array(travel)[:, None] + [0, 300e-9]
        np.savez(tmp_path / "paths.npz", a=np.tile([1, 0.3j], (3, 1)), tau=delays)
        channel = {"kind": "file", "file": tmp_path / "paths.npz", "snr_db": 30}
        result = play(task=TASK, devices=3, rounds=4, scheme=scheme, channel=channel, fidelity=fidelity, csi=csi)
        return decibels(result.summary["nmse"])

    assert nmse_db([1.07e-6, 12.3e-6, 41.9e-6]) < nmse_db([0, 0, 0]) + 1


@pytest.mark.parametrize("channel", [{"kind": "awgn"}, {"kind": "rician", "coherence": "round", "k_factor_db": 20}])
def test_ranging_measures_a_placed_devices_way_there_and_back(tmp_path, channel):
    def played(metres):
        placement = {"kind": "positions", "positions": [[metres, 0], [0, 100]]}
        keys = {"task": TASK, "devices": 2, "rounds": 3, "scheme": INVERSION, "csi": "estimated"}
        keys |= {"placement": placement, "channel": channel | {"snr_db": 30, "path_loss": {"exponent": 0}}}
        records = []
        result = airfed.run(keys, out=tmp_path / str(metres), in_process=True, report=False, on_round=records.append)
        return result.summary["nmse"], records[-1].checkpoint.calibration.links[0].advance

    near_nmse, _ = played(100)
    far_nmse, advance = played(6000)
    assert advance == pytest.approx(2 * 6000 / 3e8 * 7.68e6, abs=1.5)
    assert decibels(far_nmse / near_nmse) < 1


@pytest.mark.slow
@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_outdated_csi_follows_the_channels_autocorrelation(play, tmp_path, fidelity):
    """Devices with the same values, and matched filtering: the estimate's mean is J0 of the age times them."""
    np.save(tmp_path / "ones.npy", np.ones((16, 64)))
    keys = {"task": {"kind": "vectors", "file": tmp_path / "ones.npy"}, "rounds": 80, "antennas": 16, "scheme": "blind"}
    keys |= {"fidelity": fidelity, "channel": {"kind": "tdl", "speed": 10, "noise_power": 0}}
    fresh = play(**keys).estimates.mean()
    aged = play(**keys, csi_age=2e-3).estimates.mean()
    assert aged / fresh == pytest.approx(special.j0(2 * np.pi * 10 * 3.5e9 / 3e8 * 2e-3), abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["inversion", "beamforming"])
def test_outdated_csi_misleads_the_senders_alike_in_both_fidelities(play, scheme):
    keys = {"task": TASK | {"length": 400}, "devices": 8, "rounds": 30, "scheme": scheme}
    keys |= {"antennas": 4 if scheme == "beamforming" else 1, "channel": {"kind": "tdl", "speed": 10, "snr_db": 60}}
    fresh = play(**keys)
    waveform = play(**keys, csi_age=1e-3)
    symbol = play(**keys, csi_age=1e-3, fidelity="symbol")
    assert waveform.summary["nmse"] > 3 * fresh.summary["nmse"]
    assert symbol.summary["nmse"] == pytest.approx(waveform.summary["nmse"], rel=0.1)
    assert np.isnan(waveform.metrics["theory_mse"]).all() and np.isnan(symbol.metrics["theory_mse"]).all()


@pytest.mark.parametrize(
    ("keys", "reason"), [({}, "use kind: tdl"), ({"channel": "awgn", "csi": "estimated"}, "as old as its pilots")]
)
def test_an_age_needs_an_oracle_and_a_channel_in_time(play, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        play(task=TASK, csi_age=1e-3, **keys)


@pytest.mark.parametrize("metres", [5500, 6500, 8000, 9500, 12_000])
def test_a_device_beyond_the_reach_of_ranging_sits_out(play, metres):
    placement = {"kind": "positions", "positions": [[100, 0], [metres, 0]]}
    channel = {"kind": "awgn", "snr_db": 30, "path_loss": {"exponent": 0}}
    keys = {"task": TASK, "devices": 2, "rounds": 1, "scheme": INVERSION, "csi": "estimated"}
    result = play(**keys, placement=placement, channel=channel, sync={"max_advance": 256}, calibration={"fades": 4})
    assert result.summary["participants"] == 1 and result.summary["nmse"] < 0.01
    assert [event["event"] for event in result.events] == ["not calibrated"]


def test_a_weak_early_path_does_not_push_the_main_one_out_of_the_prefix(play, tmp_path):
    np.savez(tmp_path / "paths.npz", a=[[0.12, 1]], tau=[[1e-6, 21e-6]])
    channel = {"kind": "file", "file": tmp_path / "paths.npz", "snr_db": 30}
    assert play(task=TASK, devices=1, rounds=2, scheme=INVERSION, channel=channel).summary["nmse"] < 0.03
