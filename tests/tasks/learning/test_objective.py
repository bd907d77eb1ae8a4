"""Any loss trains as it does in plain PyTorch, and the metrics are scikit-learn's."""

import csv
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from sklearn import metrics as reference
from support import ROOT, need
from torch.nn import functional

import airfed
from airfed.cli.terminal import print_run
from airfed.results.report.sections import run_sections, sweep_sections
from airfed.results.sweep import Point, Sweep, write_sweep

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 4)).astype(np.float32)
VALUES = (X @ RANDOM.normal(size=(4, 2)) / 4).astype(np.float32)
FLAGS = (VALUES > 0.1).astype(np.int8)
CLASSES = RANDOM.choice(8, 60, p=np.arange(3, 11) / 52)


@pytest.mark.parametrize(
    ("loss", "labels", "formula"),
    [
        ("mse", VALUES[:, 0], lambda outputs, y: (outputs[:, 0] - y).square().mean()),
        ("mse", VALUES[:, :1], lambda outputs, y: (outputs - y).square().mean()),
        ("MAE", VALUES, lambda outputs, y: (outputs - y).abs().mean()),
        ("huber", 9 * VALUES, functional.smooth_l1_loss),
        (":quartic", VALUES[:, 0], lambda outputs, y: ((outputs[:, 0] - y) ** 4).mean()),
        (":smoothed", CLASSES, lambda logits, y: functional.cross_entropy(logits, y, label_smoothing=0.2)),
        ("binary_cross_entropy", FLAGS, lambda logits, y: functional.binary_cross_entropy(logits.sigmoid(), y.float())),
    ],
)
def test_a_loss_trains_as_in_plain_pytorch(keys, assert_centralised, loss, labels, formula):
    assert_centralised(
        keys(X, labels, loss=loss), lambda module: formula(module(torch.tensor(X)), torch.tensor(labels))
    )


def test_a_regression_in_groups_of_devices_equals_one_by_one(run, keys):
    scenario = keys(X, VALUES[:, 0], loss=":quartic", model="mlp") | {"devices": 10}
    torch.testing.assert_close(run(scenario | {"fidelity": "symbol"}).model, run(scenario).model)


def outputs_of(result):
    return X @ result.model["1.weight"].numpy().T + result.model["1.bias"].numpy()


def test_metrics_of_values(run, keys):
    result = run(keys(X, VALUES, loss="huber", metrics=[":worst", "mse", "rmse", "mae", "R2"]))
    outputs = outputs_of(result)
    expected = {
        "worst": abs(outputs - VALUES).max(),
        "test_mse": reference.mean_squared_error(VALUES, outputs),
        "rmse": reference.mean_squared_error(VALUES, outputs) ** 0.5,
        "mae": reference.mean_absolute_error(VALUES, outputs),
        "r2": reference.r2_score(VALUES, outputs),
    }
    assert result.task_columns == [*expected, "loss"]
    assert {name: result.summary[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_metrics_of_classes_and_flags(run, keys):
    result = run(keys(X, CLASSES, metrics=["accuracy", "balanced-accuracy", "f1", "top5_accuracy", "perplexity"]))
    logits = outputs_of(result)
    expected = {
        "accuracy": reference.accuracy_score(CLASSES, logits.argmax(1)),
        "balanced_accuracy": reference.balanced_accuracy_score(CLASSES, logits.argmax(1)),
        "f1": reference.f1_score(CLASSES, logits.argmax(1), average="macro"),
        "top5_accuracy": reference.top_k_accuracy_score(CLASSES, logits, k=5),
        "perplexity": np.exp(result.summary["loss"]),
    }
    assert {name: result.summary[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    result = run(keys(X, FLAGS, loss="binary-cross-entropy", metrics=["accuracy", "f1"]))
    answers = outputs_of(result) > 0
    assert result.summary["accuracy"] == pytest.approx((answers == FLAGS).mean())
    assert result.summary["f1"] == pytest.approx(reference.f1_score(FLAGS, answers, average="micro"))


def test_the_tasks_columns_reach_summary_checks_terminal_and_reports(run, keys, tmp_path, capsys):
    scenario = keys(X, VALUES, loss="mse", metrics=["rmse", ":worst"]) | {"expect": {"worst": {"max": 1e-9}}}
    first, second = (run(scenario | {"devices": devices}) for devices in (2, 3))
    assert "accuracy" not in first.metrics
    assert first.own_columns == []
    assert first.summary["worst"] == first.metrics["worst"][-1] != first.metrics["worst"].mean()
    assert [(verdict.metric, verdict.passed) for verdict in first.verdicts] == [("final worst", False)]
    print_run(first)
    assert f"final rmse {first.summary['rmse']:.4g}, final worst " in capsys.readouterr().out

    sections = {section.title: section for section in run_sections(first)}
    assert sections["Summary"].tables[0].header[:4] == ["Run", "rmse", "worst", "loss"]
    assert {"rmse-round", "worst-round"} <= {chart.name for chart in sections["Progress"].drawings}

    write_sweep(tmp_path, [Point({"devices": 2}, 0, first.folder.name), Point({"devices": 3}, 0, second.folder.name)])
    (chart,) = (chart for chart in sweep_sections(Sweep(tmp_path))[1].drawings if chart.name == "worst-devices")
    assert chart.lines[0].y.tolist() == [first.summary["worst"], second.summary["worst"]]
    with (tmp_path / "sweep.csv").open() as file:
        assert "worst" in next(csv.reader(file))


def test_a_stored_run_has_the_columns_of_its_release():
    stored = ROOT / "tests/stored/1"
    learning = airfed.Result(stored / "learning/plain")
    assert (learning.task_columns, learning.own_columns) == (["accuracy", "loss"], [])
    assert airfed.Result(stored / "run").task_columns == []


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"loss": "msee"}, "task.loss: unknown loss 'msee'; did you mean mse"),
        ({"metrics": "accuracy"}, "task.metrics: accuracy has no meaning for values.*rmse"),
        ({"metrics": ["mse", "test_mse"]}, "task.metrics: the column test_mse would be there twice"),
        ({"metrics": [":energy"]}, "task: its metric energy has the name of one of airfed's own"),
        ({"metrics": [":unreduced"]}, "task.metrics: .*unreduced fails on outputs of"),
        ({"loss": ":unreduced"}, "task.loss: .*unreduced must return one number"),
        ({"loss": ":Flat"}, "task.loss: .*Flat is no function"),
        ({"loss": ":smoothed", "model": ":ten_logits"}, r"must give outputs of \[2\] for its loss or metrics"),
        ({"targets": "classes"}, "task.targets: mse takes no classes"),
        ({"model": ":ten_logits"}, r"task.model: .* gives \[10\] for a sample, and must give outputs of \[2\]"),
    ],
)
def test_what_cannot_work_is_refused(run, keys, task, message):
    with pytest.raises(airfed.InputError, match=message):
        run(keys(X, VALUES, **{"loss": "mse"} | task))


@pytest.mark.slow
def test_a_keras_model_takes_a_users_loss(run, keys):
    need(find_spec("tensorflow"), "the tensorflow extra")
    weights = np.ones(4)
    for _ in range(3):
        weights -= 0.001 * 4 * X.T @ (X @ weights - VALUES[:, 0]) ** 3 / len(X)
    task = {"loss": ":quartic", "model": ":keras_linear", "algorithm": {"kind": "fedavg", "lr": 0.001}}
    result = run(keys(X, VALUES[:, 0], **task))
    np.testing.assert_allclose(result.model["0.kernel"][:, 0], weights, rtol=1e-5)
