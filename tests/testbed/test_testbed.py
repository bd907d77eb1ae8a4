"""A call of `aggregate` is a round of `airfed run`."""

import random

import numpy as np
import pytest
import torch
from support import FLAT, assert_mean, assert_same, vectors

import airfed

slow = pytest.mark.slow
WEIGHTS = [1, 2, 3, 4]
VALUES = np.random.default_rng(0).normal(size=(3, 4, 50)).astype(np.float32)
CLEAN = {"scheme": "ideal", "fidelity": "symbol"}


@pytest.mark.parametrize(
    ("keys", "in_process"),
    [
        ({}, True),
        ({"fidelity": "symbol"}, True),
        ({"scheme": "inversion", "csi": "estimated", "channel": FLAT, "participation": {"fraction": 0.75}}, True),
        ({"scheme": "compressed", "attack": {"devices": [1]}, "fidelity": "symbol"}, True),
        ({"scheme": "compressed", "attack": {"devices": [1]}}, True),
        pytest.param({"scheme": "compressed"}, False, marks=slow),
    ],
)
def test_it_gives_the_estimates_and_the_folder_of_a_run(run, tmp_path, keys, in_process):
    keys = keys | {"seed": 5}
    reference = run(keys | {"task": vectors(tmp_path, VALUES, weights=WEIGHTS)})
    with airfed.Testbed(keys, in_process=in_process, out=tmp_path / "out", report=False) as air:
        estimates = [air.aggregate(updates, WEIGHTS) for updates in VALUES]
    np.testing.assert_array_equal(estimates, reference.estimates)
    assert_same(air.result, reference)
    assert air.metrics["mse"] == reference.metrics["mse"][-1]
    assert air.result.passed
    assert air.result.scenario["rounds"] == len(VALUES)


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_its_error_follows_reeds_law_as_weights_and_devices_change(fidelity):
    """With the gain g, noise N and C chips the variance is (S₊² + S₋²)/C + 2·(S₊ + S₋)·N/g + 2·C·(N/g)²."""
    chips, gain, noise = 2, 3.0, 0.5
    keys = {"scheme": {"chips": chips, "gain": gain}, "channel": {"noise_power": noise}, "fidelity": fidelity}
    draws = np.random.default_rng(1)
    with airfed.Testbed(keys, in_process=True) as air:
        for weights in ([1, 1, 1, 1], [5, 0, 1, 0], [0, 2, 0, 9]):
            updates = draws.normal(0.3, 1, (4, 20_000))
            weighted = updates * (np.array(weights) / sum(weights))[:, None]
            positive = weighted.clip(min=0).sum(0)
            negative = -weighted.clip(max=0).sum(0)
            ratio = noise / gain
            law = (positive**2 + negative**2) / chips + 2 * (positive + negative) * ratio + 2 * chips * ratio**2
            error = air.aggregate(updates, weights) - (positive - negative)
            assert_mean(error / np.sqrt(law), 0)
            assert_mean(error**2 / law, 1)
            assert air.metrics["theory_mse"] == pytest.approx(law.mean(), rel=1e-4)


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_a_device_keeps_its_link_and_memory_however_it_is_said_to_be_absent(tmp_path, fidelity):
    keys = {"scheme": "compressed", "devices": 4, "fidelity": fidelity}
    keys["channel"] = {"path_loss": {"distances": [1, 1.2, 1.4, 1.6], "reference": 1}}
    ways = [
        lambda air, updates: air.aggregate(updates, [0, 2, 0, 4]),
        lambda air, updates: air.aggregate([None, updates[1], None, updates[3]], [None, 2, 3, 4]),
        lambda air, updates: air.aggregate(updates[[3, 1]], torch.tensor([4, 2]), devices=np.array([3, 1])),
    ]
    results = []
    for number, without_two in enumerate(ways):
        with airfed.Testbed(keys, in_process=True, out=tmp_path / str(number), report=False) as air:
            air.aggregate(VALUES[0])
            without_two(air, VALUES[1])
            air.aggregate(VALUES[2])
        results.append(air.result)
        assert_same(air.result, results[0])
    link_powers = results[0].devices[..., 1]
    assert len(set(link_powers[0])) == 4
    np.testing.assert_array_equal(link_powers[1], link_powers[0] * [np.nan, 1, np.nan, 1])


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_updates_that_are_not_finite_are_left_out_aloud(fidelity):
    updates = np.array([[1, 2], [np.nan, 0], [1e300, 0], [3, 4]])
    with airfed.Testbed(CLEAN, {"fidelity": fidelity}, in_process=True) as air:
        with pytest.warns(RuntimeWarning, match="left out device-1, device-2") as caught:
            assert air.aggregate(updates).tolist() == [2, 3]
        assert [warning.filename for warning in caught] == [__file__]
        with pytest.raises(airfed.RunError, match="diverged"):
            air.aggregate(updates, [0, 1, 1, 0])
        with pytest.raises(airfed.RunError, match="closed"):
            air.aggregate(updates)


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
@pytest.mark.parametrize("start", [None, np.full(50, 7.0)])
def test_a_round_without_a_device_changes_nothing_aloud(fidelity, start):
    with airfed.Testbed({"participation": {"stragglers": 0.999}, "fidelity": fidelity}, in_process=True) as air:
        with pytest.warns(RuntimeWarning, match="no device was heard in round 1"):
            estimate = air.aggregate(VALUES[0], start=start)
        assert estimate.tolist() == [0 if start is None else 7] * 50
        assert air.metrics["participants"] == 0
        assert np.isnan(air.metrics["mse"])


def test_signs_come_with_a_warning_or_with_the_step_that_was_asked_for():
    keys = {"scheme": "obda", "fidelity": "symbol"}
    with pytest.warns(RuntimeWarning, match="only signs"):
        signs = airfed.Testbed(keys).aggregate(VALUES[0])
    assert set(signs) == {-1, 1}
    np.testing.assert_array_equal(airfed.Testbed(keys, sign_step=0.25).aggregate(VALUES[0]), signs / 4)


def settings():
    generators = torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    return generators, modes, torch.get_num_threads(), torch.get_default_dtype(), np.geterr()


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_the_callers_settings_neither_change_nor_change_the_estimate(fidelity):
    keys = {"scheme": "compressed", "fidelity": fidelity}
    with airfed.Testbed(keys, in_process=True) as air:
        reference = [air.aggregate(updates) for updates in VALUES[:2]]
    updates = torch.tensor(VALUES)
    torch.set_num_threads(2)
    torch.set_default_dtype(torch.float64)
    try:
        with airfed.Testbed(keys, in_process=True) as air:
            with torch.inference_mode(), torch.autocast("cpu"):
                before = settings()
                first = air.aggregate(updates[0])
                assert settings() == before
            second = air.aggregate(updates[1].requires_grad_())
    finally:
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal([first, second], reference)
    np.testing.assert_array_equal(updates.detach(), VALUES)
    assert not (first.is_inference() or second.requires_grad)


RESTLESS = """
import random, numpy, torch
from airfed.phy.schemes.reed import Reed

class Restless(Reed):
    def plan(self, view):
        random.random(), numpy.random.rand(), torch.rand(1)
        return super().plan(view)
"""


@pytest.mark.parametrize(
    "keys", [{"scheme": "restless.py:Restless"}, pytest.param({"scheme": "digital", "channel": "cdl"}, marks=slow)]
)
def test_neither_own_code_nor_sionna_moves_the_callers_generators(tmp_path, monkeypatch, keys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "restless.py").write_text(RESTLESS)
    before = settings()
    with airfed.Testbed(keys, in_process=True) as air:
        for updates in VALUES:
            air.aggregate(updates)
            assert settings() == before


def test_own_metrics_join_their_rounds_and_can_be_expected(tmp_path):
    keys = CLEAN | {"expect": {"score": {"min": 0.8}}}
    with airfed.Testbed(keys, out=tmp_path, report=False) as air:
        air.aggregate(VALUES[0])
        air.aggregate(VALUES[1])
        air.log(score=torch.tensor(0.5, requires_grad=True))
        assert airfed.Result(tmp_path).metrics["score"][1] == 0.5
        air.aggregate(VALUES[2])
        assert np.isnan(air.metrics.get("score", np.nan))
        air.log(score=0.75, steps=3)
        for bad in ({"mse": 1}, {"a,b": 1}, {"score": "high"}, {"score": [1, 2]}):
            with pytest.raises(airfed.InputError, match="log: "):
                air.log(**bad)
    metrics = air.result.metrics
    np.testing.assert_array_equal([metrics["score"], metrics["steps"]], [[np.nan, 0.5, 0.75], [np.nan, np.nan, 3]])
    assert list(metrics)[4:8] == ["participants", "score", "steps", "energy"]
    assert metrics["round"].tolist() == [1, 2, 3]
    assert air.result.summary["score"] == 0.75
    assert [verdict.passed for verdict in air.result.verdicts] == [False]


def test_nothing_is_overwritten(run, tmp_path):
    first, second = (airfed.Testbed(CLEAN, out=tmp_path / "out", report=False) for _ in range(2))
    first.aggregate(VALUES[0])
    written = first.close().estimates
    with pytest.raises(airfed.InputError, match="already holds a result"):
        second.aggregate(VALUES[1])
    with pytest.raises(airfed.InputError, match=r"out: .* is not empty"):
        airfed.Testbed(CLEAN, out=tmp_path / "out")
    with pytest.raises(airfed.InputError, match="save_updates"):
        run(tmp_path / "out", {"rounds": 5}, out=tmp_path / "out", resume=True)
    np.testing.assert_array_equal(airfed.Result(tmp_path / "out").estimates, written)


def test_a_built_in_scenario_lends_its_link_and_not_its_task():
    with airfed.Testbed("rayleigh", in_process=True) as air:
        air.aggregate(VALUES[0])
    assert (air.devices, air.metrics["channel_uses"]) == (4, 2 * 2 * 50)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"trials": 5}, "trials: "),
        ({"participation.deadline": 1}, "participation.deadline: "),
        ({"save_updates": True}, "save_updates: .* out"),
        ({"expect.mse.max": 1}, "expect: .* out"),
        ({"task": {"kind": "vectors", "function": "rms"}}, "task.function: "),
        ({"task.model": "cnn"}, "task.model: "),
        ({"task.length": 49}, "task.length: 49, but an update has 50"),
        ({"task.also_send": ["*"]}, "task.also_send: without start"),
        ({"devices": 5}, "there are 4 for 5 devices"),
    ],
)
def test_keys_that_cannot_take_effect_are_refused(keys, cause):
    with pytest.raises(airfed.InputError, match=cause):
        airfed.Testbed(CLEAN, keys).aggregate(VALUES[0])


def test_bad_arguments_are_refused_and_cost_no_round():
    updates = VALUES[0]
    with airfed.Testbed(CLEAN) as air:
        with pytest.raises(airfed.InputError, match="set the scenario's devices"):
            air.aggregate(updates[:2], devices=[0, 5])
        air.aggregate(updates)
        for arguments, cause in [
            ({"updates": updates[:3]}, "3 for 4 devices"),
            ({"updates": updates[:, :9]}, r"device 0 is real \[9\], and in an earlier update it was real \[50\]"),
            ({"updates": updates.astype(int)}, "is integer"),
            ({"updates": {"weight": updates}}, "one update for each device"),
            ({"updates": ["text"] * 4}, "holds no numbers"),
            ({"weights": [1, 2]}, "each of the 4 updates"),
            ({"weights": [1, -1, 1, 1]}, "-1.0 is no weight"),
            ({"weights": [1, np.nan, 1, 1]}, "nan is no weight"),
            ({"weights": [0] * 4}, "no device has both"),
            ({"devices": [0, 1, 1, 2]}, "a different device for each"),
            ({"devices": [0, 1, 2, -1]}, "no device -1"),
            ({"start": updates[0]}, "in every call"),
        ]:
            with pytest.raises(airfed.InputError, match=cause):
                air.aggregate(**{"updates": updates} | arguments)
        air.aggregate(updates)
        assert air.metrics["round"] == 2
