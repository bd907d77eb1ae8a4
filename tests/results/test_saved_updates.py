"""Saved updates are the true ones, and a replay has the same aggregates."""

import shutil

import numpy as np
import pytest
from support import assert_same

import airfed

LEARNING = {
    "save_updates": True,
    "devices": 4,
    "rounds": 4,
    "participation": {"fraction": 0.75, "stragglers": 0.2},
    "attack": {"devices": [2]},
    "task": {"partition": "dirichlet", "algorithm": {"batch_size": 500}},
}


def records_of(run, *arguments, **options):
    records = []
    return run(*arguments, on_round=records.append, **options), records


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_a_replay_has_the_true_aggregates_of_the_training_on_any_channel(run, tmp_path, fidelity):
    trained, training = records_of(run, LEARNING, {"fidelity": fidelity})
    moved = shutil.copytree(trained.folder, tmp_path / "moved")
    _, same = records_of(run, moved / "updates.yaml")
    _, other = records_of(run, moved / "updates.yaml", {"scheme": "blind", "antennas": 2})
    assert len({record.metrics["participants"] for record in training}) > 1
    for original, again, elsewhere in zip(training, same, other, strict=True):
        np.testing.assert_array_equal(again.estimate, original.estimate)
        np.testing.assert_array_equal(elsewhere.truth, original.truth)


def test_a_resumed_run_saves_what_an_unbroken_one_does(run, tmp_path):
    whole = run(LEARNING)
    run(LEARNING, {"rounds": 2}, out=tmp_path / "parts")
    checkpoint = (tmp_path / "parts/checkpoint.safetensors").read_bytes()
    metrics = (tmp_path / "parts/metrics.csv").read_bytes()
    run(LEARNING, {"rounds": 3}, out=tmp_path / "parts", resume=True)
    # As if it was killed in round 3, between the updates and the row of metrics.
    (tmp_path / "parts/checkpoint.safetensors").write_bytes(checkpoint)
    (tmp_path / "parts/metrics.csv").write_bytes(metrics)
    resumed = run(LEARNING, out=tmp_path / "parts", resume=True)
    assert_same(resumed, whole)
    for name in ("updates.npy", "weights.npy", "updates.yaml"):
        assert (resumed.folder / name).read_bytes() == (whole.folder / name).read_bytes()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "keys", [{"fidelity": "waveform"}, {"fidelity": "symbol"}, {"fidelity": "symbol", "trials": 3}]
)
def test_a_testbeds_weights_and_absences_carry_over(run, tmp_path, keys):
    updates = np.random.default_rng(0).normal(size=(3, 3, 5)).astype(np.float32)
    updates[1, 0, 0] = np.nan
    weights = np.array([[0.1, 0.2, 0.7], [1, 2, 3], [5, 0, 1]])
    with airfed.Testbed({"save_updates": True, "fidelity": "symbol"}, out=tmp_path / "out", report=False) as air:
        for own_updates, own_weights in zip(updates, weights, strict=True):
            air.aggregate(own_updates, own_weights)
    weights[1, 0] = 0
    updates[weights == 0] = 0
    np.testing.assert_array_equal(np.load(tmp_path / "out/updates.npy"), updates)
    np.testing.assert_array_equal(np.load(tmp_path / "out/weights.npy"), weights)

    weights[0] = 0
    np.save(tmp_path / "out/weights.npy", weights)
    replayed = run(tmp_path / "out/updates.yaml", keys | {"scheme": "ideal"})
    means = [np.average(updates[round_], 0, weights[round_]) for round_ in (1, 2)]
    np.testing.assert_allclose(replayed.estimates, [[np.nan] * 5, *means], atol=1e-6)
    assert replayed.metrics["participants"].tolist() == [0, 2, 2]


@pytest.mark.parametrize(
    ("value", "weights", "keys", "cause"),
    [
        (np.nan, [[0, 1]], {}, "nan at .* is not finite"),
        (0, [[np.nan, 1]], {}, r"nan at \[0, 0\] is no weight"),
        (0, [[1, -1]], {}, r"-1.0 at \[0, 1\] is no weight"),
        (0, [1, 1], {}, r"\[rounds, devices\]"),
        (0, [[1, 1, 1]], {}, "a column for each of the 2 devices"),
        (0, [[1, 1]], {"task.function": "weighted-sum"}, "it is for the means"),
        (0, [[1, 1]], {"task.function": "rms", "save_updates": True}, "save_updates: "),
        (0, [[1, 1]], {"fidelity": "symbol", "trials": 2, "save_updates": True}, "save_updates: "),
    ],
)
def test_what_cannot_be_saved_or_replayed_is_refused(run, tmp_path, value, weights, keys, cause):
    np.save(tmp_path / "values.npy", [[[value], [1.0]]])
    np.save(tmp_path / "weights.npy", weights)
    task = {"kind": "vectors", "file": tmp_path / "values.npy", "weights_file": tmp_path / "weights.npy"}
    with pytest.raises(airfed.InputError, match=cause):
        run({"task": task}, keys)
