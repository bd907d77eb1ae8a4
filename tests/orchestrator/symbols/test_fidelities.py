"""Symbols against waveforms, and against closed forms."""

import numpy as np
import pytest
from support import FLAT, own, vectors

from airfed.phy.schemes import Scheme

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")
SYMBOLS = {"fidelity": "symbol"}
GAINS = {"gains_db": [0, -3, 2, -6]}
SCHEMES = {kind: {"scheme": kind} for kind in Scheme.kinds} | {
    "reed": {"scheme": {"kind": "reed", "chips": 2}, "antennas": 2},
    "blind": {"scheme": "blind", "antennas": 4},
    "normalized": {"scheme": {"kind": "blind", "combiner": "normalized"}, "antennas": 4},
    "lmmse": {"scheme": {"kind": "blind", "combiner": "lmmse"}, "antennas": 8},
    "beamforming": {"scheme": {"kind": "beamforming", "starts": 2, "iterations": 10}, "antennas": 3},
    "compressed": {"scheme": "compressed", "task": {"kind": "vectors", "length": 801}},
    "exact": {"scheme": {"kind": "power-control", "policy": "exact"}},
}
CHANNELS = {
    "grid": {"channel": {"kind": "rician", "k_factor_db": 0, "snr_db": 15} | FLAT | GAINS},
    "taps": {"channel": {"kind": "tdl", "delay_spread": 20e-9, "snr_db": 15} | GAINS, "round_interval": 1},
}
COSTS = ("samples", "airtime", "time", "channel_uses", "control_bits", "broadcast_bits", "segments", "exchanges")


def assert_agree(run, keys, rounds, trials, metrics=("mse", "energy")):
    """The waveform's rounds are independent, and are held against the last of three rounds of trials."""
    waveform = run(keys | {"rounds": rounds}).metrics
    symbols = run(keys | SYMBOLS | {"rounds": 3, "trials": trials}).metrics
    for name in metrics:
        measured = waveform[name][2:][np.isfinite(waveform[name][2:])]
        # Errors have long tails, which a few rounds can miss, so the trials' spread counts too.
        spread = max(measured.std(), symbols.get(f"{name}_sem", [0])[-1] * np.sqrt(trials))
        standard_error = spread * np.sqrt(1 / len(measured) + 1 / trials)
        assert abs(measured.mean() - symbols[name][-1]) <= 4 * standard_error + 1e-6 * measured.mean(), name
    return waveform, symbols


def assert_whole_runs_agree(run, keys, rounds, trials):
    """The waveform's run is as one more trial."""
    waveform = run(keys | {"rounds": rounds}).metrics
    symbols = run(keys | SYMBOLS | {"rounds": rounds, "trials": trials}).metrics
    for name in ("mse", "energy"):
        standard_error = symbols[f"{name}_running_sem"][-1] * np.sqrt(trials + 1)
        assert abs(waveform[name].mean() - symbols[name].mean()) <= 4 * standard_error, name
        assert standard_error < 0.1 * symbols[name].mean()
    return waveform, symbols


@pytest.mark.slow
@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("name", SCHEMES)
def test_every_scheme_has_the_same_error_and_costs_in_both_fidelities(run, name, channel):
    keys = {"devices": 4, "task": {"kind": "vectors", "length": 101}} | SCHEMES[name] | CHANNELS[channel]
    rounds, trials = {"digital": (12, 12), "geometric-median": (40, 1000)}.get(name, (150, 2000))
    if name == "compressed":  # Its memory ties each round to those before.
        waveform, symbols = assert_whole_runs_agree(run, keys, rounds=40, trials=24)
    else:
        waveform, symbols = assert_agree(run, keys, rounds, trials)
    if name != "digital":  # Its repeats are random.
        for cost in COSTS:
            np.testing.assert_allclose(symbols[cost][:3], waveform[cost][:3], err_msg=cost)


RECALIBRATED = {"calibration": {"interval": 1, "fades": 4}}
PILOTS = RECALIBRATED | {"csi": "estimated"}
DRIFT = {"power_db": 2, "chain_gain_db": 1, "chain_phase_deg": 15, "time": 0.1}
SLOW = pytest.mark.slow
CARRIED_OVER = {
    "independent fading": {"scheme": "blind", "antennas": 4, "channel": GAINS},
    "correlated chips": {
        "scheme": {"kind": "reed", "chips": 8, "dither": False},
        "channel": {"coherence": "slot", "time_correlation": 0.6, "antenna_correlation": 0.9},
        "antennas": 3,
    },
    "fading from the last round": {
        "scheme": "inversion",
        "channel": {"time_correlation": 0.3, "frequency_correlation": 0.5},
    },
    "summed pilots": PILOTS | {"scheme": "blind", "antennas": 4, "channel": {"coherence": "slot", "snr_db": 0}},
    "own pilots": PILOTS | SCHEMES["lmmse"] | {"channel": {"coherence": "slot", "snr_db": 10}},
    "reciprocity": PILOTS | {"scheme": "inversion", "channel": {"coherence": "round", "snr_db": 8}},
    "sounding": PILOTS | SCHEMES["beamforming"] | {"channel": {"coherence": "round", "snr_db": 15}},
    "pilots on moving taps": PILOTS | {"scheme": "inversion", "channel": {"kind": "tdl", "delay_spread": 300e-9}},
    "drift of the power": RECALIBRATED | {"scheme": {"kind": "reed", "chips": 16}, "drift": DRIFT | {"time": 1e-3}},
    "drift of the chains": RECALIBRATED | {"scheme": "inversion", "drift": DRIFT | {"time": 1e-3}},
    "participation and an attacker": {
        "scheme": "inversion",
        "participation": {"fraction": 0.75, "stragglers": 0.5},
        "attack": {"kind": "collude", "devices": [0, 2], "power_db": 3},
    },
    "selection": {"scheme": {"kind": "beamforming", "target_mse": 2e-4}, "antennas": 2, "channel": FLAT | GAINS},
}


@pytest.mark.parametrize(
    "name",
    [name if name == "participation and an attacker" else pytest.param(name, marks=SLOW) for name in CARRIED_OVER],
)
def test_it_carries_over(run, name):
    keys = {"devices": 4, "task": {"kind": "vectors", "length": 384}, "round_interval": 1} | CARRIED_OVER[name]
    metrics = ("mse", "mse_scheduled", "energy", "participants", "calibration_error_db", "airtime", "control_bits")
    assert_agree(run, keys, rounds=80, trials=200 if name == "sounding" else 600, metrics=metrics)


@pytest.mark.parametrize(
    "keys",
    [
        {"scheme": "reed", "channel": "tdl"},
        {"scheme": "inversion", "channel": "awgn", "task": {"kind": "vectors", "length": 20_000}},
        {"scheme": "inversion", "channel": FLAT, "pilots": {"phase_tracking": False}},
        {"scheme": own("Aligning"), "channel": FLAT, "pilots": {"sounding": 3}},
        {"scheme": own("ChoosyInTurns"), "channel": FLAT},
        {"scheme": own("Uneven"), "channel": FLAT},
        {"scheme": own("Centring"), "channel": FLAT},
    ],
    ids=lambda keys: str(keys["scheme"])[-20:],
)
def test_pilots_and_calibration_take_the_air_that_they_take_on_waveforms(run, keys):
    keys = {"devices": 3, "rounds": 3, "task": {"kind": "vectors", "length": 500}, "csi": "estimated"} | keys
    changes = {"channel.snr_db": 60, "calibration": {"fades": 3, "interval": 2}}
    waveform = run(keys, changes).metrics
    symbols = run(keys | SYMBOLS, changes).metrics
    assert list(symbols) == list(waveform)
    for cost in (*COSTS, "participants"):
        np.testing.assert_allclose(symbols[cost], waveform[cost], err_msg=cost)


def closed_forms(values, noise):
    """For equal weights and unit Rayleigh links, from the papers. The gains are fixed."""
    devices, length = values.shape
    plus, minus = np.maximum(values, 0).mean(0), np.maximum(-values, 0).mean(0)
    reed = ((plus**2 + minus**2) / 2 + 2 * noise * (plus + minus) + 4 * noise**2).mean() / 3
    powers = 2 * (values**2).sum() / length
    spread = 2 * ((values - values.mean(0)) ** 2).sum() / length
    return {
        "reed": reed,
        "paper": (powers + noise) / (2 * 3 * devices),
        "normalized": (spread + noise) / (2 * 2 * devices),
    }


@pytest.mark.parametrize("channel", [{}, {"coherence": "slot"}], ids=["shortcut", "a draw for each link"])
@pytest.mark.parametrize("name", ["reed", "paper", "normalized"])
def test_closed_forms_hold_within_one_percent(run, tmp_path, name, channel):
    values = np.random.default_rng(0).normal(0.5, 1, (5, 32))
    scheme = (
        {"kind": "reed", "chips": 2, "gain": 1} if name == "reed" else {"kind": "blind", "combiner": name, "alpha": 1}
    )
    keys = {
        "scheme": scheme,
        "antennas": 3,
        "channel": channel | {"noise_power": 0.3},
        "task": vectors(tmp_path, values),
    }
    summary = run(keys | SYMBOLS | {"trials": 20_000, "rounds": 1}).summary
    expected = closed_forms(values, 0.3)[name]
    assert summary["mse_sem"] < 0.004 * expected
    assert summary["mse"] == pytest.approx(expected, rel=0.01)
    assert summary["theory_mse"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("scheme", ["power-control", "inversion"])
def test_closed_forms_given_the_channel_hold_within_one_percent(run, scheme):
    summary = run("sensors", SYMBOLS | {"scheme": scheme, "trials": 10_000, "rounds": 1}).summary
    assert summary["mse"] == pytest.approx(summary["theory_mse"], rel=0.01)


def test_optimal_power_control_has_its_published_error(run):
    summary = run("sensors", SYMBOLS | {"trials": 10_000, "rounds": 1}).summary
    assert 10 * np.log10(summary["mse"]) == pytest.approx(-31.1, abs=0.2)


def test_learning_on_symbols_follows_that_on_waveforms(run):
    changes = {"scheme": "ideal", "rounds": 4, "participation.fraction": 0.7, "task.partition": "dirichlet"}
    waveform = run("quickstart", changes)
    symbols = run("quickstart", changes | SYMBOLS)
    np.testing.assert_allclose(symbols.metrics["loss"], waveform.metrics["loss"], rtol=1e-4)
    np.testing.assert_array_equal(symbols.metrics["broadcast_bits"], waveform.metrics["broadcast_bits"])
    assert run("quickstart", SYMBOLS).summary["accuracy"] > 0.9
