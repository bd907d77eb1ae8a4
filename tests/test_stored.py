"""What an earlier release stored still opens. The files under stored/ are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

import airfed


@pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def test_a_stored_run_opens_replays_and_resumes(run, stored, tmp_path):
    old = airfed.Result(shutil.copytree(stored / "run", tmp_path / "old"))
    estimates = old.estimates
    assert old.passed
    np.testing.assert_allclose(list(airfed.replay(old.folder).values()), estimates, atol=1e-5)
    longer = run(old.folder, {"rounds": 3}, out=old.folder, resume=True, report=True)
    np.testing.assert_array_equal(longer.estimates[:2], estimates)
    assert len(longer.estimates) == 3
    mse, nmse = longer.metrics["mse"], longer.metrics["nmse"]
    assert longer.summary["nmse"] == pytest.approx(mse.sum() / (mse / nmse).sum())
    policy = {"scheme.policy": "dqn", "scheme.dqn.file": stored / "policy.safetensors"}
    assert run(stored / "run/scenario.yaml", policy).passed


@pytest.mark.parametrize("combiner", ["paper", "lmmse"])
def test_blind_on_unequal_links_replays_as_it_was_recorded(combiner):
    old = airfed.Result(Path(__file__).with_name("stored") / f"1/blind-{combiner}")
    np.testing.assert_allclose(list(airfed.replay(old.folder).values()), old.estimates, atol=1e-5)


def test_a_policy_with_default_levels_for_unequal_links_is_still_used(run):
    stored = Path(__file__).with_name("stored") / "1/unequal-policy.safetensors"
    keys = {"rounds": 1, "devices": 2, "channel.gains_db": [0, -10], "scheme.policy": "dqn", "scheme.dqn.file": stored}
    weights = safetensors.torch.load_file(run("sensors", keys).folder / "tables.safetensors").values()
    assert any(own.equal(safetensors.torch.load_file(stored)["curve"]) for own in weights)
