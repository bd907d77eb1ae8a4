"""Files as their tools write them. Those in `written` come from the real tools, with the tools' own responses."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
from support import error_db, gaussian, medium_of, payload, through

import airfed
from airfed.core import array_files
from airfed.orchestrator import loading
from airfed.phy.sionna_import import sionna

WRITTEN = Path(__file__).with_name("written")
BINS = np.r_[-96:0:8, 8:97:8]
"""The subcarriers at which the tools' responses are kept."""
COLUMNS = 96 + BINS - (BINS > 0)
FREQUENCIES = BINS * 30e3


def keys(file, devices, antennas=1, **channel):
    return {
        "devices": devices,
        "antennas": antennas,
        "channel": {"kind": "file", "file": file, "noise_power": 0} | channel,
    }


def response(scenario_keys, seconds=(0,)):
    """The paths' own, ``[times, devices, antennas, frequencies]``."""
    scenario = loading.load(scenario_keys)
    paths = scenario.channel.paths(scenario)
    gains = paths.gains(torch.tensor(seconds, dtype=torch.float64)).numpy()
    delays = paths.delays.numpy().reshape(scenario.devices, -1, gains.shape[-1])
    return (gains[..., None] * np.exp(-2j * np.pi * delays[..., None] * FREQUENCIES)).sum(3)


def exact(a, tau, frequencies=FREQUENCIES):
    return (a[..., None] * np.exp(-2j * np.pi * tau[..., None] * frequencies)).sum(-2)


@pytest.mark.parametrize(("name", "devices"), [("downlink.npz", 4), ("uplink.npz", 3)])
def test_the_response_is_that_of_sionna_rt(name, devices):
    """One has a pair of real parts and a user indoors; the other is complex, with delays for each antenna."""
    cfr = np.load(WRITTEN / name)["cfr"].squeeze()
    expected = cfr if name == "downlink.npz" else cfr.swapaxes(0, 1)
    scenario_keys = keys(WRITTEN / name, devices, antennas=2)
    assert error_db(response(scenario_keys)[0], expected) < -110

    scenario, medium = medium_of(**scenario_keys)
    symbol = torch.ones(1, 192, dtype=torch.complex64)
    for device in range(3):
        sent = torch.zeros(devices, 320, dtype=torch.complex64)
        sent[device] = scenario.ofdm.modulate(symbol).flatten()
        heard, _ = through(medium, payload(scenario, 192), sent)
        assert error_db(scenario.ofdm.demodulate(heard)[:, 0, COLUMNS], expected[device]) < -50


def test_sionna_rts_steps_are_joined_and_continued_as_sionna_would():
    """A path turns by up to 2.2 rad in a step. The file has 7 ms, and the response has half steps up to 11.5 ms."""
    expected = np.load(WRITTEN / "driving.npz")["cfr"].squeeze().swapaxes(0, 1)
    scenario_keys = keys(WRITTEN / "driving.npz", 2, time_step=1e-3)
    assert error_db(response(scenario_keys, np.arange(24) / 2000)[:, :, 0], expected) < -100
    _, medium = medium_of(**scenario_keys)
    taps = medium.responses.at(torch.arange(24, dtype=torch.float64) * 3840)
    assert error_db((taps @ medium.responses.to_subcarriers)[:, 0][..., COLUMNS], expected) < -50
    assert error_db(response(keys(WRITTEN / "driving.npz", 2, snapshot=3), [5])[0, :, 0], expected[6]) < -110


def test_the_response_is_that_of_quadriga():
    """Its delays differ between the antennas, and move from snapshot to snapshot."""
    expected = scipy.io.loadmat(WRITTEN / "quadriga-response.mat")["response"][0].transpose(2, 3, 0, 1)
    site = {"file": WRITTEN / "quadriga.mat", "devices": 2, "antennas": 2, "direction": "downlink", "base_station": 1}
    assert error_db(response(keys(**site, snapshot=2))[0], expected[2]) < -100
    assert error_db(response(keys(**site, time_step=0.01), np.arange(len(expected)) * 0.01), expected) < -50


def test_the_response_is_that_of_deepmimo():
    dataset = scipy.io.loadmat(WRITTEN / "deepmimo-response.mat", simplify_cells=True)["DeepMIMO_dataset"]
    expected = np.array([user["channel"] for user in dataset["user"]]) * np.sqrt(256)
    found = response(keys(WRITTEN / "deepmimo.mat", 4, antennas=2, base_station=1))[0]
    assert error_db(found[..., BINS > 0], expected) < -110
    assert not found[2].any()


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["uplink", "downlink"])
def test_a_batch_of_one_of_sionnas_link_models_is_the_devices(tmp_path, direction):
    ends = {"num_rx_ant" if direction == "uplink" else "num_tx_ant": 2}
    channel = sionna().channel
    a, tau = channel.tr38901.TDL("A", 100e-9, 3.5e9, device="cpu", **ends)(3, 1, 1.0)
    np.savez(tmp_path / "tdl.npz", a=a, tau=tau)
    expected = channel.cir_to_ofdm_channel(torch.tensor(FREQUENCIES).float(), a, tau).squeeze()
    assert error_db(response(keys(tmp_path / "tdl.npz", 3, antennas=2))[0], expected) < -100


@pytest.fixture
def site(tmp_path):
    """Two drops of 5 receivers with 2 antennas, and 3 transmitters with 4. Receiver 3 has no path."""
    a = gaussian(2, 5, 2, 3, 4, 6, 1).numpy()
    a[:, 3] = 0
    tau = np.random.default_rng(0).uniform(1e-6, 2e-6, (2, 5, 3, 6))
    np.savez(tmp_path / "site.npz", a=a, tau=tau)
    chosen = {"direction": "downlink", "drop": 1, "base_station": 2, "device_antenna": 1, "users": [4, 0]}
    return {"file": tmp_path / "site.npz", "devices": 2, "antennas": 4} | chosen, a[..., 0], tau


def test_users_and_a_base_station_are_chosen(site):
    chosen, a, tau = site
    assert error_db(response(keys(**chosen))[0], exact(a[1, [4, 0], 1, 2], tau[1, [4, 0], 2, None])) < -120
    other_way = chosen | {"direction": "uplink", "antennas": 2, "users": [2, 0]}
    expected = exact(a[1, 2, :, :, 1].swapaxes(0, 1), tau[1, 2, :, None])[[2, 0]]
    assert error_db(response(keys(**other_way))[0], expected) < -120


def test_the_seed_draws_users_who_have_a_path(site):
    chosen, a, tau = site
    all_users = exact(a[1, :, 1, 2], tau[1, :, 2, None])
    draws = set()
    for seed in range(12):
        found = response(keys(**chosen | {"users": "random"}) | {"seed": seed})[0]
        draws.add(tuple(abs(all_users - one).sum((1, 2)).argmin() for one in found))
    assert {user for draw in draws for user in draw} == {0, 1, 2, 4}
    assert all(first != second for first, second in draws)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"direction": None}, "3 transmitters and 5 receivers; set channel.direction"),
        ({"drop": None}, "2 drops; choose one with channel.drop"),
        ({"base_station": None}, "choose one with channel.base_station, from 0 to 2"),
        ({"base_station": 3}, "channel.base_station is 3"),
        ({"device_antenna": None}, "choose one with channel.device_antenna"),
        ({"users": None}, "5 users do not fit 2 devices; .*channel.users"),
        ({"users": [0, 5]}, "no user 5"),
        ({"users": [0]}, "channel.users: 1 users for 2 devices"),
        ({"users": [3, 3]}, "none of the devices has a path"),
        ({"users": "random", "devices": 5}, "only 4 of its 5 users have a path"),
        ({"antennas": 2}, "set antennas: 4"),
        ({"time_step": 1}, "remove channel.time_step"),
        ({"extrapolate": True}, "channel.extrapolate: .*without time_step"),
        ({"time_step": 1, "snapshot": 0}, "channel.snapshot: .*only one"),
    ],
)
def test_what_is_ambiguous_or_cannot_be_met_is_refused_with_its_key(site, change, reason):
    with pytest.raises(airfed.InputError, match=reason):
        response(keys(**site[0] | change))


def test_gains_and_delays_stay_absolute_and_padding_gets_its_devices_delay(tmp_path):
    """The second device is 23,000 samples away."""
    a = np.array([[1e-6, 0, 2e-6j], [np.nan, 3e-7, 0], [0, 0, 0]])
    tau = np.array([[1e-6, -1, 2e-6], [np.nan, 3e-3, 0], [-1, -1, -1]])
    np.savez(tmp_path / "padded.npz", a=a, tau=tau)
    scenario = loading.load(keys(tmp_path / "padded.npz", 3))
    paths = scenario.channel.paths(scenario)
    assert paths.gains(torch.zeros(1))[0, :, 0].tolist() == [[1e-6, 2e-6j], [3e-7, 0], [0, 0]]
    assert paths.delays[:2].tolist() == [[1e-6, 2e-6], [3e-3, 3e-3]]
    scaled = response(keys(tmp_path / "padded.npz", 3, normalize=True))
    assert abs(scaled[0, 1]) ** 2 == pytest.approx(0.09 / (5.09 / 2))


@pytest.mark.parametrize(
    ("a", "tau", "reason"),
    [
        ([[1, 1]], [[0, 1e-3]], "device 0 spread over 0.001 s"),
        ([[1]], [[300]], "give the delays in seconds"),
        ([[1, np.nan]], [[0, 1e-6]], "not finite"),
        ([[1]], [[1j]], "complex"),
        ([[1, 1]], [[0, 0, 0]], "no known layout"),
        (np.ones((1, 1, 1, 1, 2)), np.ones((1, 1, 2)), "no known layout"),
    ],
)
def test_values_that_are_no_paths_are_refused(tmp_path, a, tau, reason):
    np.savez(tmp_path / "bad.npz", a=a, tau=tau)
    with pytest.raises(airfed.InputError, match=f"channel.file: .*{reason}"):
        response(keys(tmp_path / "bad.npz", 1))


def test_each_antenna_may_have_its_own_delays(tmp_path):
    a = gaussian(2, 3, 4).numpy()
    tau = np.random.default_rng(0).uniform(0, 2e-6, a.shape)
    np.savez(tmp_path / "apart.npz", a=a, tau=tau)
    _, medium = medium_of(**keys(tmp_path / "apart.npz", 2, antennas=3, gains_db=[0, -20]))
    applied = medium.responses.at(torch.zeros(1))[0] @ medium.responses.to_subcarriers
    expected = exact(a, tau, np.r_[-96:0, 1:97] * 30e3).swapaxes(0, 1) * [[1], [0.1]]
    assert error_db(applied, expected) < -58


def test_plain_arrays_from_matlab_which_drops_a_last_axis(tmp_path):
    a = gaussian(2, 3, 1).numpy()
    tau = np.array([[1e-6], [2e-6]])
    scipy.io.savemat(tmp_path / "plain.mat", {"a": a[..., 0], "tau": tau})
    assert error_db(response(keys(tmp_path / "plain.mat", 2, antennas=3))[0], exact(a, tau[:, None])) < -120


def test_quadrigas_links_are_told_by_their_names_and_may_share_delays(tmp_path):
    """One row of three users, as a `qd_builder` gives it, could be taken for three base stations."""
    a = gaussian(3, 1, 1, 4).numpy()
    tau = np.arange(4.0)[:, None] * 1e-7
    variables = {}
    for user in range(3):
        link = {"Name": f"Urban_Tx01_Rx{user}", "Coeffs": a[user], "Delays": tau}
        variables |= {f"channel_0000{user + 1}_{name}": value for name, value in link.items()}
    scipy.io.savemat(tmp_path / "row.mat", variables)
    assert error_db(response(keys(tmp_path / "row.mat", 3))[0], exact(a[:, 0], tau[:, 0])) < -120
    scipy.io.savemat(tmp_path / "blocked.mat", variables | {"channel_00004_Name": "Urban_Tx01_Rx3"})
    assert not response(keys(tmp_path / "blocked.mat", 4))[0, 3].any()
    scipy.io.savemat(tmp_path / "segments.mat", variables | {"channel_00002_Name": "Urban_Tx01_Rx0_seg2"})
    with pytest.raises(airfed.InputError, match="merge the segments"):
        response(keys(tmp_path / "segments.mat", 3))


def test_what_cannot_be_read_is_refused_with_the_lines_that_export_it(tmp_path):
    channels = scipy.io.matlab.MatlabObject(np.zeros((1, 1), [("Pcoeff", object)]), "qd_channel")
    scipy.io.savemat(tmp_path / "object.mat", {"c": channels})
    (tmp_path / "text.mat").write_text("# Created by Octave")
    (tmp_path / "text.npy").write_text("1, 2, 3")
    np.savez(tmp_path / "ragged.npz", a=np.array([[1], [1, 2]], object), tau=[[0]])
    reasons = {
        tmp_path / "object.mat": r"(?s)c \(object\).*mat_save\(c, 'site.mat'\)",
        tmp_path / "text.mat": "'-v7'",
        tmp_path / "text.npy": "not an .npy",
        tmp_path / "ragged.npz": "plain numeric array",
        WRITTEN / "deepmimo-response.mat": "generate_OFDM_channels = 0",
    }
    for file, reason in reasons.items():
        with pytest.raises(airfed.InputError, match=reason) as refusal:
            response(keys(file, 4, antennas=2))
        assert "pickle" not in str(refusal.value)


def test_a_file_is_read_once_until_it_changes(run, tmp_path, monkeypatch):
    reads = []
    read_npz = array_files.read_npz
    monkeypatch.setattr(array_files, "read_npz", lambda path, names: reads.extend(names) or read_npz(path, names))
    np.savez(tmp_path / "site.npz", a=[[1], [2]], tau=[[0], [0]])
    for seed in range(2):
        run(keys(tmp_path / "site.npz", 2) | {"task": "vectors", "rounds": 1, "seed": seed})
    assert reads == ["a", "tau"]
    np.savez(tmp_path / "site.npz", a=[[1j], [3]], tau=[[0], [0]])
    assert response(keys(tmp_path / "site.npz", 2))[0, :, 0, 0].tolist() == [1j, 3]
