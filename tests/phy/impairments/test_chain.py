"""Each impairment against its textbook effect."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from support import assert_mean, decibels, error_db, gaussian, vectors

from airfed.orchestrator import loading
from airfed.phy.impairments.chain import chains_of
from airfed.phy.impairments.drift import Drift, DriftProcess
from airfed.phy.ofdm import Ofdm
from airfed.phy.stream import reader
from airfed.phy.window import Window

RATE, OFDM = 7.68e6, Ofdm()
SYMBOLS = gaussian(300, 192)
WINDOW = Window(1, 0, "payload", 0, (0,), 1, 1)


def chain_of(**impairments):
    scenario = loading.load({"devices": 1, "impairments": impairments})
    return chains_of(scenario.impairments, scenario)[0]


def sent(samples, window=WINDOW, **impairments):
    return chain_of(**impairments).transmit(window, 0, len(samples), samples.split(30_000))(0, len(samples))


def tone(frequency, count, delay=0.0, stretch=1.0):
    return torch.exp(2j * torch.pi * frequency * (torch.arange(count, dtype=torch.float64) * stretch - delay)).cfloat()


def test_all_are_off_by_default():
    assert torch.equal(sent(SYMBOLS.flatten()), SYMBOLS.flatten())


@pytest.mark.parametrize("delay", [7, 3.4, -2.75])
@pytest.mark.parametrize("frequency", [0.01, -0.39])
def test_timing_offset_delays(delay, frequency):
    assert (
        error_db(sent(tone(frequency, 90_000), timing_offset=[delay])[50:-50], tone(frequency, 90_000, delay)[50:-50])
        < -60
    )


def test_jitter_is_new_for_each_burst():
    windows = [Window(number, 0, "payload", 0, (0,), 1, 1) for number in range(300)]
    delays = [-sent(tone(0.01, 200), window, timing_jitter=2)[100].angle() / (0.02 * np.pi) for window in windows]
    assert stats.kstest(delays, stats.norm(0, 2).cdf).pvalue > 1e-3


def test_offsets_are_drawn_within_their_bound():
    scenario = loading.load({"devices": 1000, "impairments": {"cfo_ppm": 20}})
    assert stats.kstest(scenario.impairments.offsets("cfo_ppm", scenario), stats.uniform(-20, 40).cdf).pvalue > 1e-3


def test_a_fast_sample_clock_compresses_the_signal():
    heard = sent(tone(0.3, 200_000), clock_ppm=[100])
    assert error_db(heard[50:-80], tone(0.3, 200_000, stretch=1.0001)[50:-80]) < -40


def test_carrier_offset_leaks_as_sinc_squared():
    offset = 0.1  # subcarriers
    heard = OFDM.demodulate(sent(OFDM.modulate(SYMBOLS), cfo_ppm=[offset * 30e3 / 3500]))
    kept = (heard * SYMBOLS.conj()).sum(1) / SYMBOLS.abs().square().sum(1)
    assert kept.abs().mean() == pytest.approx(np.sinc(offset), abs=1e-3)
    assert (kept[1:] / kept[:-1]).angle().mean() == pytest.approx(2 * np.pi * offset * 1.25, abs=1e-3)
    assert error_db(heard, kept[:, None] * SYMBOLS) == pytest.approx(decibels(np.sinc(offset) ** -2 - 1), abs=0.3)


def test_receiver_sees_the_opposite_offsets():
    chain = chain_of(timing_offset=[2.5], cfo_ppm=[1])
    heard = torch.cat(list(chain.receive(WINDOW, 0, 1000, reader([tone(0.1, 2000)]), 1)))
    assert error_db(heard[50:], (tone(0.1, 1000, -2.5) * tone(-3500 / RATE, 1000))[50:]) < -60


def test_phase_noise_is_a_random_walk_also_between_bursts():
    heard = sent(torch.ones(400_000, dtype=torch.complex64), phase_noise_hz=100)[::200]
    assert_mean((heard[1:] / heard[:-1]).angle().square(), 2 * np.pi * 100 * 200 / RATE)
    chain, one = chain_of(phase_noise_hz=100), torch.ones(1, dtype=torch.complex64)
    starts = torch.cat([chain.transmit(WINDOW, 1000 * n, 1, [one])(1000 * n, 1) for n in range(1000)])
    assert_mean((starts[1:] / starts[:-1]).angle().square(), 2 * np.pi * 100 * 1000 / RATE)


def test_iq_imbalance_makes_an_image_and_dc_offset_a_carrier():
    spectrum = (
        torch.fft.fft(sent(tone(0.125, 64), iq_gain_db=1, iq_phase_deg=5, dc_offset_db=-20), norm="forward")
        .abs()
        .square()
    )
    gain, cosine = 10 ** (1 / 20), np.cos(np.radians(5))
    assert spectrum[-8] / spectrum[8] == pytest.approx(
        (1 + gain**2 - 2 * gain * cosine) / (1 + gain**2 + 2 * gain * cosine), rel=1e-3
    )
    assert spectrum[0] == pytest.approx(0.01 * 0.75, rel=1e-3)


def test_amplifier_follows_rapp():
    drive = torch.linspace(0, 6, 50)
    heard = sent(drive * 1j, amplifier_backoff_db=3, amplifier_smoothness=3)
    np.testing.assert_allclose(heard, 1j * drive / (1 + (drive**2 / (0.75 * 10**0.3)) ** 3) ** (1 / 6), atol=1e-5)


def test_clipping_has_bussgangs_gain_and_quantization_six_db_per_bit():
    samples = SYMBOLS.flatten() * 0.75**0.5
    gain = (sent(samples, clipping_db=0) * samples.conj()).sum().real / samples.abs().square().sum()
    assert gain == pytest.approx(special.erf(0.5**0.5), abs=0.005)
    assert -error_db(sent(samples, converter_bits=8, clipping_db=15), samples) == pytest.approx(
        6.02 * 8 + 4.77 - 15, abs=0.1
    )


def test_drift_has_its_size_and_its_time():
    drift = DriftProcess(Drift(power_db=3, time=2), loading.load({"devices": 2000}))
    (now, down), (later, _) = drift.gains(0), drift.gains(int(2 * RATE))
    assert torch.equal(now, down)
    assert stats.kstest(20 * now.abs().log10(), stats.norm(0, 3).cdf).pvalue > 1e-3
    assert_mean(20 * now.abs().log10() * 20 * later.abs().log10(), 9 * np.exp(-0.5))


def test_stale_calibration_biases_reed_by_the_ratio_of_link_powers(run, tmp_path):
    values = np.array([[1.0], [-2.0], [4.0]]).repeat(6000, 1)
    result = run(
        {"rounds": 6, "task": vectors(tmp_path, values), "scheme": {"chips": 4}, "drift": {"power_db": 4, "time": 0.3}}
    )
    ratios = result.devices[..., 1] / result.devices[..., 2]
    assert abs(ratios[0] - 1).max() < 0.05
    assert abs(ratios[-1] - 1).max() > 0.3
    for estimate, ratio in zip(result.estimates, ratios, strict=True):
        assert_mean(estimate, ratio @ values[:, 0] / 3)
    assert result.metrics["samples"][0] - result.metrics["samples"][1] == 4 * 64 * 320


@pytest.mark.parametrize(
    "channel", [{"coherence": "round", "frequency_correlation": 1}, {"kind": "tdl", "delay_spread": 1e-9}]
)
def test_calibration_averages_64_fades_even_on_a_flat_channel(run, channel):
    result = run(
        {"rounds": 1, "devices": 30, "task": "vectors", "channel": channel, "drift": {"power_db": 1, "time": 1e4}}
    )
    assert result.summary["calibration_error_db"] == pytest.approx(4.34 / 8, rel=0.4)


@pytest.mark.parametrize("csi", ["oracle", "estimated"])
def test_chain_drift_breaks_reciprocity_until_recalibration(run, csi):
    keys = {
        "rounds": 11,
        "csi": csi,
        "task": "vectors",
        "scheme": "inversion",
        "channel": {"kind": "awgn", "snr_db": 40},
    }
    keys |= {
        "drift": {"chain_phase_deg": 40, "time": 1},
        "calibration": {"interval": 10},
        "pilots": {"phase_tracking": False},
    }
    errors = run(keys).metrics["nmse"]
    assert max(errors[0], errors[10]) < 0.003
    assert errors[9] > 0.1
