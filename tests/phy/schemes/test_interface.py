"""What a scheme of the user's own can do. Those in `own_schemes.py` import nothing but airfed."""

import numpy as np
import pytest
from support import FLAT, OWN_SCHEMES, assert_mean, assert_same, decibels, own, vectors

import airfed
from airfed.results.checkpoint import Checkpoint

CLEAN = {"kind": "awgn", "noise_power": 0}
WEIGHTS = np.array([1.0, 2, 3, 4])
STILL_TAPS = {"kind": "tdl", "speed": 0}


@pytest.fixture
def values():
    return np.random.default_rng(0).normal(size=(4, 4, 101))


@pytest.fixture
def keys(tmp_path, values):
    return {"task": vectors(tmp_path, values, weights=WEIGHTS.tolist()), "channel": CLEAN}


def mean_of(values, devices=(0, 1, 2, 3)):
    return np.average(values[:, list(devices)], axis=1, weights=WEIGHTS[list(devices)])


# The uplink channels before the plan


@pytest.mark.parametrize("name", ["Aligning", "AligningInTurns"])
@pytest.mark.parametrize(
    ("channel", "blocks"),
    [(FLAT, 1), (CLEAN, 1), ({}, 500), ({"coherence": "round"}, 192), (STILL_TAPS, 192), ("cdl", 500)],
    ids=str,
)
def test_the_oracle_sounds_the_channels_that_the_payload_meets(run, name, channel, blocks):
    keys = {"scheme": own(name), "channel": channel, "antennas": 3, "devices": 3, "rounds": 2}
    keys |= {"task": {"kind": "vectors", "length": 1000}, "drift": {"chain_phase_deg": 40}}
    summary = run(keys, {"channel.noise_power": 0}).summary
    assert decibels(summary["nmse"]) < -40
    assert 0.9 * blocks <= summary["blocks"] <= blocks
    assert summary["control_bits"] == pytest.approx(3 * (32 + 64 * summary["blocks"]))


def test_a_sounding_is_counted_and_a_flat_channel_is_found_flat_through_any_timing(run):
    keys = {"scheme": own("Aligning"), "channel": {"kind": "awgn", "snr_db": 30}, "csi": "estimated", "antennas": 2}
    keys |= {"devices": 3, "rounds": 3, "task": {"kind": "vectors", "length": 300}, "calibration": {"fades": 8}}
    perfect = run(keys, {"csi": "oracle"}).metrics
    measured = run(keys, {"impairments": {"timing_offset": 40.5, "random_phase": True}}).metrics
    assert measured["blocks"].tolist() == [1, 1, 1]
    assert decibels(measured["mse"].mean() / perfect["mse"].mean()) < 1
    assert measured["samples"][-1] - perfect["samples"][-1] == 3 * 320
    assert measured["control_bits"][-1] - perfect["control_bits"][-1] == 3 * 32


@pytest.mark.parametrize("pilots", [1, 8])
def test_a_sounding_has_the_error_of_its_pilots(run, pilots):
    keys = {"scheme": own("ShowingTheChannel"), "channel": {"coherence": "round", "snr_db": 30}, "power": 4}
    keys |= {"devices": 1, "rounds": 10, "task": {"kind": "vectors", "length": 192}, "calibration": {"fades": 8}}
    errors = run(keys, {"csi": "estimated", "pilots.sounding": pilots}).estimates - run(keys).estimates
    assert_mean(errors**2, 1e-3 / (4 * pilots) / 2)  # Half of the noise is in the magnitude.


def test_pilots_cannot_sound_a_channel_that_changes_before_the_payload(run):
    with pytest.raises(airfed.InputError, match=r"channel\.coherence.*set it to round"):
        run({"scheme": own("Aligning"), "csi": "estimated", "task": "vectors"})


# Messages


def test_complex_numbers_and_tensors_arrive_and_are_counted(run, keys, values):
    result = run(keys | {"scheme": own("Talkative")})
    np.testing.assert_allclose(result.estimates, mean_of(values), atol=1e-5)
    report = 64 + 6 * 3 + 32
    plan = 64 + 7 * 32 + 4 * (64 + 5 * 64)
    assert result.summary["control_bits"] == 4 * report + plan


def test_shared_draws_are_the_same_on_all_nodes_and_new_in_each_round(run, keys, values):
    result = run(keys | {"scheme": own("Scrambling")})
    np.testing.assert_allclose(result.estimates, mean_of(values), atol=1e-5)
    assert len({event["detail"] for event in result.events}) == 4
    assert run(keys | {"scheme": own("Scrambling", shared=False)}).summary["nmse"] > 1


# Selection


@pytest.mark.parametrize("name", ["Choosy", "ChoosyOffTheAir", "ChoosyInTurns"])
def test_selected_devices_give_their_own_mean_and_the_bias_shows(run, keys, values, name):
    result = run(keys | {"scheme": own(name)})
    np.testing.assert_allclose(result.estimates, mean_of(values, [0, 2]), atol=1e-5)
    assert result.summary["participants"] == 2
    assert result.summary["mse"] < 1e-10
    bias = ((mean_of(values, [0, 2]) - mean_of(values)) ** 2).mean(1)
    np.testing.assert_allclose(result.metrics["mse_scheduled"], bias, rtol=1e-4)
    assert result.shows("mse_scheduled") and not run(keys | {"scheme": own("Plain")}).shows("mse_scheduled")


def test_only_selected_devices_cost_air_and_plans(run, keys):
    result = run(keys | {"scheme": own("ChoosyInTurns")})
    assert np.isfinite(result.devices[0, :, 0]).tolist() == [True, False, True, False]
    assert result.summary["channel_uses"] == 2 * 101
    assert result.summary["control_bits"] == 4 * 32 + 4 + 2 * 32


def test_the_closed_form_is_scaled_with_the_estimate(run, keys):
    metrics = run(keys | {"scheme": own("Choosy")}, {"channel.noise_power": 0.01}).metrics
    np.testing.assert_allclose(metrics["theory_mse"], 0.005 / 0.4**2)
    assert_mean(metrics["mse"], 0.005 / 0.4**2)


def test_a_round_in_which_nobody_is_selected_is_empty(run, keys):
    with pytest.raises(airfed.RunError, match="no device was heard"):
        run(keys | {"scheme": own("Choosy", chosen=[])})


def test_turns_of_different_lengths_cost_only_what_is_sent(run, keys, values):
    result = run(keys | {"scheme": own("Uneven"), "antennas": 2}, {"channel": "rayleigh"})
    np.testing.assert_allclose(result.estimates, mean_of(values), atol=1e-4)
    assert result.summary["channel_uses"] == (1 + 1 + 2 + 2) * 101
    assert result.summary["samples"] == (1 + 1 + 2 + 2) * 320


# Exchanges


def test_a_round_may_hold_exchanges_of_different_shapes_with_a_broadcast_between_them(run, keys, values):
    result = run(keys | {"scheme": own("Centring")}, {"channel": "rayleigh"})
    np.testing.assert_allclose(result.estimates, mean_of(values), atol=1e-3)
    expected = {"exchanges": 2, "segments": 1, "decodes": 2, "channel_uses": 102, "samples": 640, "broadcast_bits": 32}
    assert {name: result.summary[name] for name in expected} == expected


def test_a_spoiled_exchange_starts_its_segment_again(run, keys, values):
    result = run(keys | {"scheme": own("Centring"), "radio": own("Spoiling", payload=4), "record": ["server"]})
    np.testing.assert_allclose(result.estimates, mean_of(values), atol=1e-5)
    assert result.metrics["decodes"].tolist() == [2, 2, 2, 2]
    assert result.metrics["samples"].tolist() == [640, 1280, 640, 640]
    np.testing.assert_allclose(list(airfed.replay(result.folder).values()), result.estimates, atol=1e-6)


# Error memory


def memories(result):
    return Checkpoint.load(result.folder / "checkpoint.safetensors").nodes.memories


def test_the_closed_form_sees_the_memory(run, keys):
    metrics = run(keys | {"scheme": own("Rounding")}).metrics
    np.testing.assert_allclose(metrics["theory_mse"], metrics["mse"], rtol=1e-3)


@pytest.mark.parametrize(
    ("scheme", "more", "rounds", "devices"),
    [
        ({}, {}, [0, 1, 2, 3], [0, 1, 2, 3]),
        ({}, {"radio": own("Spoiling", payload=2)}, [0, 1, 2, 3], [0, 1, 2, 3]),
        ({"failing_round": 3}, {}, [0, 1, 3], [0, 1, 2, 3]),
        ({"left_out": 1}, {}, [0, 1, 2, 3], [0, 2, 3]),
    ],
    ids=["undisturbed", "spoiled burst", "failed round", "not selected"],
)
def test_memory_is_committed_only_with_a_burst_that_was_used(run, keys, values, scheme, more, rounds, devices):
    result = run(keys | more | {"scheme": own("Rounding", **scheme)})
    assert sorted(memories(result)) == devices
    remembered = sum(memories(result).values()).numpy() / (WEIGHTS[devices].sum() / WEIGHTS.sum())
    np.testing.assert_allclose(
        np.nansum(result.estimates, 0) + remembered, mean_of(values, devices)[rounds].sum(0), atol=1e-4
    )


def test_memory_follows_its_values_into_segments(run, tmp_path):
    values = np.random.default_rng(1).normal(size=(3, 2, 9000))
    keys = {"scheme": own("Rounding"), "task": vectors(tmp_path, values), "csi": "estimated"}
    result = run(keys | {"channel": {"kind": "awgn", "snr_db": 70}, "calibration": {"fades": 2}})
    assert result.metrics["segments"].min() > 1
    total = result.estimates.sum(0) + sum(memories(result).values()).numpy()
    np.testing.assert_allclose(total, values.mean(1).sum(0), atol=0.02)


# In every mode


@pytest.mark.parametrize(
    "name",
    [
        "Talkative",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("Aligning", "Uneven", "Centring", "Rounding")),
    ],
)
def test_processes_resuming_and_replay_change_nothing(run, keys, name):
    keys |= {"scheme": own(name), "record": ["server"], "processes": 2, "participation": {"fraction": 0.75}}
    reference = run(keys)
    part = run(keys, {"rounds": 2})
    resumed = run(keys, out=part.folder, resume=True, in_process=False)
    assert_same(resumed, reference)
    np.testing.assert_allclose(list(airfed.replay(resumed.folder).values()), reference.estimates, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("def select_senders(self, view): return [0, 2]", "true or false for each of the 4 senders"),
        ("def plan(self, view): return {'z': torch.ones(9)}", "9 numbers as 'z'.*airfed.ToAll"),
        ("def plan(self, view): return {'z': 'high'}", "'z' is a str"),
        ("def report(self, values, view): return 1.0", "report must give a dictionary"),
        ("def report(self, values, view): return {}", "not reported 'rms'.*its own plan"),
        ("def signs(self, view): pass", "has a method signs"),
        ("def decode(self, grid, view): pass", "decode gave None"),
        ("def decode(self, grid, view): return airfed.NextExchange(shape=(0, 3))", "each at least 1"),
        ("def burst_elements(self, view): return [1, 2, 3, 4]", "with turns = True one for each"),
        ("csi = 'transmit'\n    def burst_elements(self, view): return 3", "airfed.NextExchange"),
        ("def encode(self, values, view): view.memory = values[:3]", "holds 101 real values"),
        ("def encode(self, values, view): return values[view.blocks]", 'csi = "sounded"'),
    ],
)
def test_a_scheme_is_told_how_it_misuses_the_interface(run, keys, tmp_path, body, reason):
    (tmp_path / "faulty.py").write_text(f"{OWN_SCHEMES.read_text()}\nclass Faulty(Plain):\n    {body}")
    with pytest.raises((airfed.InputError, airfed.RunError), match=reason):
        run(keys | {"scheme": f"{tmp_path}/faulty.py:Faulty"})


def test_exchanges_without_end_are_stopped(run, keys, tmp_path, monkeypatch):
    monkeypatch.setattr("airfed.phy.schemes.checks.MOST_EXCHANGES", 5)
    body = "def decode(self, grid, view): return airfed.NextExchange()"
    (tmp_path / "endless.py").write_text(f"{OWN_SCHEMES.read_text()}\nclass Endless(Plain):\n    {body}")
    with pytest.raises(airfed.RunError, match="has asked for 5 exchanges"):
        run(keys | {"scheme": f"{tmp_path}/endless.py:Endless"})


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_transmit_csi_takes_as_many_pilots_as_a_sounding(run, fidelity):
    keys = {"scheme": "inversion", "csi": "estimated", "fidelity": fidelity, "devices": 3, "rounds": 2}
    keys |= {"channel": "awgn", "task": "vectors"}
    one, five = (run(keys, {"pilots.sounding": pilots}).metrics for pilots in (1, 5))
    assert five["samples"][-1] - one["samples"][-1] == 3 * 4 * 320
    assert five["nmse"].max() < 0.1
