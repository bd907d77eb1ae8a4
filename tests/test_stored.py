"""What an earlier release stored still opens. The files under stored/ are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pytest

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
    policy = {"scheme.policy": "dqn", "scheme.dqn.file": stored / "policy.safetensors"}
    assert run(stored / "run/scenario.yaml", policy).passed
