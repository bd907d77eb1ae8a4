"""A user's own task, and the state that a task keeps on its devices."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_same

import airfed
from airfed.results.checkpoint import Checkpoint

OWN = Path(__file__).with_name("own_tasks.py")
FIDELITIES = ["waveform", "symbol"]


def scenario(name="Counting", fidelity="waveform", **task):
    return {
        "rounds": 3,
        "devices": 3,
        "scheme": "ideal",
        "fidelity": fidelity,
        "task": {"kind": f"{OWN}:{name}"} | task,
    }


def rounds_kept(result):
    states = Checkpoint.load(result.folder / "checkpoint.safetensors").nodes.workers
    assert all(state["count"] == len(state["rounds"]) for state in states.values())
    return {device: state["rounds"] for device, state in states.items()}


def test_it_gives_the_same_in_one_process_and_on_symbols(run):
    result = run(scenario())
    np.testing.assert_allclose(result.estimates[:, [0, 1, 3]], [[1, 1, 0], [1, 2, 1], [1, 3, 3]], rtol=1e-6)
    np.testing.assert_allclose(result.metrics["total"], [1, 3, 6], rtol=1e-6)
    torch.testing.assert_close(result.model, {"model": torch.tensor([6.0])})
    np.testing.assert_allclose(run(scenario(fidelity="symbol")).estimates, result.estimates, rtol=1e-6)


def test_its_own_cohort_and_export_are_used(run):
    result = run(scenario("Together", "symbol"))
    np.testing.assert_allclose(result.estimates, [[1, 1, 0, 0], [1, 2, 0, 0], [1, 3, 0, 0]], rtol=1e-6)
    np.testing.assert_allclose(torch.cat(list(result.model.values())), [6] * 4, rtol=1e-6)


def test_global_draws_differ_between_devices_rounds_and_seeds(run):
    draws = [run(scenario() | keys).estimates[:, 2] for keys in ({}, {"devices": 1}, {"seed": 1})]
    assert len(np.unique(np.round(draws, 4))) == 9


@pytest.mark.parametrize("fidelity", FIDELITIES)
@pytest.mark.parametrize("cause", ["not finite", "not selected"])
def test_a_state_is_kept_only_if_the_vector_was_used(run, fidelity, cause):
    keys = scenario(fidelity=fidelity, broken=1)
    if cause == "not selected":
        keys = scenario(fidelity=fidelity) | {"scheme": f"{OWN}:Picky"}
    result = run(keys)
    assert rounds_kept(result) == {0: [1, 2, 3], 1: [1, 3], 2: [1, 2, 3]}
    assert result.metrics["heard"].tolist() == [111, 101, 111]


@pytest.mark.parametrize("fidelity", FIDELITIES)
def test_resuming_is_exact_also_over_rounds_in_which_nobody_is_heard(run, tmp_path, fidelity):
    keys = scenario(fidelity=fidelity) | {"scheme": "reed", "participation": {"stragglers": 0.7}}
    run(keys | {"rounds": 4}, out=tmp_path / "out")
    result = run(keys | {"rounds": 12}, out=tmp_path / "out", resume=True)
    assert_same(result, run(keys | {"rounds": 12}))
    heard = result.metrics["heard"].astype(int)
    assert 0 in heard
    assert rounds_kept(result) == {k: (1 + np.flatnonzero(heard // 10**k % 10)).tolist() for k in range(3)}


@pytest.mark.slow
def test_it_gives_the_same_in_processes(run):
    assert_same(run(scenario(), in_process=False), run(scenario()))


@pytest.mark.slow
def test_a_device_that_dies_has_its_state_when_the_run_is_resumed(run, tmp_path):
    keys = scenario(dies=1)
    run(keys, out=tmp_path / "out", in_process=False)
    result = run(keys | {"rounds": 4}, out=tmp_path / "out", resume=True, in_process=False)
    assert rounds_kept(result) == {0: [1, 2, 3, 4], 1: [1, 4], 2: [1, 2, 3, 4]}


MISTAKES = {
    "text": "the columns of .* are 'total'; give a tuple",
    "taken": "task: its metric mse has the name of one of airfed's own",
    "no length": "survey gave the length 0",
    "few weights": "give 3, one per device",
    "negative weight": "weights that are negative",
    "length": "gave 4 values on device-0, but its survey gave the length 5",
    "complex": "worker gave Tensor of torch.complex64",
    "matrix": r"worker gave the shape \[2, 2\]; give \[length\]",
    "nothing": "worker gave None",
    "state": "the worker's state holds a set",
    "undeclared": "gave the column 'total'; add it to the task's columns",
    "no number": "for total; give one real number",
    "no state": "give it state and restore too",
    "no columns": "apply gave None",
    "broadcast": r"broadcast gave the shape \[2, 2\]",
}


@pytest.mark.parametrize("fidelity", FIDELITIES)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(run, fidelity, mistake):
    with pytest.raises((airfed.InputError, airfed.RunError), match=MISTAKES[mistake]):
        run(scenario("Mistaken", fidelity, mistake=mistake))


@pytest.mark.slow
def test_a_mistake_is_named_in_processes(run):
    with pytest.raises(airfed.RunError, match=MISTAKES["state"]):
        run(scenario("Mistaken", mistake="state"), in_process=False)
