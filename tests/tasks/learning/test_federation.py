"""An algorithm's further vectors and its states travel, and are kept, in every mode."""

import os

import numpy as np
import pytest
import torch
import yaml
from support import ROOT, assert_same, command

import airfed
from airfed.orchestrator import loading
from airfed.results.checkpoint import Checkpoint

OWN = ROOT / "tests/tasks/learning/own_training.py"
MODELS = ROOT / "tests/tasks/learning/models_with_constants.py"
STATEFUL = {
    "extends": "scaffold",
    "expect": {},
    "task": {"algorithm": {"steps": 2, "momentum": 0.5, "optimizer": "fedyogi"}},
}


def nodes_of(result):
    return Checkpoint.load(result.folder / "checkpoint.safetensors").nodes


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_further_vectors_go_both_ways_beside_the_buffers(run, fidelity):
    task = {"model": f"{MODELS}:Normalised", "partition": "dirichlet", "also_send": ["*"]}
    keys = {"rounds": 2, "devices": 6, "scheme": "ideal", "fidelity": fidelity, "participation": {"fraction": 0.5}}
    result = run(keys | {"task": task | {"algorithm": f"{OWN}:Talkative"}})
    plain = run(keys | {"task": task | {"algorithm": "fedsgd"}})
    torch.testing.assert_close(result.model, plain.model)
    assert (result.metrics["broadcast_bits"] - plain.metrics["broadcast_bits"]).tolist() == [64, 64]

    scenario = loading.load(keys | {"task": task})
    first, second = (scenario.participation.draw(list(range(6)), 0, round_).punctual for round_ in (1, 2))
    sizes = np.array([len(share) for share in scenario.task._shares(scenario)])
    nodes = nodes_of(result)
    assert nodes.server.task["optimizer"]["devices"] == [first, second]
    assert nodes.workers.keys() == {*first, *second}
    told = [np.average(sizes[first], weights=sizes[first]), sizes[first].sum() / sizes.sum()]
    for device in second:
        np.testing.assert_allclose(nodes.workers[device]["told"], told, rtol=1e-5)


def test_the_servers_draws_follow_the_seed(run):
    keys = {"rounds": 1, "devices": 2, "scheme": "ideal", "task": {"algorithm": f"{OWN}:Shaking"}}
    assert_same(run(keys), run(keys))


def test_an_algorithm_that_can_use_the_signs_of_a_further_vector_gets_them_unscaled(run):
    link = {"scheme": "obda", "channel": {"kind": "awgn", "snr_db": 30}, "fidelity": "symbol"}
    result = run(link | {"rounds": 1, "task": {"algorithm": f"{OWN}:Voting"}})
    assert nodes_of(result).server.task["also_broadcast"]["samples"] == 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("no lengths", r"also_sends of .* gave \['samples'\]; give a length for each name"),
        ("short update", r"local gave the shape \[649\]; give \[650\]"),
        ("no extra", r"view.extras holds \[\], but its also_sends names \['samples'\]"),
        ("long extra", r"view.extras\['samples'\] gave the shape \[2\]; give \[1\]"),
        ("gain", "gain for samples is 0 in round 1"),
        ("state", "the algorithm's state holds ndarray"),
        ("no change", "change gave None"),
        ("broadcast", r"view.broadcast holds \['samples', 'share', 'sample'\]"),
    ],
)
def test_a_mistake_is_named(run, mistake, message):
    algorithm = {"kind": f"{OWN}:Mistaken", "mistake": mistake}
    with pytest.raises((airfed.InputError, airfed.RunError), match=message):
        run({"rounds": 1, "scheme": "ideal", "fidelity": "symbol", "task": {"algorithm": algorithm}})


ATTRIBUTES = ("memories", "shared", "_calls", "_total", "_random", "_undeclared", "lr", "table")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *(({"way": name}, f"Hoarding changes its attribute {name}, .* view.state") for name in ATTRIBUTES),
        ({"way": "", "optimizer": f"{OWN}:Forgetful"}, "Forgetful changes its attribute _last"),
        ({"way": "parameters"}, "changes view.parameters in place"),
        ({"way": "inputs"}, "changes view.inputs or view.labels in place"),
        ({"way": "server"}, "change alters view.parameters"),
    ],
)
def test_what_would_depend_on_placement_or_do_nothing_is_refused(run, keys, message):
    task = {"algorithm": {"kind": f"{OWN}:Hoarding", "steps": 1} | keys}
    with pytest.raises(airfed.RunError, match=message):
        run({"rounds": 2, "devices": 2, "scheme": "ideal", "task": task})


def test_an_algorithm_may_cache_a_constant(run):
    keys = {"rounds": 2, "devices": 2, "scheme": "ideal"}
    assert_same(run(keys | {"task": {"algorithm": {"kind": f"{OWN}:Hoarding", "way": ""}}}), run(keys))


@pytest.mark.parametrize(("fidelity", "devices"), [("waveform", 4), ("symbol", 40)])
def test_resuming_is_exact(run, tmp_path, fidelity, devices):
    keys = STATEFUL | {"fidelity": fidelity, "devices": devices, "participation": {"fraction": 0.7}}
    run(keys | {"rounds": 2}, out=tmp_path / "out")
    assert_same(run(keys | {"rounds": 5}, out=tmp_path / "out", resume=True), run(keys | {"rounds": 5}))


def killed(folder, victim, **keys):
    """A scenario's file, and the exit status of its run into ``folder / "out"``."""
    scenario = folder / "killed.yaml"
    task = {"algorithm": STATEFUL["task"]["algorithm"] | {"kind": f"{OWN}:Mortal"}}
    scenario.write_text(yaml.safe_dump(STATEFUL | {"task": task, "devices": 3, "rounds": 7} | keys))
    done = command("run", scenario, "--out", folder / "out", "--no-report", env=os.environ | {"VICTIM": victim})
    return scenario, done.returncode


@pytest.mark.slow
@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_resuming_is_exact_after_a_kill(run, tmp_path, fidelity):
    scenario, status = killed(tmp_path, "server", fidelity=fidelity)
    assert status != 0
    assert 2 <= Checkpoint.load(tmp_path / "out/checkpoint.safetensors").round < 5
    assert_same(run(scenario, out=tmp_path / "out", resume=True), run(scenario))


@pytest.mark.slow
def test_a_device_that_is_killed_comes_back_with_the_control_that_the_server_counts_on(run, tmp_path):
    scenario, status = killed(tmp_path, "device-1", scheme="ideal")
    assert status == 0
    result = run(scenario, {"rounds": 10}, out=tmp_path / "out", resume=True)
    participants = result.metrics["participants"].tolist()
    assert participants == [3, 3, 3, 3, 2, 2, 2, 3, 3, 3]

    # The same rounds by hand, with no process, no checkpoint and no death.
    keys = loading.load(scenario)
    server = keys.task.aggregator(keys, False)
    workers = [keys.task.worker(keys, device) for device in range(3)]
    sizes = [len(share) for share in keys.task._shares(keys)]
    states = [{}, {}, {}]
    for round_, count in enumerate(participants, 1):
        devices = [0, 1, 2] if count == 3 else [0, 2]
        total = sum(sizes[device] for device in devices)
        weighted = [workers[k](round_, server.broadcast(), states[k]) * (sizes[k] / total) for k in devices]
        server.apply(round_, sum(weighted), devices, last=False)
    torch.testing.assert_close(result.model, keys.task.export(keys, server.broadcast()), atol=0, rtol=0)
    torch.testing.assert_close(nodes_of(result).workers, dict(enumerate(states)), atol=0, rtol=0)
