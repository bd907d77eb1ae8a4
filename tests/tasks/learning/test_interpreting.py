"""Inputs and labels reach the model as what they are, and what is ambiguous is refused."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support import assert_same, need
from torch.nn.functional import cross_entropy

import airfed
from airfed.orchestrator import loading
from airfed.tasks.learning.datasets import Dataset, targets
from airfed.tasks.learning.datasets.reading import ONLY, Reading

RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(0, 20, (60, 3))
LEVELS = RANDOM.uniform(1, 2, 60).astype(np.float32)
LABELS = TOKENS[:, 0] % 3
X = RANDOM.normal(size=(60, 4)).astype(np.float32)
PIXELS = RANDOM.integers(0, 256, (60, 5, 6), np.uint8)
SEQUENCES = (RANDOM.normal(size=(60, 5, 2)) * [1, 100] + [0, 1000]).astype(np.float32)
YEARS = 1990 + np.arange(60) % 30


def problem_of(keys):
    return loading.load(keys).task._problem()


def inputs_of(keys):
    return problem_of(keys).training_samples("cpu", slice(None))[0]


@pytest.mark.parametrize("model", [":Lookup", ":Sparse", ":Casting", ":Rounding", ":Comparing"])
def test_tokens_in_bytes_train_as_they_are(keys, assert_centralised, model):
    scenario = keys(TOKENS.astype(np.uint8), LABELS, model=model)
    assert_centralised(scenario, lambda module: cross_entropy(module(torch.tensor(TOKENS)), torch.tensor(LABELS)))


@pytest.mark.parametrize(
    ("stored", "task", "expected"),
    [
        (PIXELS, {"model": ":convolution"}, PIXELS[:, None] / np.float32(255)),
        (PIXELS[:, 0], {}, PIXELS[:, 0] / np.float32(255)),
        (PIXELS[:, 0], {"model": ":Flat"}, PIXELS[:, 0] / np.float32(255)),
        (PIXELS[:, 0], {"model": ":Thresholded"}, PIXELS[:, 0] / np.float32(255)),
        (PIXELS[:, 0], {"normalize": "none"}, PIXELS[:, 0].astype(np.float32)),
        (PIXELS[:, 0], {"model": ":Flat", "kinds": "tokens"}, PIXELS[:, 0].astype(np.int64)),
        (TOKENS, {"model": ":Flat"}, TOKENS.astype(np.float32)),
        (TOKENS, {"model": ":Mixed"}, TOKENS.astype(np.float32)),
        (PIXELS % 20, {"model": ":Casting"}, (PIXELS % 20).astype(np.int64)),
        (X[:, 0].astype(np.float16), {}, X[:, :1].astype(np.float16).astype(np.float32)),
        (SEQUENCES, {"model": ":convolution"}, SEQUENCES[:, None]),
        (SEQUENCES, {"model": ":Recurrent"}, SEQUENCES),
        (
            SEQUENCES,
            {"model": ":Recurrent", "normalize": "standard"},
            (SEQUENCES - SEQUENCES.mean((0, 1))) / SEQUENCES.std((0, 1)),
        ),
    ],
)
def test_what_the_model_gets(keys, stored, task, expected):
    torch.testing.assert_close(inputs_of(keys(stored, LABELS, **task)), torch.tensor(expected))


@pytest.mark.parametrize(
    ("stored", "task", "message"),
    [
        (SEQUENCES, {"normalize": "standard"}, r"task.inputs: .* grey images or \[time, features\]"),
        (TOKENS.astype(np.uint8), {"model": ":Mixed"}, "task.inputs: .* makes integers .*task.normalize: none"),
        (TOKENS, {"model": ":Casting", "normalize": "standard"}, "task.normalize: the inputs are tokens"),
        (TOKENS, {"kinds": "tokens"}, "task.model: linear takes one array of numbers"),
        (TOKENS + 20, {"model": ":Lookup"}, "task.model: .* as features .* as tokens of .*out of range"),
        (X, {"model": ":Lookup", "kinds": "tokens"}, "task.inputs: tokens are whole numbers"),
        (X, {"kinds": "images"}, "task.inputs: samples of .* are no images"),
        (X, {"kinds": "token"}, "task.inputs: unknown kind 'token'; did you mean tokens"),
        (X, {"model": ":Pair"}, "task.model: it returns a tuple without logits"),
    ],
)
def test_inputs_that_are_in_doubt_are_refused(run, keys, stored, task, message):
    with pytest.raises(airfed.InputError, match=message):
        run(keys(stored, LABELS, **task))


def named(ids):
    return {
        f"x_{part}_{name}": array for part in ("train", "test") for name, array in (("ids", ids), ("level", LEVELS))
    }


def named_loss(module):
    logits = module.table(torch.tensor(TOKENS)).mean(1) * torch.tensor(LEVELS)[:, None]
    return cross_entropy(logits, torch.tensor(LABELS))


@pytest.mark.parametrize(
    ("dataset", "model"),
    [(":named_arrays", ":Keywords"), (":named_data_sets", ":OneDictionary"), (":streams", ":Keywords")],
)
def test_named_inputs_from_a_function(keys, assert_centralised, dataset, model):
    assert_centralised(keys(dataset=dataset, model=model), named_loss)


def test_named_inputs_from_a_file_need_their_bytes_explained(run, keys, assert_centralised):
    arrays = named(TOKENS.astype(np.uint8))
    with pytest.raises(airfed.InputError, match=r"task\.inputs\.ids: its bytes may be tokens"):
        run(keys(None, LABELS, arrays, model=":Keywords"))
    assert_centralised(keys(None, LABELS, arrays, model=":Keywords", kinds={"ids": "tokens"}), named_loss)


@pytest.mark.parametrize("task", [{"dataset": ":named_arrays", "model": ":Keywords"}, {"model": ":Lookup"}])
def test_tokens_train_alike_in_both_fidelities(run, keys, task):
    data = () if "dataset" in task else (TOKENS, LABELS)
    scenario = keys(*data, algorithm={"batch_size": 4}, **task) | {"devices": 6}
    torch.testing.assert_close(run(scenario | {"fidelity": "symbol"}).model, run(scenario).model)


@pytest.mark.slow
def test_every_process_reads_the_data_alike(run, keys):
    for scenario in (keys(TOKENS.astype(np.uint8), LABELS + 1, model=":Casting"), keys(dataset=":random_halves")):
        assert_same(run(scenario), run(scenario, in_process=False))


@pytest.mark.parametrize(
    ("labels", "task", "expected", "outputs"),
    [
        (np.array(["cat", "dog", "eel"])[LABELS], {}, LABELS, 3),
        (np.array([b"cat", b"dog", b"eel"])[LABELS], {"loss": ":smoothed"}, LABELS, 3),
        (LABELS + 1, {}, LABELS, 3),
        (LABELS + 1.0, {"model": ":Flat"}, LABELS, 3),
        (np.eye(3)[LABELS], {}, LABELS, 3),
        (LABELS - 1, {}, LABELS, 3),
        (LABELS > 0, {}, (LABELS > 0).astype(np.int64), 2),
        (4 * LABELS, {}, 4 * LABELS, 9),
        (LABELS + 1, {"model": ":ten_logits"}, LABELS + 1, 4),
        (LABELS + 1, {"targets": "indices"}, LABELS + 1, 4),
        (YEARS, {"targets": "classes"}, YEARS - 1990, 30),
        (YEARS, {"loss": "mse"}, YEARS.astype(np.float32), 1),
        (YEARS, {"loss": ":quartic", "targets": "values"}, YEARS.astype(np.float32), 1),
        (np.where(LABELS, "yes", "no"), {"loss": "binary-cross-entropy"}, (LABELS > 0).astype(np.float32), 1),
    ],
)
def test_what_the_loss_gets(keys, labels, task, expected, outputs):
    problem = problem_of(keys(X, labels, **task))
    torch.testing.assert_close(problem.test_samples("cpu")[1], torch.tensor(expected))
    assert problem.targets.outputs == outputs


@pytest.mark.parametrize(
    ("labels", "task", "message"),
    [
        (YEARS, {}, "task.targets: the labels are 30 numbers from 1990 to 2019.*task.loss: mse"),
        (YEARS.astype(float), {"model": ":Flat"}, "task.targets: .*task.loss: mse"),
        (18 + np.arange(60), {}, "task.targets: .*task.loss: mse"),
        (np.arange(60) ** 2, {}, "task.targets: .*task.loss: mse"),
        (np.arange(60) - 20, {}, "task.targets: .*task.loss: mse"),
        (YEARS, {"loss": ":quartic"}, "task.targets: .* may be classes or values"),
        (np.stack([YEARS, YEARS], 1), {}, r"task.model: .* must give logits of \[2, 2020\].*task.loss"),
        (LEVELS, {}, "task.loss: .* fractions.*task.loss: mse"),
        (TOKENS % 2, {}, "task.targets: .*task.loss: binary-cross-entropy"),
        (LABELS.astype(str), {"loss": "mse"}, "task.loss: a regression needs numbers"),
        (LABELS, {"loss": "binary-cross-entropy"}, "task.loss: binary-cross-entropy needs two labels"),
        (LABELS.astype(str).astype(object), {}, r"task.dataset: .*pickled.*astype\(str\)"),
        (np.where(LABELS, LEVELS, np.nan), {"loss": "mse"}, "y_train holds a value that is not a finite number"),
    ],
)
def test_labels_that_are_in_doubt_are_refused(run, keys, labels, task, message):
    with pytest.raises(airfed.InputError, match=message):
        run(keys(X, labels, **task))


def test_a_class_for_each_position(keys, assert_centralised):
    labels = torch.tensor(np.where(TOKENS < 4, -100, TOKENS % 3))
    scenario = keys(TOKENS, labels.numpy(), model=":Tagger") | {"devices": 1}
    result, module = assert_centralised(scenario, lambda module: cross_entropy(module(torch.tensor(TOKENS)).mT, labels))
    right = module(torch.tensor(TOKENS)).argmax(2) == labels
    assert result.summary["accuracy"] == pytest.approx(right.sum().item() / (TOKENS >= 4).sum())


@pytest.mark.slow
def test_a_keras_model_gets_tokens_and_named_inputs(run, keys):
    need(find_spec("tensorflow"), "the tensorflow extra")
    assert inputs_of(keys(PIXELS[:, 0], LABELS, model=":keras_linear")).max() <= 1
    tokens = TOKENS[:, :1]
    for scenario in (
        keys(tokens.astype(np.uint8), LABELS, model=":keras_lookup"),
        keys(None, LABELS, named(tokens), model=":keras_named"),
    ):
        assert run(scenario, {"task.algorithm.lr": 10}).summary["accuracy"] == 1


def test_a_model_that_changes_its_inputs_in_place_leaves_the_data_as_it_is(keys, assert_centralised):
    inputs = torch.linspace(-1, 1, 160).view(40, 4)
    labels = (inputs[:, 0] > 0).long()
    scenario = keys(inputs.numpy(), labels.numpy(), model=":Halving")
    assert_centralised(scenario, lambda module: torch.nn.functional.cross_entropy(module(inputs.clone()), labels))


def test_numbering_the_classes_of_sequences_keeps_the_positions_without_one():
    labels = np.array([[7, 30, -100], [30, -100, 12]])
    numbered = targets.read(Dataset(labels, labels, labels, labels), "classes", "classes")
    assert (numbered.train.tolist(), numbered.outputs) == ([[0, 2, -100], [2, -100, 1]], 3)


def test_a_feature_that_is_constant_in_training_is_not_magnified_in_the_test():
    data = Dataset(np.full((30, 1), 0.1), np.zeros(30), np.array([[0.6]]), np.zeros(1))
    standardised = Reading(data, {ONLY: "features"}, "standard").tensors(data.x_test, slice(None), "cpu")
    assert standardised.item() == pytest.approx(0.5)


def test_a_feature_far_from_zero_keeps_its_digits_when_it_is_standardised():
    inputs = 1e9 + np.array([[-1.0], [1.0]])
    data = Dataset(inputs, np.zeros(2), inputs, np.zeros(2))
    assert Reading(data, {ONLY: "features"}, "standard").tensors(inputs, slice(None), "cpu").tolist() == [[-1], [1]]
