"""The schemes that use most of the interface, in every way that a run can be made."""

import ast
import inspect

import numpy as np
import pytest
from support import FLAT, assert_same

import airfed
from airfed.phy.schemes import Scheme

CASES = {
    "beamforming": {"scheme": {"kind": "beamforming", "target_mse": 3e-4}, "antennas": 3},
    "compressed": {"scheme": "compressed"},
    "sumcomp": {"scheme": "sumcomp"},
    "geometric-median": {"scheme": "geometric-median", "attack": {"devices": [1], "scale": 10}},
    "digital": {"scheme": "digital", "task": {"kind": "vectors", "length": 100}},
}


@pytest.mark.slow
@pytest.mark.parametrize("csi", ["oracle", "estimated"])
@pytest.mark.parametrize("kind", CASES)
def test_processes_resuming_and_replay_change_nothing(run, kind, csi):
    keys = {"devices": 4, "rounds": 4, "task": {"kind": "vectors", "length": 2001}, "csi": csi} | CASES[kind]
    keys |= {"channel": FLAT, "participation": {"fraction": 0.75}, "calibration": {"fades": 4}, "record": ["server"]}
    reference = run(keys)
    resumed = run(keys, out=run(keys, {"rounds": 2}).folder, resume=True, in_process=False)
    assert_same(resumed, reference)
    np.testing.assert_allclose(list(airfed.replay(resumed.folder).values()), reference.estimates, atol=1e-5)


@pytest.mark.parametrize("kind", sorted(CASES.keys() - {"digital"}))
def test_it_uses_only_what_users_have(kind):
    tree = ast.parse(inspect.getsource(inspect.getmodule(Scheme.kinds[kind])))
    imported = {
        alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("airfed") and "_solver" not in node.module
        for alias in node.names
    }
    assert imported <= set(airfed.__all__)
    of_views = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.attr.startswith("_")]
    assert {ast.unparse(node.value) for node in of_views} <= {"self"}
