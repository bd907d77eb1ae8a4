import numpy as np
import pytest
import torch
from scipy import special, stats
from support import assert_mean, decibels, error_db, gaussian, medium_of, payload, through

import airfed
from airfed.core import rng
from airfed.orchestrator import loading
from airfed.phy.frame import Frame
from airfed.phy.sionna_import import seeded, sionna
from airfed.phy.stream import reader
from airfed.phy.window import Window

RATE = 7.68e6
CARRIER = 3.5e9


def paths_of(seconds, devices, antennas=1, **channel):
    """The gains, [times, devices, antennas, paths], and the delays, [devices, paths]."""
    scenario = loading.load({"devices": devices, "antennas": antennas, "channel": channel})
    paths = scenario.channel.paths(scenario)
    return paths.gains(torch.tensor(seconds, dtype=torch.float64)).numpy(), paths.delays.numpy()


@pytest.mark.parametrize(("speed", "limit"), [(0, -60), (3, -40), (120, -40), (1950, -40)])
def test_output_equals_sionnas_apply_time_channel(speed, limit):
    """Sionna alone makes the reference, with its fading evaluated at every sample."""
    scenario, medium = medium_of(
        devices=2,
        antennas=2,
        channel={"kind": "tdl", "profile": "C", "delay_spread": 300e-9, "speed": speed, "noise_power": 0},
    )
    frame = payload(scenario, 192 * 20)
    lags = medium.lags
    sent = gaussian(2, frame.length)
    sionna_channel = sionna().channel
    model = sionna_channel.tr38901.TDL("C", 300e-9, CARRIER, min_speed=speed, num_rx_ant=2, precision="double")
    reference = 0
    for device in range(2):
        with seeded(rng.key(0, "paths", device)):
            gains, delays = model(1, frame.length, RATE)
        taps = sionna_channel.cir_to_time_channel(RATE, gains.cfloat(), delays.float(), lags[0], lags[-1])
        # Sionna's output starts at the earliest lag, and takes its taps by output sample.
        taps = torch.nn.functional.pad(taps, (0, 0, -lags[0], lags[-1]))
        reference += sionna_channel.ApplyTimeChannel(frame.length, len(lags))(sent[device].view(1, 1, 1, -1), taps)[
            0, 0
        ]
    heard, _ = through(medium, frame, sent)
    assert error_db(heard, reference[:, -lags[0] : -lags[0] + frame.length]) < limit


def test_chunk_size_does_not_change_the_faded_signal():
    scenario, medium = medium_of(devices=3, channel={"kind": "tdl", "speed": 30, "noise_power": 0})
    frame = payload(scenario, 192 * 500)
    sent = gaussian(3, frame.length)
    in_chunks, _ = through(medium, frame, sent, chunk=777)
    whole, _ = through(medium, frame, sent)
    assert torch.equal(in_chunks, whole)


def test_fading_continues_across_windows_even_after_hours():
    scenario, medium = medium_of(devices=16, antennas=16, channel={"kind": "tdl", "speed": 30, "noise_power": 0})
    start = int(3600 * 5 * RATE)
    sent = gaussian(16, 3200)
    whole, _ = through(medium, payload(scenario, 1920, start=start), sent)
    second, _ = through(medium, payload(scenario, 960, start=start + 1600), sent[:, 1600:])
    assert error_db(second[:, 50:], whole[:, 1650:]) < -50


@pytest.mark.parametrize("kind", ["tdl", "cdl"])
@pytest.mark.parametrize("profile", "ABCDE")
def test_delay_profile_power_and_independence(kind, profile):
    gains, delays = paths_of(np.arange(150) * 0.77, 12, kind=kind, profile=profile, delay_spread=300e-9)
    powers = (abs(gains) ** 2).mean((0, 1, 2))
    delays = delays[0]
    assert powers.sum() == pytest.approx(1, abs=0.08)
    mean = np.average(delays, weights=powers)
    assert np.average((delays - mean) ** 2, weights=powers) ** 0.5 == pytest.approx(300e-9, rel=0.08)
    first = gains[0, :, 0].sum(1)
    assert abs(first.mean()) < 0.75  # Twelve devices that shared a direct path would give 0.95.


def test_tdl_is_rayleigh_or_rice_with_a_bessel_autocorrelation():
    doppler = 3 * CARRIER / 299792458
    seconds = 100 + np.array([0, 0.005, 0.0109, 0.02, 0.1])
    gains, _ = paths_of(seconds, 1500, kind="tdl")
    h = gains[:, :, 0].sum(2)
    assert stats.kstest(abs(h[0]), stats.rayleigh(scale=0.5**0.5).cdf).pvalue > 1e-3
    for later, time in zip(h[1:], seconds[1:] - 100, strict=True):
        assert_mean(later * h[0].conj(), special.j0(2 * np.pi * doppler * time))
    assert_mean(h[0, ::2] * h[0, 1::2].conj(), 0)
    gains, _ = paths_of([1.0], 1500, kind="tdl", profile="D")
    direct = gains[0, :, 0, 0]
    k_factor = 10**1.33  # TR 38.901, table 7.7.2-4
    law = stats.rice((2 * k_factor) ** 0.5, scale=(np.mean(abs(direct) ** 2) / (2 * k_factor + 2)) ** 0.5)
    assert stats.kstest(abs(direct), law.cdf).pvalue > 1e-3


def test_rounds_see_the_bessel_autocorrelation(run, tmp_path):
    """One device sends a constant with no CSI, so the server's energy follows |h|², whose correlation is J0²."""
    np.save(tmp_path / "one.npy", np.ones((1, 96)))
    keys = {"rounds": 1500, "round_interval": 0.005, "task": {"kind": "vectors", "file": tmp_path / "one.npy"}}
    energy = run(keys | {"channel": {"kind": "tdl", "delay_spread": 1e-9, "noise_power": 0}}).estimates.mean(1)
    doppler = 35.02
    expected = special.j0(2 * np.pi * doppler * 0.005) ** 2
    assert np.corrcoef(energy[1:], energy[:-1])[0, 1] == pytest.approx(expected, abs=0.07)


def test_spatial_covariance():
    gains, _ = paths_of([0.0], 1000, 3, kind="tdl", antenna_correlation=0.8)
    h = gains[0].sum(2)
    assert_mean(h[:, 0] * h[:, 2].conj(), 0.64)
    # Rays from all around a line at half a wavelength give J0(π), whatever the profile.
    rays, _ = paths_of(np.arange(30) * 0.77, 150, 2, kind="cdl", profile="B")
    assert_mean((rays[:, :, 0] * rays[:, :, 1].conj()).sum(2).mean(0), special.j0(np.pi))


@pytest.mark.parametrize("kind", ["umi", "uma"])
def test_urban_drops(kind):
    _, medium = medium_of(devices=16, channel={"kind": kind})
    levels = 10 * np.log10(medium.link_powers.numpy())
    assert abs(np.median(levels)) < 4
    assert levels.std() > 4
    gains, delays = paths_of(np.arange(100) * 0.77, 16, kind=kind, equal_links=True)
    powers = (abs(gains[:, :, 0]) ** 2).mean(0)
    assert powers.sum(1).mean() == pytest.approx(1, abs=0.15)
    spreads = np.sqrt(np.average(delays**2, 1, powers) - np.average(delays, 1, powers) ** 2)
    assert -7.8 < np.log10(np.median(spreads)) < -6.1  # TR 38.901, table 7.5-6, has means from -7.3 to -6.4.
    h = gains[:, :, 0].sum(2)
    assert np.abs(np.corrcoef(h.T))[np.triu_indices(16, 1)].mean() < 0.2


def test_short_prefix_causes_interference(run):
    keys = {
        "rounds": 3,
        "devices": 2,
        "antennas": 8,
        "task": "vectors",
        "scheme": {"kind": "blind", "combiner": "lmmse"},
        "channel": {"kind": "tdl", "profile": "C", "delay_spread": 500e-9, "speed": 0, "noise_power": 0},
    }
    assert decibels(run(keys, {"ofdm.cyclic_prefix": 64}).summary["nmse"]) < -80
    assert decibels(run(keys, {"ofdm.cyclic_prefix": 4}).summary["nmse"]) > -35


def test_downlink_is_reciprocal():
    scenario, medium = medium_of(devices=1, channel={"kind": "tdl", "speed": 30, "noise_power": 0})
    sent = gaussian(1, 1280)
    window = Window(round=1, index=0, purpose="beacon", start=10**6, devices=(0,), slots=1, elements=768)
    start, down = medium.downlink(Frame(scenario, window), reader([sent[0]]))
    up, _ = through(medium, payload(scenario, 768, start=10**6), sent)
    assert error_db(down[:, -start : 1280 - start], up) < -50


def test_impulse_responses_from_a_file(tmp_path):
    taps = gaussian(2, 3, 5).numpy()
    sent = gaussian(2, 640, seed=1)
    np.save(tmp_path / "taps.npy", taps)
    np.savez(
        tmp_path / "rt.npz",
        a=taps.swapaxes(0, 1)[None, :, :, None, :, None],
        tau=np.tile(np.arange(5) / RATE, (1, 2, 1)),
    )
    expected = [
        sum(np.convolve(sent[device], taps[device, antenna])[:640] for device in range(2)) for antenna in range(3)
    ]
    for name in ("taps.npy", "rt.npz"):
        scenario, medium = medium_of(
            devices=2, antennas=3, channel={"kind": "file", "file": tmp_path / name, "noise_power": 0}
        )
        heard, _ = through(medium, payload(scenario, 384), sent)
        assert error_db(heard, expected) < -100
    with pytest.raises(airfed.InputError, match="do not fit 4 devices"):
        medium_of(devices=4, channel={"kind": "file", "file": tmp_path / "taps.npy"})


def test_noise_has_its_power():
    scenario, medium = medium_of(devices=1, channel={"kind": "awgn", "snr_db": 7})
    heard, _ = through(medium, payload(scenario, 19200), torch.zeros(1, 32000, dtype=torch.complex64))
    assert_mean(scenario.ofdm.demodulate(heard).abs().square(), 10**-0.7)
