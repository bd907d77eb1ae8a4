"""What a run does to the process that calls it."""

import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import assert_same

from airfed.phy.sionna_import import sionna

RESTLESS = """
import random, numpy, torch

class Model(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.Flatten(), torch.nn.Dropout(0.3), torch.nn.Linear(64, 10))
    def forward(self, x):
        random.random(), numpy.random.rand()
        return super().forward(x)
"""

ALLOCATOR = """
import ctypes, sys, airfed

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
airfed.run("awgn", {"rounds": 1}, out=sys.argv[1], in_process=True, report=False)
block = libc.malloc(30 * 2**20)
is_mapped = ctypes.c_size_t.from_address(block - 8).value & 2  # glibc's flag in the block's header.
print(bool(is_mapped))
"""


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "restless.py").write_text(RESTLESS)
    return {"rounds": 3, "devices": 3, "channel": "tdl", "task": {"model": f"{tmp_path}/restless.py:Model"}}


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def settings():
    generators = torch.default_generator, sionna().config.torch_rng("cpu")
    states = [generator.get_state().tolist() for generator in generators]
    return (
        torch.get_num_threads(),
        states,
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


def test_a_run_leaves_the_callers_threads_and_generators_as_they_were(run, keys, request):
    reference = run(keys)
    request.getfixturevalue("two_threads")
    before = settings()
    assert_same(run(keys), reference)
    assert settings() == before


def test_a_run_leaves_the_callers_allocator_as_it_was(tmp_path):
    """By default a block this large is mapped by itself, and goes back to the system when it is freed."""
    assert subprocess.check_output([sys.executable, "-c", ALLOCATOR, tmp_path / "out"], text=True).split() == ["True"]


def test_runs_in_two_threads_overlap_and_do_not_disturb_each_other(run, keys, two_threads):
    alone = [run(keys, {"seed": seed}) for seed in range(2)]
    before = settings()
    both_under_way = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        together = pool.map(lambda seed: run(keys, {"seed": seed}, on_round=lambda _: both_under_way.wait()), range(2))
        for result, reference in zip(together, alone, strict=True):
            assert_same(result, reference)
    assert settings() == before
