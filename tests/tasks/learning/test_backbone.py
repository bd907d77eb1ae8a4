"""A large frozen part costs no more than it must, and is still watched."""

from pathlib import Path

import numpy as np
import pytest
import torch

import airfed
from airfed.core import plugins
from airfed.core.access import UNRESTRICTED

TOKENS = np.random.default_rng(0).integers(0, 20, (60, 3))
LABELS = TOKENS[:, 0] % 3


def test_devices_share_a_backbone_that_needs_no_long_trial(run, keys, learner_of):
    counted = plugins.load(f"{Path(__file__).with_name('own_problems.py')}:Pretrained", UNRESTRICTED)
    counted.builds = counted.calls = 0
    scenario = keys(TOKENS, LABELS, model=":Pretrained", kinds="tokens") | {"devices": 20, "rounds": 1}
    result = run(scenario)
    assert counted.builds < 10
    assert counted.calls < 40
    learner = learner_of(scenario)
    assert learner.layout.names == ["head.weight", "head.bias", "norm.running_mean", "norm.running_var"]
    assert not learner.layout.constants
    assert torch.equal(result.model["backbone.weight"], learner.module.backbone.weight)


def test_devices_that_share_a_model_send_what_they_would_with_their_own(run, keys):
    scenario = keys(TOKENS, LABELS, model=":Pretrained", kinds="tokens", algorithm={"batch_size": 10}) | {"rounds": 2}
    torch.testing.assert_close(run(scenario).model, run(scenario, {"task.also_send": ["*"]}).model)


def test_a_change_of_one_entry_of_the_backbone_stops_the_run(run, keys):
    with pytest.raises(airfed.RunError, match=r"task\.also_send: round 1 trains backbone\.weight"):
        run(keys(TOKENS, LABELS, model=":ChangesLate", algorithm={"batch_size": 15}) | {"devices": 4})
