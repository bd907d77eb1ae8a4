"""Where devices are and go, and what that does to their links."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from support import FLAT, assert_same, decibels, medium_of, payload

import airfed
from airfed.orchestrator import loading

TASK = {"kind": "vectors", "length": 400}
WALKERS = {"kind": "positions", "positions": [[50, 0], [0, 200]], "velocities": [[1.4, 0], [0, -1.4]]}


def tracks_of(seed=0, devices=2000, **placement):
    scenario = loading.load({"seed": seed, "devices": devices, "placement": placement})
    return scenario.placement.tracks(scenario)


def test_a_drop_is_even_over_the_disc_and_new_for_each_seed():
    places = tracks_of(radius=300, min_distance=100).places(0).numpy()
    assert stats.kstest((abs(places) ** 2 - 100**2) / (300**2 - 100**2), "uniform").pvalue > 1e-3
    assert stats.kstest(np.angle(places) / (2 * np.pi) + 0.5, "uniform").pvalue > 1e-3
    assert tracks_of(devices=5, radius=300, min_distance=100).places(0).numpy() == pytest.approx(places[:5])
    assert (tracks_of(seed=1, radius=300, min_distance=100).places(0).numpy() != places).all()


def test_devices_bounce_off_the_rim_like_balls():
    tracks = tracks_of(devices=20, radius=50, speed=10)
    places = tracks.places(0).numpy().copy()
    velocities = tracks.velocities.numpy().copy()
    for _ in range(20_000):
        places += 1e-3 * velocities
        normals = places / abs(places)
        outward = (velocities * normals.conj()).real
        velocities -= np.where((abs(places) > 50) & (outward > 0), 2 * outward * normals, 0)
    assert abs(tracks.places(20).numpy() - places).max() < 0.3


@pytest.mark.parametrize(("fidelity", "csi"), [("waveform", "oracle"), ("symbol", "oracle"), ("waveform", "estimated")])
def test_a_walking_devices_link_follows_its_path_loss_and_recalibration_tracks_it(play, fidelity, csi):
    keys = {"task": TASK, "devices": 2, "rounds": 4, "round_interval": 30, "placement": WALKERS}
    keys |= {"fidelity": fidelity, "csi": csi}
    tracked = play(**keys, calibration={"interval": 1})
    walked = 1.4 * 30 * np.arange(4)
    expected_db = -30 * np.log10(np.stack((50 + walked, 200 - walked), 1) / 100)
    assert 10 * np.log10(tracked.devices[:, :, 1]) == pytest.approx(expected_db, abs=0.02)
    assert 10 * np.log10(tracked.devices[:, :, 2]) == pytest.approx(expected_db, abs=0.3)
    stale = play(**keys)
    assert stale.metrics["calibration_error_db"][-1] > 10
    assert stale.metrics["mse"][-1] > 10 * tracked.metrics["mse"][-1]


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_the_oracle_knows_the_channel_of_a_device_that_has_moved(play, fidelity):
    keys = {"task": TASK, "devices": 2, "rounds": 3, "round_interval": 30, "placement": WALKERS, "fidelity": fidelity}
    result = play(**keys, scheme={"kind": "inversion", "threshold": 0}, channel=FLAT | {"noise_power": 0})
    assert result.summary["nmse"] < 1e-9


@pytest.mark.slow
def test_a_moving_run_is_the_same_in_processes_and_after_a_resume(tmp_path):
    keys = {"task": TASK, "devices": 2, "rounds": 3, "round_interval": 10, "placement": {"speed": 5}, "channel": FLAT}
    whole = airfed.run(keys, out=tmp_path / "whole", in_process=True, report=False)
    airfed.run(keys | {"rounds": 1}, out=tmp_path / "parts", in_process=True, report=False)
    assert_same(whole, airfed.run(tmp_path / "parts", {"rounds": 3}, resume=True, report=False))


@pytest.mark.parametrize("keys", [{"channel": FLAT | {"speed": 0.4}}, {"channel": FLAT, "placement": {"speed": 0.4}}])
def test_a_grid_channels_correlation_follows_from_a_speed(keys):
    scenario, medium = medium_of(devices=500, antennas=8, **keys)
    fades = []
    for round_ in (1, 2):
        frame = payload(scenario, 1, round_=round_, csi="each")
        silence = dict.fromkeys(range(500), lambda first, count: torch.zeros(count, dtype=torch.complex64))
        (chunk,) = medium.uplink(frame, silence, torch.ones(500, dtype=torch.complex64))
        fades.append(chunk.csi[:, :, 0, 0] / medium.link_powers.sqrt()[:, None])
    expected = special.j0(2 * np.pi * 0.4 * 3.5e9 / 3e8 * 0.1)
    assert (fades[0] * fades[1].conj()).mean().real == pytest.approx(expected, abs=0.05)
    assert expected < -0.2


def test_a_tap_channels_speed_does_not_stay_when_the_kind_changes():
    assert loading.load({"channel": {"kind": "tdl", "speed": 9}}, {"channel": "rayleigh"}).channel.speed is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tdl", "cdl", "umi"])
def test_each_devices_doppler_is_that_of_its_own_speed(kind):
    placement = {"kind": "positions", "positions": [[50, 0], [0, 200]], "velocities": [[0, 0], [12, -9]]}
    scenario = loading.load({"devices": 2, "placement": placement, "channel": kind})
    paths = scenario.channel.paths(scenario)
    gains = paths.gains(torch.arange(256, dtype=torch.float64) / 1000)
    assert (gains[:, 0] - gains[0, 0]).abs().max() < 1e-9 * gains[0, 0].abs().max()
    spectrum = torch.fft.fft(gains[:, 1, 0] * torch.hann_window(256)[:, None], dim=0).abs().square().sum(1)
    hertz = torch.fft.fftfreq(256, 1 / 1000).abs()
    assert paths.doppler == pytest.approx(15 * 3.5e9 / 3e8, rel=1e-3)
    assert spectrum[hertz > 1.1 * paths.doppler].sum() < 1e-3 * spectrum.sum()
    assert spectrum[hertz > 0.3 * paths.doppler].sum() > 0.05 * spectrum.sum()


@pytest.mark.slow
def test_a_device_that_leaves_an_urban_cell_loses_what_the_standard_says():
    placement = {"kind": "positions", "positions": [[2000, 0]], "velocities": [[1, 0]]}
    scenario, medium = medium_of(devices=1, placement=placement, channel="umi")
    later = round(2000 * scenario.ofdm.sample_rate)
    assert decibels(medium.true_powers(later) / medium.true_powers(0)) == pytest.approx(-35.3 * np.log10(2), abs=0.05)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"placement": {"radius": 5}}, "min_distance: 10 m is beyond the radius"),
        ({"placement": WALKERS, "devices": 10}, "2 for 10 devices"),
        ({"placement": {"kind": "positions", "positions": [[0, 0]]}, "devices": 1}, "within min_distance"),
        ({"placement": "disc", "channel": {"path_loss": {"distances": 30}}}, "the placement gives the distances"),
        ({"placement": {"speed": 1}, "channel": {"kind": "tdl", "speed": 9}}, "give the speeds; remove it"),
        ({"placement": {"height": 9}, "channel": "umi"}, "has the heights"),
        ({"channel": {"speed": 1}}, "add coherence: round"),
    ],
)
def test_keys_that_disagree_are_refused(play, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        play(task=TASK, **keys)
