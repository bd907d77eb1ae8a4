import numpy as np
import pytest
import torch
from scipy import stats
from support import assert_mean, error_db, gaussian, medium_of, payload, through

import airfed
from airfed.core import rng
from airfed.phy.channels.fading import Correlation, RayleighDraws
from airfed.phy.frame import Frame
from airfed.phy.setup import Setup
from airfed.phy.sionna_import import seeded, sionna
from airfed.phy.window import Window


def fades(channel, devices=2, antennas=1, symbols=1, slots=1, rounds=1):
    """The gains that were applied: [rounds, devices, antennas, symbols, subcarriers]."""
    ofdm = {"fft_size": 16, "subcarriers": 8, "cyclic_prefix": 0}
    scenario, medium = medium_of(devices=devices, antennas=antennas, channel=channel, ofdm=ofdm)
    gains = []
    for round_ in range(1, rounds + 1):
        frame = payload(scenario, 8 * symbols, slots, round_, csi="each")
        _, csi = through(medium, frame, torch.zeros(devices, frame.length, dtype=torch.complex64))
        gains.append(csi)
    return np.stack(gains)


def test_the_draws_are_sionnas():
    draws = RayleighDraws(Correlation(time=0, frequency=0, antenna=0), Setup(antennas=3, seed=5))
    ours = draws.take("fading", (2,), 0, draws.page_size)
    with seeded(rng.key(5, "fading", 2, 0)):
        theirs, _ = sionna().channel.RayleighBlockFading(1, 1, 1, 1, device="cpu")(ours.numel(), 1)
    assert torch.equal(ours.flatten(), theirs.flatten())


def test_rayleigh_fits_its_law_and_devices_are_independent():
    h = fades({"gains_db": [0, -10]}, symbols=2000)[0, :, 0].reshape(2, -1)
    assert stats.kstest(abs(h[0]), stats.rayleigh(scale=0.5**0.5).cdf).pvalue > 1e-3
    assert_mean(abs(h[1]) ** 2, 0.1)
    assert_mean(h[0] * h[1].conj(), 0)


def test_rician_fits_its_law_with_a_direct_phase_for_each_device():
    h = fades({"kind": "rician", "k_factor_db": 10 * np.log10(4)}, devices=40, symbols=500)[0, :, 0].reshape(40, -1)
    assert stats.kstest(abs(h[0]), stats.rice(8**0.5, scale=0.1**0.5).cdf).pvalue > 1e-3
    assert abs(h.mean()) < 0.4


@pytest.mark.parametrize("lag", [1, 3])
def test_correlation_falls_as_a_power_on_each_axis(lag):
    channel = {"time_correlation": 0.9, "frequency_correlation": 0.7, "antenna_correlation": 0.5}
    h = fades(channel, devices=1500, antennas=4, symbols=4)[0]
    assert_mean(h[:, 0, 0, 0] * h[:, 0, lag, 0].conj(), 0.9**lag)
    assert_mean(h[:, 0, 0, 0] * h[:, 0, 0, lag].conj(), 0.7**lag)
    assert_mean(h[:, 0, 0, 0] * h[:, lag, 0, 0].conj(), 0.5**lag)
    assert_mean(abs(h[:, 3, 3, 3]) ** 2, 1)


@pytest.mark.parametrize(("coherence", "draws"), [("symbol", 1500), ("slot", 3), ("round", 1)])
def test_coherence_says_how_long_a_draw_holds(coherence, draws):
    h = fades({"coherence": coherence, "frequency_correlation": 1}, antennas=64, symbols=500, slots=3, rounds=2)
    assert h.shape[-1] == 1
    assert [len(np.unique(of_round[0, 0])) for of_round in h] == [draws, draws]
    assert not np.isin(h[1, 0, 0], h[0, 0, 0]).any()


def test_fading_continues_from_round_to_round():
    h = fades({"coherence": "round", "time_correlation": 0.8, "frequency_correlation": 1}, devices=1000, rounds=3)
    assert_mean(h[0] * h[2].conj(), 0.64)


def test_a_device_keeps_its_channel_when_others_are_added():
    np.testing.assert_array_equal(fades({}, devices=2, symbols=9)[0, 1], fades({}, devices=5, symbols=9)[0, 1])


def test_samples_are_the_sum_of_faded_symbols():
    scenario, medium = medium_of(devices=3, antennas=6, channel={"noise_power": 0, "frequency_correlation": 0.3})
    sent = gaussian(3, 5, 192)
    heard, h = through(medium, payload(scenario, 960, csi="each"), scenario.ofdm.modulate(sent), chunk=333)
    assert error_db(scenario.ofdm.demodulate(heard), (h * sent[:, None]).sum(0)) < -110


@pytest.mark.parametrize("csi", ["none", "sum"])
def test_shortcut_has_the_law_of_the_full_sum(csi):
    """The slightest correlation turns the shortcut off."""
    sent = torch.tensor([1, -2j, 0.5 + 1j])[:, None, None].expand(3, 100, 192)
    results = []
    for correlation in (0, 1e-9):
        scenario, medium = medium_of(
            devices=3, channel={"gains_db": [0, -6, 3], "snr_db": 3, "time_correlation": correlation}
        )
        heard, h = through(medium, payload(scenario, 19200, csi=csi), scenario.ofdm.modulate(sent))
        y = scenario.ofdm.demodulate(heard).flatten()
        results.append(y if h is None else y * h.flatten().conj())
    shortcut, full_sum = results
    for component in (torch.real, torch.imag, torch.abs):
        assert stats.ks_2samp(component(shortcut), component(full_sum)).pvalue > 1e-3


def test_downlink_is_reciprocal():
    scenario, medium = medium_of(devices=3, channel={"coherence": "round", "time_correlation": 0.5})
    ones = scenario.ofdm.modulate(torch.ones(2, 192, dtype=torch.complex64))
    for round_ in (1, 2):
        window = Window(round_, index=0, purpose="beacon", start=0, devices=(0, 1, 2), slots=2, elements=192)
        heard = medium.downlink(Frame(scenario, window), lambda first, count: ones)
        down = scenario.ofdm.demodulate(heard.samples)[:, 1]
        _, up = through(medium, payload(scenario, 192, round_=round_, csi="each"), ones[:320].repeat(3, 1))
        assert error_db(down, up[:, 0, 0]) < -110


def test_path_loss_and_shadowing():
    _, medium = medium_of(devices=2, channel={"path_loss": {"distances": [100, 1000], "exponent": 3.5}})
    np.testing.assert_allclose(medium.link_powers, [1, 10**-3.5], rtol=1e-5)
    _, medium = medium_of(devices=2000, channel={"path_loss": {"shadowing_db": 8}})
    assert stats.kstest(10 * np.log10(medium.link_powers.numpy()), stats.norm(0, 8).cdf).pvalue > 1e-3


def test_frequency_correlation_takes_memory_in_proportion_to_the_subcarriers():
    """Its matrix alone would take 8 GB."""
    ofdm = {"fft_size": 32768, "subcarriers": 32000, "cyclic_prefix": 0}
    scenario, medium = medium_of(devices=1, channel={"frequency_correlation": 0.9}, ofdm=ofdm)
    frame = payload(scenario, 32000, csi="each")
    _, csi = through(medium, frame, torch.zeros(1, frame.length, dtype=torch.complex64))
    h = csi.flatten().numpy()
    assert_mean(abs(h[::100]) ** 2, 1)
    assert_mean(h[::100] * h[7::100].conj(), 0.9**7)


def test_a_subclass_may_have_a_key_named_correlation():
    class Scaled(airfed.GridChannel):
        correlation: float = 0.5

        def shape(self, scatter, devices, setup):
            return self.correlation * scatter

    setup = Setup(devices=1)
    medium = Scaled(frequency_correlation=1).open(setup)
    np.testing.assert_allclose(medium.link_powers, [0.25], rtol=1e-3)
    assert medium.sample(10).shape == (10, 1)


def test_a_subclass_of_rayleigh_gets_its_own_shape(run, tmp_path):
    code = "import airfed\nclass Half(airfed.Channel.kinds['rayleigh']):\n    def shape(self, h, *_): return h / 2\n"
    (tmp_path / "half.py").write_text(code)
    keys = {"rounds": 1, "task": {"kind": "vectors", "mean": 5, "length": 5000}, "channel": f"{tmp_path}/half.py:Half"}
    result = run(keys)
    assert result.devices[0, :, 1] == pytest.approx(0.25, rel=0.01)
    assert result.estimates.mean() == pytest.approx(5, rel=0.05)
