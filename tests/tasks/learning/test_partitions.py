import numpy as np
import pytest

from airfed.orchestrator import loading
from airfed.tasks.learning.partitions import Partition

LABELS = np.arange(2000) % 10


def split(**keys):
    return Partition.choose(keys).split(LABELS, 10, np.random.default_rng(0))


@pytest.mark.parametrize("keys", [{"kind": "iid"}, {"kind": "dirichlet", "alpha": 0.001}, {"kind": "shards"}])
def test_partitions_use_each_sample_once_and_leave_nobody_empty(keys):
    shares = split(**keys)
    assert sorted(np.concatenate(shares)) == list(range(2000))
    assert min(map(len, shares)) > 0


def test_partitions_have_their_shapes():
    assert all(len(set(LABELS[share])) <= 2 for share in split(kind="shards"))
    assert all(len(set(share)) == 300 for share in split(kind="sample", size=300))
    shares = np.array([np.bincount(LABELS[share], minlength=10) / 200 for share in split(kind="dirichlet", alpha=0.3)])
    dirichlet_variance = 0.1 * 0.9 / (10 * 0.3 + 1)  # p(1 - p) / (devices·α + 1), with p = 1 / devices.
    assert shares.var() == pytest.approx(dirichlet_variance, rel=0.35)


OWN = """
import numpy
from airfed.tasks.learning.partitions import Partition

class First(Partition):
    def split(self, labels, devices, random):
        return [numpy.arange({size})] * devices
"""


def test_a_partition_that_is_edited_between_two_runs_takes_effect(tmp_path):
    for size in (10, 20):
        (tmp_path / "own.py").write_text(OWN.format(size=size))
        scenario = loading.load({"devices": 2, "task": {"partition": f"{tmp_path}/own.py:First"}})
        assert scenario.task.survey(scenario, rounds=1, signs=False).weights == [size, size]
