"""SCAFFOLD on a quadratic problem, whose optimum is known."""

import numpy as np
import pytest
import torch
from support import ROOT, assert_mean

import airfed
from airfed.orchestrator import loading

OWN = ROOT / "tests/tasks/learning/own_training.py"
DEVICES = 4
LENGTH = 16
STEPS = 5
LR = 0.1


class Problem:
    """Device k's loss is ½·Σ a_k·(x - b_k)². The devices have unlike numbers of samples, and so unlike weights."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        labels = np.repeat(np.arange(DEVICES), 10)
        curvatures = random.uniform(0.5, 3, (DEVICES, LENGTH))
        samples = np.hstack((curvatures, random.normal(size=(DEVICES, LENGTH))))[labels].astype(np.float32)
        np.savez(folder / "quadratic.npz", x_train=samples, y_train=labels, x_test=samples, y_test=labels)
        self.task = {"dataset": f"{folder}/quadratic.npz", "model": f"{OWN}:Quadratic", "evaluate_every": 1000}
        self.task["partition"] = {"kind": "dirichlet", "alpha": 0.1}
        scenario = loading.load(self.scenario("fedavg"))
        shares = scenario.task._shares(scenario)
        curvatures, centres = np.hsplit(samples.astype(float), 2)
        self.weights = np.array([len(share) for share in shares]) / len(labels)
        self.slopes = np.stack([curvatures[share].mean(0) for share in shares])
        self.offsets = np.stack([(curvatures * centres)[share].mean(0) for share in shares])
        self.optimum = (self.weights @ self.offsets) / (self.weights @ self.slopes)

    def scenario(self, kind, **algorithm):
        task = self.task | {"algorithm": {"kind": kind, "steps": STEPS, "lr": LR, **algorithm}}
        return {"devices": DEVICES, "rounds": 30, "scheme": "ideal", "fidelity": "symbol", "task": task}

    def distance(self, result):
        return np.linalg.norm(result.model["x"].numpy() - self.optimum) / np.linalg.norm(self.optimum)


@pytest.fixture
def problem(tmp_path):
    return Problem(tmp_path)


def test_it_reaches_the_optimum_and_fedavg_a_point_beside_it(run, problem):
    assert problem.distance(run(problem.scenario("scaffold"))) < 1e-5
    fedavg = run(problem.scenario("fedavg"))
    pulls = problem.weights[:, None] * (1 - (1 - LR * problem.slopes) ** STEPS)
    fixed_point = (pulls * problem.offsets / problem.slopes).sum(0) / pulls.sum(0)
    np.testing.assert_allclose(fedavg.model["x"], fixed_point, atol=1e-5)
    assert problem.distance(fedavg) > 0.05


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_each_round_is_the_papers_when_some_devices_take_part(run, problem, fidelity):
    """Algorithm 1 with option II, where the weights stand for its 1/N."""
    participation = {"fraction": 0.5, "stragglers": 0.3}
    keys = problem.scenario("scaffold") | {"rounds": 10, "fidelity": fidelity, "participation": participation}
    scenario = loading.load(keys)
    x = np.zeros(LENGTH)
    c = np.zeros(LENGTH)
    controls = np.zeros((DEVICES, LENGTH))
    for round_ in range(1, 11):
        if not (chosen := scenario.participation.draw(list(range(DEVICES)), 0, round_).punctual):
            continue
        y = x
        for _ in range(STEPS):
            y = y - LR * (problem.slopes[chosen] * y - problem.offsets[chosen] - controls[chosen] + c)
        control_changes = (x - y) / (STEPS * LR) - c
        controls[chosen] += control_changes
        c = c + problem.weights[chosen] @ control_changes
        x = x + np.average(y - x, 0, problem.weights[chosen])
    np.testing.assert_allclose(run(keys).model["x"], x, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ({}, {"participation": {"fraction": 0.5}}),
        ({"momentum": 0.5, "clip_norm": 1}, {}),
        ({"steps": None, "epochs": 2, "batch_size": 1000, "refresh": 0.5}, {}),
    ],
)
def test_its_variants_reach_the_optimum(run, problem, algorithm, keys):
    assert problem.distance(run(problem.scenario("scaffold", **algorithm) | {"rounds": 100} | keys)) < 1e-5


@pytest.mark.parametrize(("refresh", "errors_kept"), [(0, 25), (None, 1 / (0.5 * 1.5))])
def test_the_papers_server_keeps_every_channel_error_and_by_default_it_forgets(refresh, errors_kept):
    """Its control leaves the mean of the devices' with the variance t·σ² in round t, or σ² / (λ·(2 - λ))."""
    algorithm = {"kind": "scaffold", "steps": 1, "lr": 0.1, "refresh": refresh}
    scenario = loading.load({"devices": 3, "task": {"algorithm": algorithm, "evaluate_every": 1000}})
    server = scenario.task.aggregator(scenario, False)
    workers = [scenario.task.worker(scenario, device) for device in range(3)]
    weights = torch.tensor([len(share) for share in scenario.task._shares(scenario)], dtype=torch.float32)
    weights /= weights.sum()
    states = [{}, {}, {}]
    random = torch.Generator().manual_seed(0)
    for round_ in range(1, 26):
        sent = torch.stack([workers[device](round_, server.broadcast(), states[device]) for device in range(3)])
        server.apply(round_, weights @ sent + 1e-3 * torch.randn(sent.shape[1], generator=random), [0, 1, 2], False)
    gap = server.broadcast().chunk(2)[1] - weights @ torch.stack([state["control"] for state in states])
    assert_mean(gap.square(), errors_kept * (1e-3 / 0.1) ** 2)


def test_its_two_vectors_go_on_the_air_at_one_size():
    scenario = loading.load("scaffold", {"task.algorithm.lr": 0.001})
    broadcast = scenario.task.aggregator(scenario, False).broadcast()
    update, control = scenario.task.worker(scenario, 0)(1, broadcast, {}).chunk(2)
    torch.testing.assert_close(control, -update)


def test_a_scheme_of_signs_is_refused(run):
    with pytest.raises(
        airfed.InputError, match="scaffold needs the values of its control, but the scheme returns only"
    ):
        run("scaffold", {"scheme": "obda"})


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"task.algorithm.kind": "fedavg"}, {"task.algorithm.refresh": 0}])
def test_the_built_in_scenario_would_fail_without_the_method(run, change):
    assert run("scaffold", change).summary["loss"] > loading.load("scaffold").expect["loss"].max


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_over_an_analog_downlink_it_trains_alike_in_any_units(run, tmp_path, fidelity):
    """With the loss 64 times as large and the rate as much smaller, only the control changes."""
    inputs = np.random.default_rng(0).normal(size=(40, 6))
    labels = inputs @ np.arange(6)
    np.savez(tmp_path / "line.npz", x_train=inputs, y_train=labels, x_test=inputs, y_test=labels)
    keys = {"devices": 4, "rounds": 8, "scheme": "ideal", "downlink": "analog", "fidelity": fidelity}
    results = []
    for loss, lr in (("mse", 0.04), (f"{OWN}:steep", 0.04 / 64)):
        algorithm = {"kind": "scaffold", "steps": 3, "lr": lr}
        results.append(run(keys | {"task": {"dataset": tmp_path / "line.npz", "loss": loss, "algorithm": algorithm}}))
    plain, steep = results
    np.testing.assert_allclose(steep.metrics["rmse"], plain.metrics["rmse"], rtol=1e-3)
    assert plain.metrics["rmse"][-1] < plain.metrics["rmse"][0] / 2
    assert plain.summary["broadcast_bits"] == 2 * 32
