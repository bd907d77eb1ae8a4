"""Arrays that begin to change later join the payload, and the link goes on as it was."""

import numpy as np
import pytest
from support import FLAT

import airfed
from airfed.tasks import external

slow = pytest.mark.slow
EARLY, LATE = np.random.default_rng(0).normal(size=(2, 3, 400)).astype(np.float32)
START = {"late": np.zeros(400, np.float32), "early": np.zeros(400, np.float32)}
FIRST = [START | {"early": own} for own in EARLY]
SECOND = [{"late": late, "early": early} for early, late in zip(EARLY, LATE, strict=True)]


@pytest.mark.parametrize(
    ("keys", "in_process"),
    [
        ({}, True),
        ({"fidelity": "symbol"}, True),
        ({"scheme": "inversion", "csi": "estimated", "channel": FLAT | {"time_correlation": 0.9}}, True),
        pytest.param({}, False, marks=slow),
    ],
)
def test_the_longer_round_is_that_of_a_run_which_had_room_from_the_start(run, tmp_path, keys, in_process):
    keys = keys | {"save_updates": True}
    with airfed.Testbed(keys, in_process=in_process, out=tmp_path / "out", report=False) as air:
        estimates = [air.aggregate(models, start=START) for models in (FIRST, SECOND)]
    result = air.result
    assert result.scenario["task"]["length"] == 800
    np.testing.assert_array_equal(result.estimates, [np.hstack((own["early"], own["late"])) for own in estimates])
    updates = np.load(result.folder / "updates.npy")
    np.testing.assert_array_equal(updates, [np.hstack((EARLY, 0 * LATE)), np.hstack((EARLY, LATE))])
    np.testing.assert_array_equal(result.estimates[1], run(result.folder / "updates.yaml").estimates[1])


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_what_a_scheme_has_held_back_is_still_sent_in_its_place(fidelity):
    """With error feedback and no noise, the estimates of all rounds add up to the updates."""
    keys = {"scheme": "compressed", "channel": {"kind": "awgn", "snr_db": 80}, "fidelity": fidelity}
    with airfed.Testbed(keys, in_process=True) as air:
        first = air.aggregate([{"early": EARLY[0], "late": None}])
        later = [air.aggregate([{"early": 0 * EARLY[0], "late": 0 * LATE[0]}]) for _ in range(12)]
    assert np.linalg.norm(first["early"] - EARLY[0]) > 0.3 * np.linalg.norm(EARLY[0])
    np.testing.assert_allclose(first["early"] + sum(own["early"] for own in later), EARLY[0], atol=0.05)
    np.testing.assert_allclose(sum(own["late"] for own in later), 0, atol=0.05)


def test_estimates_that_become_too_long_to_keep_end_there(tmp_path, monkeypatch):
    monkeypatch.setattr(external, "LONGEST_KEPT", 500)
    with airfed.Testbed({"fidelity": "symbol"}, out=tmp_path, report=False) as air:
        first, *_ = (air.aggregate(models, start=START) for models in (FIRST, SECOND, SECOND))
    np.testing.assert_array_equal(air.result.estimates, [first["early"]])
    assert air.result.summary["rounds"] == 3
