"""After an edit to the user's code, old numbers never come back as new ones."""

import sys

import numpy as np
import pytest

import airfed

FILES = {
    "lab/__init__.py": "",
    "lab/constants.py": "GAIN = 1.0\n",
    "lab/lazy/extra.py": "EXTRA = 1.0\n",
    "lab/scheme.py": """
import airfed
from . import constants

class Scaled(airfed.Scheme):
    def encode(self, values, view):
        return values
    def decode(self, grid, view):
        from lab.lazy.extra import EXTRA
        return grid[0, 0].real * constants.GAIN * EXTRA * 1.0
""",
    "front.py": "from lab.scheme import Scaled\n",
    "algorithm.py": """
from airfed.tasks.learning.algorithms.fedavg import FedAvg

class Damped(FedAvg):
    def change(self, aggregate, view):
        return aggregate * 1.0
""",
    "lab-1.dist-info/METADATA": "Name: lab\nVersion: 1\n",
    "lab-1.dist-info/entry_points.txt": "[airfed.schemes]\nscaled = lab.scheme:Scaled\n",
}
SMALL = {"rounds": 1, "devices": 2, "channel": {"kind": "awgn", "noise_power": 0}}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield lambda name: (tmp_path / name).write_text(FILES[name].replace("1.0", "0.5"))
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("changes", "edited"),
    [
        ({"scheme": "lab.scheme:Scaled"}, "lab/scheme.py"),
        ({"scheme": "lab.scheme:Scaled"}, "lab/lazy/extra.py"),
        ({"scheme": "front.py:Scaled"}, "lab/constants.py"),
        ({"scheme": "scaled"}, "lab/constants.py"),
        ({"scheme": "ideal", "task.algorithm": "algorithm.py:Damped"}, "algorithm.py"),
    ],
    ids=str,
)
def test_a_run_sees_an_edit_and_is_not_resumed_across_it(run, edit, changes, edited):
    first = run(SMALL, changes)
    assert run(SMALL, changes | {"rounds": 2}, out=first.folder, resume=True).passed
    edit(edited)
    with pytest.raises(airfed.InputError, match=f"{edited} has changed"):
        run(SMALL, changes | {"rounds": 2}, out=first.folder, resume=True)
    assert run(SMALL, changes).summary["loss"] > first.summary["loss"]


def test_a_repeated_sweep_resumes_until_its_code_is_edited(edit):
    def sweep(**options):
        return airfed.sweep(SMALL | {"task": "vectors"}, {"scheme": ["lab.scheme:Scaled"]}, report=False, **options)

    first = sweep()
    assert sweep().folder == first.folder
    edit("lab/constants.py")
    np.testing.assert_allclose(sweep().runs[0][1].estimates, 0.5 * first.runs[0][1].estimates)
    with pytest.raises(airfed.InputError, match=r"constants\.py has changed"):
        sweep(out=first.folder)


def test_a_policy_file_is_an_input_once_it_exists(run, tmp_path):
    keys = {"rounds": 1, "scheme.dqn": {"steps": 5, "file": tmp_path / "policy.safetensors"}}
    first = run("papers/quantized-csi", keys)
    (tmp_path / "policy.safetensors").unlink()
    run("papers/quantized-csi", keys | {"scheme.dqn.seed": 1})
    with pytest.raises(airfed.InputError, match=r"policy\.safetensors has changed"):
        run("papers/quantized-csi", keys, out=first.folder, resume=True)
