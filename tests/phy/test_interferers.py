"""Interferers, against the errors that their powers must cause and the spectra that they must have."""

import numpy as np
import pytest
import sigmf
import torch
from support import FLAT, decibels

import airfed
from airfed.orchestrator import loading
from airfed.phy.channels.medium import UplinkChunk
from airfed.phy.window import Window

LENGTH = 384 * 100
STEADY = {"fading": "none", "power_db": -10}


def error_of(play, tmp_path, interferers, rounds=4, **keys):
    """One device sends ones at full power over a perfect channel, so the error is the interference on an element."""
    np.save(tmp_path / "ones.npy", np.ones((1, keys.pop("length", LENGTH))))
    keys = {"channel": {"kind": "awgn", "noise_power": 0}} | keys
    task = {"kind": "vectors", "file": tmp_path / "ones.npy"}
    return play(task=task, rounds=rounds, scheme="inversion", interferers=interferers, **keys).summary["mse"]


def heard(interferer, samples=2**15, antennas=1, chunk=10**9):
    scenario = loading.load({"interferers": [interferer], "antennas": antennas})
    silence = torch.zeros(antennas, samples, dtype=torch.complex64).split(chunk, 1)
    window = Window(1, 0, "payload", 12345, (0,), 1, 1)
    chunks = scenario.open_interference().added_to((UplinkChunk(part, None) for part in silence), window)
    return torch.cat([part.samples for part in chunks], 1).numpy()


def recording(folder, samples, rate):
    path = folder / "jammer.sigmf-data"
    samples.tofile(path)
    described = {"core:datatype": "cf32_le" if samples.dtype == np.complex64 else "ci16_le", "core:sample_rate": rate}
    sigmf.SigMFFile(data_file=path, global_info=described).tofile(folder / "jammer.sigmf-meta", overwrite=True)
    return {"kind": "recording", "file": folder / "jammer.sigmf-meta"}


@pytest.mark.parametrize(
    ("kind", "fidelity"),
    [("noise", "waveform"), ("noise", "symbol"), ("ofdm", "waveform"), ("ofdm", "symbol"), ("tone", "waveform")],
)
def test_the_error_is_the_interferers_power(play, tmp_path, kind, fidelity):
    assert error_of(play, tmp_path, [STEADY | {"kind": kind}], fidelity=fidelity) == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("keys", [{"rounds": 40}, {"rounds": 1, "fidelity": "symbol", "trials": 400}], ids=str)
def test_a_duty_cycle_scales_the_error(play, tmp_path, keys):
    interferer = STEADY | {"duty_cycle": 0.3, "burst": 4e-6}
    assert error_of(play, tmp_path, [interferer], **keys) == pytest.approx(0.03, rel=0.03)


def test_it_is_on_or_off_for_whole_bursts():
    is_on = heard({"kind": "tone", "duty_cycle": 0.5, "burst": 1e-4})[0] != 0
    switches = 12345 + 1 + np.flatnonzero(np.diff(is_on))
    assert len(switches) > 10 and not (switches % 768).any()


def test_faded_interferers_add_up_to_their_mean_powers(play, tmp_path):
    interferers = [{"power_db": -10}, {"power_db": -13, "duty_cycle": 0.5, "angle_deg": 20}]
    mse = error_of(play, tmp_path, interferers, rounds=1, length=8, fidelity="symbol", trials=50_000)
    assert mse == pytest.approx(0.1 + 0.05012 / 2, rel=0.03)


def test_a_power_in_dbm_counts_against_the_thermal_noise(play, tmp_path):
    keys = {"channel": {"kind": "awgn", "gains_db": -100}, "link_budget": {"tx_power_dbm": 23, "noise_figure_db": 7}}
    mse = error_of(play, tmp_path, [{"fading": "none", "power_dbm": -97}], **keys)
    assert mse == pytest.approx(10 ** (-20 / 10) + 10 ** (-22.37 / 10), rel=0.03)


def test_each_round_has_its_own_fade_and_a_direction_is_a_steering_vector():
    scenario = loading.load({"interferers": [{"power_db": 0}], "antennas": 4})
    links = torch.stack([scenario.open_interference().links_of_round(round_)[:, 0] for round_ in range(2000)])
    assert (links.mH @ links / 2000).numpy() == pytest.approx(np.eye(4), abs=0.1)
    samples = heard({"angle_deg": 30}, antennas=4)
    assert samples[1:] == pytest.approx(1j * samples[:-1], abs=1e-5)


@pytest.mark.parametrize("keys", [{"kind": "tone", "duty_cycle": 0.5, "burst": 1e-4}, {"kind": "ofdm"}], ids=str)
def test_a_signal_goes_on_across_chunks(keys):
    assert heard(keys, chunk=777) == pytest.approx(heard(keys), abs=1e-5)


@pytest.mark.parametrize("rate", [1e6, 7.68e6, 20e6])
@pytest.mark.parametrize("sample_type", [np.complex64, np.int16])
def test_a_recording_keeps_its_frequencies_at_any_rate(tmp_path, rate, sample_type):
    tone = np.exp(2j * np.pi * 200e3 * np.arange(round(rate / 100)) / rate).astype(np.complex64)
    stored = tone if sample_type is np.complex64 else (3000 * tone.view(np.float32)).astype(np.int16)
    samples = heard(STEADY | recording(tmp_path, stored, rate) | {"frequency": -1e6}, samples=76_800)[0]
    spectrum = abs(np.fft.fft(samples) / len(samples)) ** 2
    assert np.fft.fftfreq(len(samples), 1 / 7.68e6)[spectrum.argmax()] == pytest.approx(-800e3)
    assert spectrum.max() == pytest.approx(0.1 * 192 / 256, rel=0.03)


def test_what_a_recording_holds_beyond_the_band_does_not_fold_back(tmp_path):
    tone = np.exp(2j * np.pi * 0.45 * np.arange(20_000)).astype(np.complex64)
    samples = heard(STEADY | recording(tmp_path, tone, 7.68e6) | {"frequency": 3e6})
    assert decibels(np.mean(abs(samples) ** 2)) < -50


def test_one_of_several_can_be_set_by_its_number():
    keys = {"interferers": ["noise", {"kind": "tone", "frequency": 5}]}
    first, second = loading.load(keys, {"interferers.1.power_db": 3}).interferers
    assert (first.power_db, second.power_db, second.frequency) == (None, 3, 5)
    with pytest.raises(airfed.InputError, match="has 2 items"):
        loading.load(keys, {"interferers.2.power_db": 3})


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"interferers": [{"power_dbm": -90}]}, "needs a link_budget"),
        ({"interferers": ["noise"], "link_budget": {}, "placement": "disc"}, "give each its received power_dbm"),
        ({"interferers": [{"kind": "tone", "frequency": 3.5e9}]}, "counts from the carrier"),
        ({"interferers": ["noise"], "channel": {"gains_db": -90, "noise_power": 1e-12}}, "suits links of 0 dB"),
        ({"interferers": ["tone"], "fidelity": "symbol"}, "a tone is samples"),
        ({"interferers": ["noise"], "fidelity": "symbol", "csi": "estimated"}, "only a waveform"),
        ({"interferers": [{"kind": "recording", "file": __file__}]}, "cannot be read as SigMF"),
    ],
)
def test_what_cannot_take_effect_is_refused(play, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        play(task="vectors", **keys)


@pytest.mark.parametrize(("fidelity", "csi"), [("waveform", "oracle"), ("waveform", "estimated"), ("symbol", "oracle")])
@pytest.mark.parametrize(
    "scheme", [{"kind": "blind", "combiner": "lmmse"}, pytest.param({"kind": "beamforming"}, marks=pytest.mark.slow)]
)
def test_a_combiner_that_knows_the_covariance_suppresses_a_directional_interferer(play, scheme, fidelity, csi):
    keys = {"task": {"kind": "vectors", "length": 384}, "devices": 3, "antennas": 12, "rounds": 12, "csi": csi}
    keys |= {"fidelity": fidelity, "channel": FLAT | {"snr_db": 25}, "calibration": {"fades": 256}}
    jammer = [{"power_db": 0, "angle_deg": 25, "fading": "none"}]
    clean = play(**keys, scheme=scheme).summary["mse"]
    jammed = play(**keys, scheme=scheme, interferers=jammer).summary["mse"]
    rejected = play(**keys, scheme=scheme | {"reject_interference": True}, interferers=jammer).summary["mse"]
    assert decibels(jammed / clean) > 15
    assert decibels(jammed / rejected) > 15
    if csi == "oracle":  # Pilots are jammed too.
        assert decibels(rejected / clean) < 1.5
