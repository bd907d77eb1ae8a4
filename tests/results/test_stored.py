"""What an earlier release stored still opens. The files under stored/ are never rewritten."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import yaml
from support import ROOT, assert_same

import airfed

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_stored_run_opens_replays_and_resumes(run, stored, tmp_path):
    old = airfed.Result(shutil.copytree(stored / "run", tmp_path / "old"))
    estimates = old.estimates
    assert old.status == "finished"
    np.testing.assert_allclose(list(airfed.replay(old.folder).values()), estimates, atol=1e-5)
    longer = run(old.folder, {"rounds": 3}, out=old.folder, resume=True, report=True)
    np.testing.assert_array_equal(longer.estimates[:2], estimates)
    assert len(longer.estimates) == 3
    mse, nmse = longer.metrics["mse"], longer.metrics["nmse"]
    assert longer.summary["nmse"] == pytest.approx(mse.sum() / (mse / nmse).sum())
    policy = {"scheme.policy": "dqn", "scheme.dqn.file": stored / "policy.safetensors"}
    assert_uses(run(stored / "run/scenario.yaml", policy), stored / "policy.safetensors")


def test_stored_expectations_keep_their_verdicts_and_are_judged_again(run, tmp_path):
    old = airfed.Result(shutil.copytree(STORED / "1/estimated", tmp_path / "old"))
    outcomes = [("final participants", True), ("final mse", False)]
    assert [(verdict.metric, verdict.passed) for verdict in old.verdicts] == outcomes
    assert not old.passed
    longer = run(old.folder, {"rounds": 3}, out=old.folder, resume=True)
    assert [(verdict.metric, verdict.passed) for verdict in longer.verdicts] == outcomes
    assert longer.verdicts[1].measured == f"{longer.metrics['mse'][2]:.5g}" != old.verdicts[1].measured


def test_a_stored_checkpoint_goes_on_as_its_release_would_have(run, tmp_path):
    """It has tracked clocks, calibrated links, phase noise and fading. The array is that release's third round."""
    folder = shutil.copytree(STORED / "1/estimated", tmp_path / "old")
    longer = run(folder, {"rounds": 3}, out=folder, resume=True)
    np.testing.assert_allclose(longer.estimates[2], np.load(STORED / "1/estimated-round-3.npy"), atol=1e-4)


def assert_uses(result, policy):
    tables = safetensors.torch.load_file(result.folder / "tables.safetensors").values()
    assert any(table.equal(safetensors.torch.load_file(policy)["curve"]) for table in tables)


@pytest.mark.parametrize("combiner", ["paper", "lmmse"])
def test_blind_on_unequal_links_replays_as_it_was_recorded(combiner):
    old = airfed.Result(STORED / f"1/blind-{combiner}")
    np.testing.assert_allclose(list(airfed.replay(old.folder).values()), old.estimates, atol=1e-5)


def test_a_policy_with_default_levels_for_unequal_links_is_still_used(run):
    stored = STORED / "1/unequal-policy.safetensors"
    keys = {"rounds": 1, "devices": 2, "channel.gains_db": [0, -10], "scheme.policy": "dqn", "scheme.dqn.file": stored}
    assert_uses(run("sensors", keys), stored)


def test_a_run_whose_labels_were_taken_as_indices_goes_on_with_them(run, tmp_path):
    """Release 0.1.0 gave labels from 1 to 3 four logits, took these inputs as images, and had no key for either."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(60, 5, 2)).astype(np.float32)
    labels = 1 + np.arange(60) % 3
    np.savez(tmp_path / "data.npz", x_train=inputs, y_train=labels, x_test=inputs, y_test=labels)
    task = {"dataset": str(tmp_path / "data.npz"), "normalize": "standard"}
    as_then = {"devices": 2, "task": task | {"targets": "indices", "inputs": "images"}}
    old = run(as_then | {"rounds": 1})
    for key in ("targets", "inputs"):
        del old.scenario["task"][key]
    (old.folder / "scenario.yaml").write_text(yaml.safe_dump(old.scenario))
    for rounds in (2, 3):
        resumed = run({"devices": 2, "task": task, "rounds": rounds}, out=old.folder, resume=True)
        assert_same(resumed, run(as_then | {"rounds": rounds}))
