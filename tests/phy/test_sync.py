import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FLAT, assert_mean, decibels, gaussian, vectors

import airfed
from airfed.orchestrator import loading
from airfed.phy import sync

SETUP = loading.load({"ofdm": {"carrier": 2.4e9, "sample_rate": 5e6}})
TDL = {"kind": "tdl", "profile": "A", "delay_spread": 100e-9, "snr_db": 20}


@given(st.integers(0, 4000), st.floats(-40, 40))
def test_beacon_gives_timing_and_carrier(position, ppm):
    samples, frequency = gaussian(5280, seed=position) * 0.3 + 0.2, ppm * 2400 / 5e6
    samples[position : position + 1280] += sync.beacon(SETUP.ofdm, 4) * torch.exp(
        2j * torch.pi * frequency * torch.arange(1280)
    )
    lock = sync.find_beacon(samples, SETUP)
    assert lock.position == position
    assert abs(lock.frequency - frequency) * 256 < 0.02


@pytest.mark.parametrize("snr_db", [-12, -9, -6, 0, 30])
def test_the_carriers_stated_error_is_its_real_one(snr_db):
    """The offsets are far from zero, so that no estimate is taken for noise."""
    beacon = sync.beacon(SETUP.ofdm, 4)
    sigmas = []
    for seed, ppm in enumerate(np.linspace(10, 40, 600)):
        frequency = ppm * 2400 / 5e6
        samples = gaussian(5280, seed=seed) * 10 ** (-snr_db / 20)
        samples[2000:3280] += beacon * torch.exp(2j * torch.pi * frequency * torch.arange(1280))
        if lock := sync.find_beacon(samples, SETUP):
            sigmas.append(abs(lock.frequency - frequency) / lock.frequency_error)
    sigmas = np.array(sigmas)
    assert len(sigmas) > 200
    assert_mean(sigmas < 1, 0.6827)
    assert np.mean(sigmas > 4) < 0.01


def test_noise_and_silence_are_no_beacon():
    assert not any(sync.find_beacon(gaussian(5280, seed=seed), SETUP) for seed in range(300))
    assert sync.find_beacon(torch.zeros(5280, dtype=torch.complex64), SETUP) is None


def test_reed_is_within_1_db_of_perfect_synchronisation(run):
    keys = {"rounds": 60, "task": {"kind": "vectors", "length": 4000}, "channel": TDL, "ofdm": {"carrier": 2.4e9}}
    radios = {"impairments": {"timing_offset": 1000, "cfo_ppm": 20, "clock_ppm": 20, "random_phase": True}}
    perfect, found = run(keys), run(keys | radios | {"csi": "estimated"})
    loss = decibels(found.summary["mse"] / perfect.summary["mse"])
    assert abs(loss) < 1
    assert found.summary["participants"] > 9.9
    assert found.summary["airtime"] > perfect.summary["airtime"]


def test_synchronisation_is_what_saves_reed(run, tmp_path):
    """With many chips the error is small, so a lost carrier or timing cannot hide in the fading."""
    keys = {"rounds": 3, "task": vectors(tmp_path, np.tile(np.resize([1.0, -1], 300), (4, 1))), "scheme": {"chips": 32}}
    keys |= {"channel": "awgn", "impairments": {"timing_offset": 1000, "cfo_ppm": 20, "clock_ppm": 20}}
    assert run(keys | {"csi": "estimated"}).summary["nmse"] < 0.03
    assert run(keys).summary["nmse"] > 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "antennas"), [("blind", 16), ("inversion", 1)])
def test_pilots_are_within_3_db_of_oracle_csi(run, scheme, antennas):
    keys = {"rounds": 40, "scheme": scheme, "antennas": antennas, "task": {"kind": "vectors", "length": 8000}}
    keys |= {"channel": TDL | {"speed": 0.5}, "ofdm": {"sample_rate": 5e6}}
    found = run(keys | {"csi": "estimated", "impairments": {"random_phase": True, "timing_offset": 1000}})
    loss = decibels(found.summary["mse"] / run(keys).summary["mse"])
    assert abs(loss) < 3


def test_pilots_give_each_devices_channel(run):
    keys = {"rounds": 3, "devices": 4, "antennas": 12, "csi": "estimated", "task": {"kind": "vectors", "length": 9000}}
    assert run(keys | {"scheme": {"kind": "blind", "combiner": "lmmse"}, "channel": TDL}).summary["nmse"] < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"scheme": "reed", "channel.speed": 0},
        {"scheme": "reed", "channel": {"kind": "rayleigh"}},
        {"scheme": "blind", "antennas": 8},
        {"scheme": "inversion"},
        {"scheme": "power-control", "channel": {"kind": "rayleigh", **FLAT}},
        {"scheme": "obda"},
        {"scheme": "fsk-vote"},
        {"scheme": "digital", "rounds": 4},
    ],
    ids=str,
)
def test_every_scheme_trains_with_no_oracle(run, changes):
    keys = {"extends": "obda", "devices": 4, "rounds": 15, "csi": "estimated", "channel": TDL | {"speed": 0.5}}
    keys["impairments"] = {"timing_offset": 500, "cfo_ppm": 10, "random_phase": True}
    assert run(keys, changes).summary["accuracy"] > 0.8


def test_a_missed_beacon_is_recorded_and_the_rest_are_reweighted(run, tmp_path):
    keys = {"rounds": 2, "csi": "estimated", "task": vectors(tmp_path, np.array([[1.0], [3], [100]]).repeat(200, 1))}
    result = run(keys | {"scheme": "inversion", "channel": {"kind": "awgn", "snr_db": 40, "gains_db": [0, 0, -70]}})
    assert {(event["node"], event["event"]) for event in result.events} == {
        ("device-2", "missed the beacon"),
        ("device-2", "not calibrated"),
    }
    assert result.estimates.mean() == pytest.approx(2, abs=0.02)


def test_pilots_cannot_measure_a_channel_that_changes_with_every_symbol(run):
    with pytest.raises(airfed.InputError, match=r"channel\.coherence"):
        run({"csi": "estimated", "scheme": "blind"})


@pytest.mark.parametrize("turned", [0, 15])
def test_a_beacon_is_not_found_a_symbol_off_where_the_channel_turns_one_end(turned):
    setup = loading.load({"sync": {"beacon_symbols": 16}})
    symbols = sync.beacon(setup.ofdm, 16).view(16, -1).clone()
    symbols[turned] *= -1
    heard = 0.01 * gaussian(9000)
    heard[2000 : 2000 + symbols.numel()] += symbols.flatten()
    assert sync.find_beacon(heard, setup).position == 2000
