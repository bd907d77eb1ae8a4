"""The schemes against laws that are written out here, apart from the product's own closed forms."""

import numpy as np
import pytest
from scipy import special, stats
from support import FLAT, assert_mean, decibels, vectors

import airfed
from airfed.phy.schemes import Scheme

RANDOM = np.random.default_rng


def reed_law(weighted, chips, noise, antennas=1, correlation=0.0, dither=True):
    """The variance per value for weighted [devices, length] values, with the noise power over the gain."""
    plus = weighted.clip(min=0).sum(0)
    minus = -weighted.clip(max=0).sum(0)
    pairs = sum(correlation ** (2 * abs(a - b)) for a in range(chips) for b in range(chips) if a != b)
    shared = (weighted**2).sum(0) if dither else plus**2 + minus**2
    variance = (
        (plus**2 + minus**2) / chips + 2 * noise * (plus + minus) + 2 * chips * noise**2 + shared / chips**2 * pairs
    )
    return variance.mean() / antennas


@pytest.mark.parametrize(
    ("length", "chips", "antennas", "gain", "rounds"),
    [(3001, 1, 1, 20, 150), pytest.param(97, 3, 2, 0.5, 800, marks=pytest.mark.slow)],
)
def test_reed_follows_its_law_through_real_processes(run, tmp_path, length, chips, antennas, gain, rounds):
    values = RANDOM(0).normal(0.3, 1, (4, length))
    keys = {
        "rounds": rounds,
        "antennas": antennas,
        "task": vectors(tmp_path, values),
        "scheme": {"chips": chips, "gain": gain},
    }
    result = run(keys | {"channel": {"noise_power": 0.5, "gains_db": [0, -10, 5, 2]}}, in_process=False)
    errors = result.estimates - values.mean(0)
    law = reed_law(values / 4, chips, 0.5 / gain, antennas)
    slope = (result.estimates.mean(0) @ values.mean(0)) / (values.mean(0) @ values.mean(0))
    assert_mean(errors, 0)
    assert slope == pytest.approx(1, abs=0.03)
    assert (errors**2).mean() == pytest.approx(law, rel=0.03)
    assert result.summary["theory_mse"] == pytest.approx(law, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("dither", [True, False])
@pytest.mark.parametrize("correlation", [0.7, 1])
def test_reed_follows_the_correlated_chip_law(run, tmp_path, dither, correlation):
    values = RANDOM(1).normal(0.5, 1, (5, 96))
    if correlation < 1:
        channel = {"noise_power": 0.1, "coherence": "slot", "time_correlation": correlation}
    else:
        channel = {"noise_power": 0.1, "coherence": "round"}
    keys = {"rounds": 1500, "task": vectors(tmp_path, values), "scheme": {"chips": 4, "gain": 5, "dither": dither}}
    result = run(keys | {"channel": channel})
    law = reed_law(values / 5, chips=4, noise=0.02, correlation=correlation, dither=dither)
    assert result.summary["mse"] == pytest.approx(law, rel=0.03)
    assert result.summary["theory_mse"] == pytest.approx(law, rel=1e-4)


def test_correlation_within_a_pair_leaves_variance_unchanged(run, tmp_path):
    values = RANDOM(2).normal(0, 1, (5, 96))
    keys = {"rounds": 1000, "antennas": 4, "task": vectors(tmp_path, values), "scheme": {"gain": 5}}
    result = run(keys | {"channel": {"noise_power": 0.1, **FLAT}})
    law = reed_law(values / 5, chips=1, noise=0.02, antennas=4)
    assert_mean(result.metrics["mse"], law)


@pytest.mark.slow
@pytest.mark.parametrize(("combiner", "error"), [("paper", 0), ("paper", 3), ("normalized", 0), ("lmmse", 0)])
def test_blind_follows_its_laws_through_real_processes(run, tmp_path, combiner, error):
    values = RANDOM(3).normal(1, 1, (4, 1001))
    link = 2.0
    noise = 0.01 if combiner == "lmmse" else 5
    keys = {
        "rounds": 100,
        "antennas": 8,
        "task": vectors(tmp_path, values),
        "channel": {"noise_power": noise, "gains_db": decibels(link)},
    }
    result = run(
        keys | {"scheme": {"kind": "blind", "combiner": combiner, "alpha": 0.7, "csi_error": error}}, in_process=False
    )
    scaled_noise = noise / (0.49 * link)
    law = {
        "paper": (2 * (values**2).sum(0).mean() + scaled_noise) / 32 * (1 + error / (4 * link)),
        "normalized": (2 * ((values - values.mean(0)) ** 2).sum(0).mean() + scaled_noise) / 28,
        "lmmse": scaled_noise / 16,
    }[combiner] / 2
    assert ((result.estimates - values.mean(0)) ** 2).mean() == pytest.approx(law, rel=0.03)
    assert result.summary["energy"] == pytest.approx(0.49 * (values**2).sum(1).mean(), rel=1e-4)


@pytest.mark.parametrize("combiner", ["paper", "normalized"])
def test_blind_stays_unbiased_on_unequal_links(run, tmp_path, combiner):
    keys = {"rounds": 5, "antennas": 8, "task": vectors(tmp_path, np.array([[1.0], [5], [-3]]).repeat(4000, 1))}
    result = run(keys | {"scheme": {"kind": "blind", "combiner": combiner}, "channel": {"gains_db": [0, -6, 4]}})
    assert_mean(result.estimates, 1)


def test_inversion_follows_the_exponential_integral(run):
    keys = {
        "task": {"kind": "vectors", "length": 40_000},
        "scheme": {"kind": "inversion", "threshold": 0.2},
        "channel": {"snr_db": 0},
    }
    share = np.exp(-0.2)
    law = (1 - share) / share / 10 + special.exp1(0.2) / (100 * share**2)
    mse = run(keys | {"rounds": 10}).summary["mse"]
    assert mse == pytest.approx(law, rel=0.03)


def split_vote(tmp_path):
    return vectors(tmp_path, np.array([3.0, 0.1, 1, -9, -2])[:, None].repeat(20_000, 1))


def test_fsk_vote_error_rate(run, tmp_path):
    """Each element's energy is exponential, so the weaker one wins in proportion to its mean."""
    result = run({"rounds": 3, "task": split_vote(tmp_path), "scheme": "fsk-vote", "channel": {"noise_power": 1.5}})
    law = (2 * 2 + 1.5) / (5 * 2 + 2 * 1.5)
    assert_mean(result.estimates < 0, law)


def test_fsk_vote_abstains_on_small_values(run, tmp_path):
    values = np.array([[5.0, 5], [-0.1, 5], [-0.1, 5]]).repeat(500, 1)
    keys = {"rounds": 1, "task": vectors(tmp_path, values), "channel": {"snr_db": 60}}
    assert_mean(run(keys | {"scheme": "fsk-vote"}).estimates[0, :500] > 0, 1 / 3)
    assert (run(keys | {"scheme": {"kind": "fsk-vote", "abstain": 0.5}}).estimates > 0).all()


def test_obda_error_rate(run, tmp_path):
    result = run(
        {
            "rounds": 3,
            "task": split_vote(tmp_path),
            "scheme": {"kind": "obda", "threshold": 0.3},
            "channel": {"noise_power": 0.5},
        }
    )
    share = np.exp(-0.3)
    amplitude = (2 * special.exp1(0.3)) ** -0.5
    law = sum(
        stats.binom.pmf(ayes, 3, share)
        * stats.binom.pmf(noes, 2, share)
        * stats.norm.sf((ayes - noes) * amplitude / 0.5)
        for ayes in range(4)
        for noes in range(3)
    )
    assert_mean(result.estimates < 0, law)


SCHEMES = {kind: {"scheme": kind} for kind in Scheme.kinds} | {
    "reed": {"scheme": {"kind": "reed", "chips": 512}},
    "fsk-vote": {"scheme": {"kind": "fsk-vote", "chips": 512}},
    "blind": {"scheme": "blind", "antennas": 512},
    "lmmse": {"scheme": {"kind": "blind", "combiner": "lmmse"}, "antennas": 8},
    "normalized": {"scheme": {"kind": "blind", "combiner": "normalized"}, "antennas": 512},
    "inversion": {"scheme": {"kind": "inversion", "threshold": 1e-4}},
    "obda": {"scheme": {"kind": "obda", "threshold": 1e-4}},
    "digital": {"scheme": {"kind": "digital", "modulation": "qpsk"}},
    # Only on a flat channel does each of its bursts keep to the power, and not just their mean.
    "beamforming": {"scheme": "beamforming", "antennas": 2, "channel": FLAT},
    "power-control": {"scheme": "power-control", "channel": FLAT},
    "exact": {"scheme": {"kind": "power-control", "policy": "exact", "csi_bits": 6}, "channel": "awgn"},
    "plug-in": {"scheme": {"kind": "power-control", "policy": "plug-in"}, "channel": "awgn"},
    "dqn": {
        "scheme": {
            "kind": "power-control",
            "policy": "dqn",
            "power_levels": [1],
            "eta_levels": [1],
            "dqn": {"steps": 5},
        },
        "channel": "awgn",
    },
}
ORDINARY = np.array([[1.0, -2, 3], [2, -1, 1], [1, -3, -0.5]])
AWKWARD = {
    "one device": (ORDINARY[:1], None),
    "one value": (ORDINARY[:, :1], None),
    "zeros": (0 * ORDINARY, None),
    "tiny": (1e-20 * ORDINARY, None),
    "huge": (1e20 * ORDINARY, None),
    "unequal weights": (ORDINARY, [1, 0.5, 30]),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("name", SCHEMES)
def test_every_scheme_on_awkward_input(run, tmp_path, name, case):
    values, weights = AWKWARD[case]
    result = run(
        SCHEMES[name] | {"rounds": 3, "power": 2, "task": vectors(tmp_path, values, weights=weights)},
        {"channel.snr_db": 60},
    )
    truth = np.average(values, 0, weights)
    if name == "geometric-median" and case == "one value":
        truth = np.median(values, 0)
    if "sign_errors" in result.metrics:
        np.testing.assert_array_equal(result.estimates[-1], np.sign(truth))
    else:
        np.testing.assert_allclose(result.estimates.mean(0), truth, rtol=0, atol=0.15 * abs(values).max())
    # A few symbols of QPSK have exactly their nominal energy, so this also holds for digital.
    own_uses = result.summary["channel_uses"] / (len(values) if name == "digital" else 1)
    energies = np.nan_to_num(result.devices[..., 0])
    assert energies.mean(0).max() <= 2 * own_uses * 1.0001
    assert np.isfinite(result.metrics["mse"]).all()


def test_cost_account(run):
    keys = {"rounds": 1, "devices": 4, "task": {"kind": "vectors", "length": 1000}}
    reed = run(keys | {"scheme": {"chips": 2}}).summary
    assert (reed["channel_uses"], reed["samples"], reed["control_bits"]) == (4000, 2 * 11 * 320, 5 * 32)
    assert reed["airtime"] == 7040 / 7.68e6
    assert 8 < reed["papr_db"] < 12
    quantized = run(
        keys | {"scheme": {"kind": "power-control", "policy": "exact", "csi_bits": 3}, "channel": FLAT}
    ).summary
    assert quantized["control_bits"] == 4 * (3 + 5) + 32  # Each one's cell and level, and the shared scale.


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"scheme": "power-control"}, "flat fading"),
        ({"scheme": "power-control", "channel": {"kind": "tdl", "delay_spread": 1e-6}}, "varies across the band"),
        ({"scheme": "inversion", "antennas": 2}, "one antenna"),
        ({"scheme": {"kind": "blind", "combiner": "normalized"}}, "unbounded"),
        ({"scheme": {"kind": "power-control", "power_levels": [2]}, "channel": FLAT}, "exceeds power"),
        ({"scheme": "obda", "task": {"kind": "vectors", "function": "rms"}}, "linear scheme"),
        ({"task": {"kind": "vectors", "function": "geometric-mean"}}, "positive"),
    ],
)
def test_a_misfit_is_refused_with_the_reason(run, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run(keys)


def test_blind_follows_its_law_on_very_unequal_links_within_its_power(run, tmp_path):
    values = RANDOM(4).normal(1, 1, (3, 2000))
    gains_db = np.array([0, -40, 20])
    keys = {"rounds": 20, "antennas": 4, "task": vectors(tmp_path, values), "scheme": {"kind": "blind", "alpha": 0.5}}
    result = run(keys | {"channel": {"noise_power": 1e-4, "gains_db": gains_db.tolist()}})
    law = (2 * (values**2).sum(0).mean() + 1e-4 / (0.25 * 1e-4)) / (2 * 4 * 3)
    assert result.summary["mse"] == pytest.approx(law, rel=0.03)
    assert result.summary["theory_mse"] == pytest.approx(law, rel=1e-4)
    energies = 0.25 * (values**2).sum(1) * 10 ** ((-40 - gains_db) / 10)
    np.testing.assert_allclose(result.devices[0, :, 0], energies, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("csi", ["oracle", "estimated"])
def test_blind_is_as_good_on_an_urban_drop_as_on_equal_links(run, csi):
    keys = {"rounds": 5, "devices": 6, "antennas": 16, "task": "vectors", "scheme": "blind", "csi": csi}
    channel = {"kind": "umi", "snr_db": 70}
    unequal = run(keys | {"channel": channel | {"equal_links": False}})
    equal = run(keys | {"channel": channel | {"equal_links": True}})
    link_powers = unequal.devices[..., 1]
    assert decibels(np.nanmax(link_powers) / np.nanmin(link_powers)) > 20
    assert abs(decibels(unequal.summary["nmse"] / equal.summary["nmse"])) < 3


@pytest.mark.parametrize(
    ("combiner", "csi", "channel"),
    [
        ("paper", "oracle", {"kind": "awgn"}),
        ("paper", "estimated", {"kind": "awgn"}),
        ("paper", "oracle", {"kind": "rician", "k_factor_db": 20}),
        ("paper", "oracle", {"kind": "tdl", "speed": 0}),
        ("paper", "oracle", {"kind": "rayleigh", "time_correlation": 1, "frequency_correlation": 1}),
        ("normalized", "oracle", {"kind": "awgn"}),
        ("normalized", "oracle", {"kind": "rician", "k_factor_db": 20}),
        ("lmmse", "oracle", {"kind": "awgn"}),
    ],
    ids=str,
)
def test_blind_is_unbiased_where_the_devices_channels_are_correlated(run, tmp_path, combiner, csi, channel):
    values = np.array([[1.0], [8], [-3]]).repeat(384, 1)
    keys = {"rounds": 60, "antennas": 32, "task": vectors(tmp_path, values), "csi": csi}
    result = run(keys | {"scheme": {"kind": "blind", "combiner": combiner}, "channel": channel | {"snr_db": 50}})
    # A Rayleigh fade that never changes has its own power, which differs from the link's by 1/√32.
    assert result.estimates.mean() == pytest.approx(2, abs=1 if "time_correlation" in channel else 0.06)
