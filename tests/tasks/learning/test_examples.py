"""The examples of learning run as users run them, and learn."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import ROOT, need

import airfed

pytestmark = pytest.mark.slow


def result_of(example, folder):
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, ROOT / "examples" / example], cwd=folder, env=environment, check=True)
    (result,) = (folder / "results").iterdir()
    return airfed.Result(result)


def test_the_regression_comes_near_the_noise_in_its_data(tmp_path):
    result = result_of("regression.py", tmp_path)
    assert 0.47 < result.summary["rmse"] < 0.65  # The noise is 0.5.
    assert result.metrics["participants"].min() == 12
    assert (result.folder / "figures/within-a-degree-round.png").exists()


def test_lora_learns_and_only_its_adapters_travel(tmp_path):
    need(find_spec("transformers") and find_spec("peft"), "transformers and peft")
    result = result_of("lora.py", tmp_path)
    assert result.summary["accuracy"] > 0.9  # Half the reports are of each class.
    adapters = 6 * 2 * 2 * (384 + 384)  # Layers, projections, the rank, and the two factors' long sides.
    head = 2 * 384 + 2
    assert result.summary["broadcast_bits"] == 32 * (adapters + head)
