"""Only what training changes travels."""

import json
import random
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, assert_same, need
from torch.nn.functional import cross_entropy

import airfed
from airfed.core import global_rng, plugins, rng
from airfed.core.access import UNRESTRICTED
from airfed.orchestrator import loading
from airfed.results import storage
from airfed.tasks.learning import datasets

MODELS = Path(__file__).with_name("models_with_constants.py")
STORED = ROOT / "tests/stored/1/learning"
PLAIN = 64 * 10 + 10
"""The parameters of the plain model."""
BLOCK = 64 * 64 + 64
"""Those of a hidden layer."""
VALUE_BITS = 32
STATISTICS = ["norm.running_mean", "norm.running_var"]
WAYS = {
    "fedavg": {"task.algorithm": "fedavg"},
    "adam": {"task.algorithm": {"kind": "fedsgd", "optimizer": "adam", "lr": 0.01}},
    "signs": {"task.algorithm": "fedsgd", "scheme": "fsk-vote"},
}


def scenario_of(model, **task):
    return {"rounds": 3, "devices": 3, "task": {"model": f"{MODELS}:{model}", **task}}


def as_built(reference):
    with torch.random.fork_rng():
        torch.manual_seed(rng.key(0, "model"))
        return plugins.load(reference, UNRESTRICTED)()


def initial(model):
    return as_built(f"{MODELS}:{model}").state_dict()


def same_bits(first, second):
    return first.dtype == second.dtype and first.numpy().tobytes() == second.numpy().tobytes()


def values_sent(result):
    return result.metrics["broadcast_bits"][-1] / VALUE_BITS


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("model", "constants", "length"),
    [
        ("Tables", ["positions", "running_var", "precise", "missing"], PLAIN),
        ("Masked", ["mask"], PLAIN),
        ("frozen_by_eval", STATISTICS, PLAIN + 128),
        ("frozen_by_momentum", STATISTICS, PLAIN + 128),
        ("FrozenByTrain", [*STATISTICS, "norm.weight", "norm.bias"], PLAIN),
        ("FrozenBatchNorm", ["running_mean", "running_var"], PLAIN),
        ("UnusedHead", ["spare.weight", "spare.bias"], PLAIN),
    ],
)
def test_constants_stay_exact_and_are_not_sent(run, model, constants, length, way):
    result = run(scenario_of(model), WAYS[way])
    start = initial(model)
    assert [name for name in constants if not same_bits(result.model[name], start[name])] == []
    assert not torch.equal(result.model["head.weight"], start["head.weight"])
    assert values_sent(result) == length


def test_a_model_with_a_constant_runs_exactly_like_one_without(run):
    plain = run(scenario_of("Plain"))
    with_spare = run(scenario_of("UnusedHead"))
    for name in ("airtime", "channel_uses", "energy", "loss"):
        np.testing.assert_array_equal(with_spare.metrics[name], plain.metrics[name])


@pytest.mark.parametrize("algorithm", [{"kind": "fedsgd"}, {"kind": "fedavg", "batch_size": 10_000}])
@pytest.mark.parametrize("model", ["Masked", "TrainedMask", "frozen_by_eval", "FrozenByTrain", "Tied", "UnusedHead"])
def test_ideal_training_equals_centralised_training(run, model, algorithm):
    module = as_built(f"{MODELS}:{model}")
    if model == "FrozenByTrain":
        module.train()
    data = datasets.load("digits", UNRESTRICTED)
    optimizer = torch.optim.SGD(module.parameters(), lr=0.05)
    for _ in range(3):
        optimizer.zero_grad()
        cross_entropy(module(torch.tensor(data.x_train)), torch.tensor(data.y_train)).backward()
        optimizer.step()
    result = run(scenario_of(model, algorithm=algorithm) | {"scheme": "ideal"})
    torch.testing.assert_close(result.model, module.state_dict(), atol=1e-6, rtol=0, equal_nan=True)


@pytest.mark.parametrize("way", WAYS)
def test_a_trained_tensor_sends_only_its_finite_entries(run, way):
    result = run(scenario_of("TrainedMask"), WAYS[way])
    mask = result.model["mask"]
    assert torch.equal(mask.isneginf(), initial("TrainedMask")["mask"].isneginf())
    assert mask.tril().abs().max() > 0
    assert values_sent(result) == PLAIN + 36


def test_tied_weights_travel_once_and_stay_tied(run):
    result = run(scenario_of("Tied"))
    assert values_sent(result) == PLAIN + 64 * 64
    assert torch.equal(result.model["first.weight"], result.model["second.weight"])
    assert torch.equal(result.model["first.weight"].T, result.model["transposed"])


@pytest.mark.parametrize("algorithm", ["fedavg", "fedsgd"])
@pytest.mark.parametrize(
    ("model", "changing", "length"),
    [
        ("wholly_in_eval", "norm.running_var", PLAIN + 256),
        ("StochasticDepth", "block.weight", PLAIN + BLOCK),
        ("ZeroGate", "block.weight", PLAIN + BLOCK + 1),
        ("Reassigned", "mean", PLAIN + 64),
        ("Teacher", "mean", PLAIN + 64),
    ],
)
def test_what_training_changes_travels(run, model, changing, length, algorithm):
    result = run(scenario_of(model, algorithm=algorithm) | {"rounds": 12, "scheme": "ideal"})
    assert not torch.equal(result.model[changing], initial(model)[changing])
    assert values_sent(result) == length


def test_experts_that_only_channel_noise_wakes_travel(run):
    result = run(scenario_of("Experts") | {"rounds": 10, "channel": {"snr_db": -10}})
    assert values_sent(result) == 65 * 16 + 16 * PLAIN


@pytest.mark.parametrize(("batch_size", "length"), [(8, PLAIN + 64), (16, PLAIN)])
def test_a_buffer_that_changes_late_travels_if_a_round_is_that_long(run, batch_size, length):
    assert values_sent(run(scenario_of("Late", algorithm={"batch_size": batch_size}))) == length


def test_a_buffer_that_is_a_view_of_the_data_does_not_overwrite_it(run):
    plain = run(scenario_of("Plain", algorithm="fedsgd") | {"scheme": "ideal"})
    keeping = run(scenario_of("KeepsASample", algorithm="fedsgd") | {"scheme": "ideal"})
    torch.testing.assert_close(keeping.model["head.weight"], plain.model["head.weight"], atol=1e-7, rtol=0)


@pytest.mark.parametrize("algorithm", [{"kind": "fedavg", "batch_size": 352}, {"kind": "fedsgd"}])
def test_a_change_that_the_trial_missed_is_an_error_with_a_remedy(run, tmp_path, algorithm):
    # The shares have 8 and 7 samples, and the trial takes only the larger one whole.
    data = datasets.load("digits", UNRESTRICTED)
    arrays = {"x_train": data.x_train[:15], "y_train": data.y_train[:15], "x_test": data.x_test, "y_test": data.y_test}
    np.savez(tmp_path / "few.npz", **arrays)
    keys = scenario_of("Surprise", algorithm=algorithm, dataset=tmp_path / "few.npz") | {"devices": 2}
    with pytest.raises(airfed.RunError, match=r"task.also_send: round 1 trains extra, seen.*add \['extra', 'seen'\]"):
        run(keys)
    result = run(keys, {"task.also_send": ["extra", "s*"], "scheme": "ideal"})
    assert result.model["seen"] == pytest.approx(3 * 7 / 15)
    assert result.model["extra"].any()


@pytest.mark.parametrize(
    ("model", "task", "message"),
    [
        ("Peak", {}, "entries of peak that start as ±inf or NaN.*finite value"),
        ("Growing", {}, r"shape of mean from \[64\]"),
        ("Unrepeatable", {}, "other values for projection each time"),
        ("Attribute", {}, "two builds of .* give other logits.*fixed seed"),
        ("Attribute", {"also_send": ["*"]}, "two builds"),
        ("attribute_behind_zeros", {}, "two builds"),
        ("NoisyAttribute", {}, "two builds"),
        ("DrawnAtFirstCall", {}, "two builds"),
        ("Tables", {"also_send": ["position"]}, "task.also_send: .* 'position'; did you mean positions"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(run, model, task, message):
    with pytest.raises(airfed.InputError, match=message):
        run(scenario_of(model, **task))


@pytest.mark.parametrize("model", ["seeded_attribute", "AlwaysDraws", "OwnNoise", "unseeded_start"])
def test_builds_that_differ_only_in_noise_or_in_what_travels_are_accepted(run, model):
    losses = run(scenario_of(model) | {"scheme": "ideal", "rounds": 8}).metrics["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.slow
def test_keras_builds_are_compared(run):
    need(find_spec("tensorflow"), "the tensorflow extra")
    with pytest.raises(airfed.InputError, match="two builds"):
        run(scenario_of("keras_attribute"))
    assert values_sent(run(scenario_of("keras_seeded_attribute"))) == PLAIN


def test_draws_in_training_and_testing_do_not_depend_on_placement(run):
    keys = scenario_of("AlwaysDraws") | {"processes": 2}
    assert_same(run(keys), run(keys, in_process=False))


def test_draws_in_a_long_test_do_not_depend_on_threads():
    scenario = loading.load(scenario_of("AlwaysDraws"))
    learner = scenario.task.learner(scenario)
    inputs = torch.ones(50_000, 1, 8, 8)
    logits = []
    for _ in range(2):
        with global_rng.seeded(0):
            logits.append(learner.logits(inputs))
    assert torch.equal(*logits)


def test_divergence_is_not_taken_for_a_changed_constant(run):
    with pytest.raises(airfed.RunError, match="training has diverged"):
        run(scenario_of("frozen_by_momentum", algorithm={"lr": 1e38}))


@pytest.mark.slow
def test_constants_drawn_by_numpy_are_the_same_in_every_process(run):
    keys = scenario_of("NumpyProjection") | {"processes": 2}
    assert_same(run(keys), run(keys, in_process=False))


def test_the_trial_leaves_global_generators_alone():
    scenario = loading.load(scenario_of("PythonDepth"))
    before = random.getstate()
    assert scenario.task.survey(scenario, rounds=1, signs=False).length == PLAIN + BLOCK
    assert random.getstate() == before


def test_the_trial_leaves_a_shared_module_as_it_was():
    scenario = loading.load(scenario_of("shared"))
    module = plugins.load(f"{MODELS}:SHARED", UNRESTRICTED)
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    scenario.task.survey(scenario, rounds=1, signs=False)
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)


def test_one_trial_serves_all_devices_of_a_process(run):
    counted = plugins.load(f"{MODELS}:Counted", UNRESTRICTED)
    counted.steps = 0
    run(scenario_of("Counted", algorithm="fedsgd") | {"rounds": 1, "devices": 200, "scheme": "ideal"})
    assert 200 < counted.steps < 400


def test_a_resumed_run_equals_an_unbroken_one(run):
    keys = scenario_of("TrainedMask", algorithm={"kind": "fedsgd", "optimizer": "adam"})
    folder = run(keys | {"rounds": 2}).folder
    assert_same(run(keys, out=folder, resume=True), run(keys))


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_keras_constants_stay_exact_and_are_not_sent(run, way):
    need(find_spec("tensorflow"), "the tensorflow extra")
    import keras

    result = run(scenario_of("keras_frozen"), WAYS[way])
    keras.utils.set_random_seed(rng.key(0, "model"))
    model = plugins.load(f"{MODELS}:keras_frozen", UNRESTRICTED)()
    model(np.zeros((2, 8, 8, 1), np.float32))
    saved = {int(name.partition(".")[0]): tensor for name, tensor in result.model.items()}
    moved = [
        index for index, start in enumerate(model.get_weights()) if saved[index].numpy().tobytes() != start.tobytes()
    ]
    assert moved == [9, 10, 11, 12, 13, 14]  # The second batch norm and the last dense layer.
    assert values_sent(result) == 4 * 16 + 170


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Runs that airfed 0.1.0 made."""
    folder = shutil.copytree(STORED, tmp_path / "stored")
    monkeypatch.syspath_prepend(folder)
    yield folder
    sys.modules.pop("stored_net", None)


STORED_CONSTANTS = ["offset", "unused.weight", "unused.bias", "frozen.running_mean", "frozen.running_var"]


@pytest.mark.filterwarnings("ignore:the checkpoint is from")
@pytest.mark.parametrize("in_process", [True, False])
def test_a_stored_run_with_constants_resumes(run, stored, in_process):
    folder = stored / "constants"
    old = airfed.Result(folder)
    losses = old.metrics["loss"]
    start = as_built("stored_net:build").state_dict()
    assert not any(torch.equal(old.model[name], start[name]) for name in STORED_CONSTANTS)
    result = run(folder, {"rounds": 4}, out=folder, resume=True, in_process=in_process)
    assert result.passed
    assert all(same_bits(result.model[name], start[name]) for name in STORED_CONSTANTS)
    np.testing.assert_array_equal(result.metrics["loss"][:2], losses)
    assert result.metrics["loss"][-1] < losses[-1]
    assert (result.metrics["broadcast_bits"] / VALUE_BITS).tolist() == [421, 421, 334, 334]


def test_migration_keeps_each_parameter_with_its_state_of_adam(stored):
    scenario = loading.load(stored / "constants")
    old = storage.load_state(stored / "constants/checkpoint.safetensors")["nodes"]["server"]["task"]
    trainer = scenario.task.aggregator(scenario, signs=False)
    with pytest.warns(UserWarning, match="back at their first values: unused.weight, unused.bias, offset, frozen"):
        trainer.restore(old)
    new = trainer.state()
    # The unused layer's 15 values come first, and the 8 statistics of `norm` last.
    assert torch.equal(new["model"], torch.cat((old["model"][15:341], old["model"][-8:])))
    assert torch.equal(new["optimizer"]["mean"], old["optimizer"]["mean"][15:])
    assert torch.equal(new["optimizer"]["square"], old["optimizer"]["square"][15:])
    assert new["optimizer"]["steps"] == 2
    with pytest.raises(airfed.InputError, match="holds 420 values"):
        trainer.restore(old | {"model": old["model"][1:]})
    with pytest.raises(airfed.InputError, match="disagree on whether offset travels"):
        trainer.restore(new | {"travelling": [*new["travelling"], "offset"]})


def test_a_stored_run_that_stopped_after_its_last_round_is_exported(run, stored):
    folder = stored / "constants"
    old = {name: tensor.clone() for name, tensor in airfed.Result(folder).model.items()}
    described = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(described | {"status": "interrupted"}))
    (folder / "model.safetensors").unlink()
    with pytest.warns(UserWarning, match="airfed 0.1"):
        result = run(folder, out=folder, resume=True)
    start = as_built("stored_net:build").state_dict()
    torch.testing.assert_close(result.model, old | {name: start[name] for name in STORED_CONSTANTS})


def test_a_stored_run_of_a_built_in_model_goes_on_as_if_unbroken(run, stored):
    folder = stored / "plain"
    assert airfed.Result(folder).passed
    unbroken = run(folder / "scenario.yaml", {"rounds": 4})
    resumed = run(folder, {"rounds": 4}, out=folder, resume=True)
    assert [verdict.passed for verdict in resumed.verdicts] == [True]
    torch.testing.assert_close(resumed.model, unbroken.model, atol=1e-3, rtol=0)
